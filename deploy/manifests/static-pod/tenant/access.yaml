# Generated from deploy/chart by `npm run manifests`. See docs/install.md.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: underkube
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
rules:
  - { apiGroups: [''], resources: [nodes], verbs: [get, list, watch, patch, delete] }
  - { apiGroups: [''], resources: [services], verbs: [get, list, watch, patch] }
  - { apiGroups: [''], resources: [nodes/status, services/status], verbs: [patch] }
  - { apiGroups: [''], resources: [events], verbs: [create] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [underkube]
    verbs: [get, update]
  # To check who asks for /metrics.
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: underkube
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "underkube" }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: "underkube" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: underkube
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
rules:
  # A create cannot be limited by name.
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cloud-controller-manager], verbs: [get, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: underkube
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: "underkube" }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: "underkube" }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: underkube
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
webhooks:
  - name: nodes.underkube.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    clientConfig:
      # Each API server calls the Pod on its own machine.
      url: https://127.0.0.1:10260/mutate/nodes
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [nodes], operations: [CREATE] }
    matchConditions:
      - name: uninitialized
        expression: >-
          has(object.spec.taints) &&
          object.spec.taints.exists(taint, taint.key == 'node.cloudprovider.kubernetes.io/uninitialized')
  - name: services.underkube.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    clientConfig:
      # Each API server calls the Pod on its own machine.
      url: https://127.0.0.1:10260/mutate/services
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE] }
    matchConditions:
      - name: load-balancer
        expression: object.spec.type == 'LoadBalancer' && !has(object.metadata.deletionTimestamp)
      - name: our-class
        expression: "!has(object.spec.loadBalancerClass) || object.spec.loadBalancerClass in []"

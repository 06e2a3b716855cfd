# Generated from deploy/chart by `npm run manifests`. See docs/install.md.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: underkube
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
---
apiVersion: v1
kind: Secret
metadata:
  name: underkube-config
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
stringData:
  cloud-config: |-
    kubeconfig: /etc/underkube/infra-kubeconfig
    namespace: my-namespace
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
  - { kind: ServiceAccount, name: underkube, namespace: "kube-system" }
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
  - { kind: ServiceAccount, name: underkube, namespace: "kube-system" }
---
apiVersion: v1
kind: Service
metadata:
  name: underkube
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
  ports:
    - { name: webhook, port: 443, targetPort: 10260 }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: underkube
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "underkube"
spec:
  # On a shared port an old Pod can answer a new Pod's probe, so the new one must also stay up this long.
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: underkube
      app.kubernetes.io/instance: "underkube"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: underkube
        app.kubernetes.io/name: underkube
      annotations:
        kubectl.kubernetes.io/default-container: controller
        # The configuration is read at start, so a change must roll the Pods.
        underkube.io/config-checksum: "f31e5e4e7938c3b90d681d3ba19eb15fce639047f1e5b1be0cd03253f0a2d12e"
    spec:
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      enableServiceLinks: false
      hostNetwork: true
      # Cluster DNS waits for a Node to be initialized.
      dnsPolicy: Default
      serviceAccountName: underkube
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - { key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists }
        - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule }
        # Not for ever: a Pod on a Node whose runtime has failed must be replaced.
        - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300 }
        - { key: node.kubernetes.io/network-unavailable, operator: Exists }
        - { key: node-role.kubernetes.io/control-plane, operator: Exists }
        - { key: node-role.kubernetes.io/master, operator: Exists }
        - { key: CriticalAddonsOnly, operator: Exists }
      containers:
        - name: webhook
          image: "underkube:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - webhook
            - --cloud-provider=kubevirt
            - --cloud-config=/etc/underkube/cloud-config
            - --cluster-name=my-cluster
            - --secure-port=10261
            - --permit-port-sharing
            - --webhook-secure-port=10260
            - --webhook-tls-cert-file=/etc/underkube/tls.crt
            - --webhook-tls-private-key-file=/etc/underkube/tls.key
            - --shutdown-delay-duration=5s
          startupProbe:
            httpGet: {"host":"127.0.0.1","path":"/livez","port":10261,"scheme":"HTTPS"}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {"host":"127.0.0.1","path":"/livez","port":10261,"scheme":"HTTPS"}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {"host":"127.0.0.1","path":"/readyz","port":10261,"scheme":"HTTPS"}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 96Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: files, mountPath: /etc/underkube, readOnly: true }
        - name: controller
          image: "underkube:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --cloud-provider=kubevirt
            - --cloud-config=/etc/underkube/cloud-config
            - --cluster-name=my-cluster
            - --secure-port=10258
            - --permit-port-sharing
          startupProbe:
            httpGet: {"host":"127.0.0.1","path":"/livez","port":10258,"scheme":"HTTPS"}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {"host":"127.0.0.1","path":"/livez","port":10258,"scheme":"HTTPS"}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {"host":"127.0.0.1","path":"/readyz","port":10258,"scheme":"HTTPS"}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 25m
              memory: 112Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: files, mountPath: /etc/underkube, readOnly: true }
      volumes:
        - name: files
          projected:
            sources:
              - secret:
                  name: "underkube-config"
                  items: [{ key: "cloud-config", path: cloud-config }]
              - secret:
                  name: "underkube-infra"
                  items: [{ key: "kubeconfig", path: infra-kubeconfig }]
              # The Pod starts without the certificate, and the webhook serves once it appears.
              - secret:
                  name: "underkube-webhook-tls"
                  optional: true
                  items:
                    - { key: tls.crt, path: tls.crt }
                    - { key: tls.key, path: tls.key }
                    - { key: ca.crt, path: ca.crt }

# Generated from deploy/chart by `npm run manifests`. See docs/install.md.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: my-cluster-underkube
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: my-cluster-underkube-token
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
  annotations:
    kubernetes.io/service-account.name: my-cluster-underkube
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: my-cluster-underkube:my-namespace
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
rules:
  # For the zone and region of a VM's host.
  - { apiGroups: [''], resources: [nodes], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: my-cluster-underkube:my-namespace
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "my-cluster-underkube:my-namespace" }
subjects:
  - { kind: ServiceAccount, name: my-cluster-underkube, namespace: "my-namespace" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: my-cluster-underkube
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
rules:
  - { apiGroups: [kubevirt.io], resources: [virtualmachines, virtualmachineinstances], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [services], verbs: [get, list, watch, create, patch, delete] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, update, delete] }
  # To give a Local Service the endpoints that its selector would, less the VMs that have no Pod of it.
  - { apiGroups: [''], resources: [pods], verbs: [list, watch] }
  - { apiGroups: [''], resources: [endpoints], verbs: [list, watch, create, update] }
  # To tell the tenant why a load balancer has no address.
  - { apiGroups: [''], resources: [events], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: my-cluster-underkube
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: "my-cluster-underkube" }
subjects:
  - { kind: ServiceAccount, name: my-cluster-underkube, namespace: "my-namespace" }

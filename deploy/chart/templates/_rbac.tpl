{{/* A Role and its binding, or cluster-wide ones without a `namespace`. Also takes `root`, `name` and `rules`. */}}
{{- define "underkube.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (not .namespace) }}
{{- $metadata := include "underkube.metadata" (compact (list .root .name .namespace)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }} }
subjects:
  {{- if and .root.Values.remote .root.Values.rbac.user }}
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ quote .root.Values.rbac.user }} }
  {{- else }}
  - { kind: ServiceAccount, name: {{ include "underkube.name" .root }}, namespace: {{ include "underkube.accountNamespace" .root | quote }} }
  {{- end }}
{{- end }}

{{- define "underkube.accountNamespace" -}}
{{- if eq .Values.remote "tenant" }}kube-system
{{- else if eq .Values.remote "infra" }}{{ include "underkube.infraNamespace" . }}
{{- else }}{{ .Release.Namespace }}
{{- end }}
{{- end }}

{{- define "underkube.rules.metrics" }}
# To check who asks for /metrics.
- { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
- { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
{{- end }}

{{- define "underkube.rules.tenant" }}
- { apiGroups: [''], resources: [nodes], verbs: [get, list, watch, patch, delete] }
- { apiGroups: [''], resources: [services], verbs: [get, list, watch, patch] }
- { apiGroups: [''], resources: [nodes/status, services/status], verbs: [patch] }
- { apiGroups: [''], resources: [events], verbs: [create] }
{{- if eq .Values.provider "kubevirt" }}
- { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
{{- end }}
{{- if include "underkube.keepsCaBundle" . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [underkube]
  verbs: [get, update]
{{- end }}
{{- if eq .Values.layout "tenant" }}
{{- include "underkube.rules.metrics" . }}
{{- end }}
{{- end }}

{{- define "underkube.rules.kubeSystem" }}
# A create cannot be limited by name.
- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
- { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cloud-controller-manager], verbs: [get, update] }
{{- $config := include "underkube.configText" . | fromYaml }}
{{- if and $config.infraID (not $config.kubeconfig) }}
# Where OpenShift's KubeVirt platform keeps the infra's kubeconfig.
- { apiGroups: [''], resources: [secrets], resourceNames: [kubevirt-credentials], verbs: [get] }
{{- end }}
{{- end }}

{{- define "underkube.rules.infra" }}
- { apiGroups: [kubevirt.io], resources: [virtualmachines, virtualmachineinstances], verbs: [get, list, watch] }
- { apiGroups: [''], resources: [services], verbs: [get, list, watch, create, patch, delete] }
- { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, update, delete] }
# To give a Local Service the endpoints that its selector would, less the VMs that have no Pod of it.
- { apiGroups: [''], resources: [pods], verbs: [list, watch] }
- { apiGroups: [''], resources: [endpoints], verbs: [list, watch, create, update] }
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
# OpenShift asks for this when endpoints hold addresses on the Pod network.
- { apiGroups: [discovery.k8s.io], resources: [endpointslices/restricted], verbs: [create] }
- { apiGroups: [''], resources: [endpoints/restricted], verbs: [create] }
{{- end }}
# To tell the tenant why a load balancer has no address.
- { apiGroups: [''], resources: [events], verbs: [list, watch] }
{{- end }}

{{- define "underkube.rules.hosts" }}
# For the zone and region of a VM's host.
- { apiGroups: [''], resources: [nodes], verbs: [get] }
{{- end }}

{{- define "underkube.rules.hostNetwork" }}
- { apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [hostnetwork-v2], verbs: [use] }
{{- end }}

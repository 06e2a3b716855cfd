# Generated from deploy/chart by `npm run manifests`. See docs/install.md.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: my-cluster-underkube
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: underkube
      app.kubernetes.io/instance: "my-cluster-underkube"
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
metadata:
  name: my-cluster-underkube-config
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
stringData:
  cloud-config: '{}'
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
  # To check who asks for /metrics.
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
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
---
apiVersion: v1
kind: Service
metadata:
  name: my-cluster-underkube
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
    # HyperShift deletes a tenant's webhook that points at a control plane Service without this label.
    hypershift.openshift.io/allow-guest-webhooks: 'true'
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
  ports:
    - { name: webhook, port: 443, targetPort: 10260 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-cluster-underkube
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  # On a shared port an old Pod can answer a new Pod's probe, so the new one must also stay up this long.
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: underkube
      app.kubernetes.io/instance: "my-cluster-underkube"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: my-cluster-underkube
        app.kubernetes.io/name: underkube
      annotations:
        kubectl.kubernetes.io/default-container: controller
        # The configuration is read at start, so a change must roll the Pods.
        underkube.io/config-checksum: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
    spec:
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      enableServiceLinks: false
      serviceAccountName: my-cluster-underkube
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: underkube
              app.kubernetes.io/instance: "my-cluster-underkube"
      containers:
        - name: webhook
          image: "underkube:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - webhook
            - --cloud-provider=kubevirt
            - --cloud-config=/etc/underkube/cloud-config
            - --cluster-name=my-cluster
            - --kubeconfig=/etc/underkube/tenant-kubeconfig
            - --secure-port=10261
            - --webhook-secure-port=10260
            - --webhook-tls-cert-file=/etc/underkube/tls.crt
            - --webhook-tls-private-key-file=/etc/underkube/tls.key
            - --shutdown-delay-duration=5s
          startupProbe:
            httpGet: {"path":"/livez","port":10261,"scheme":"HTTPS"}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {"path":"/livez","port":10261,"scheme":"HTTPS"}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {"path":"/readyz","port":10261,"scheme":"HTTPS"}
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
            - --kubeconfig=/etc/underkube/tenant-kubeconfig
            - --secure-port=10258
            - --webhook-ca-file=/etc/underkube/ca.crt
            - --webhook-configuration=underkube
          startupProbe:
            httpGet: {"path":"/livez","port":10258,"scheme":"HTTPS"}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {"path":"/livez","port":10258,"scheme":"HTTPS"}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {"path":"/readyz","port":10258,"scheme":"HTTPS"}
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
                  name: "my-cluster-underkube-config"
                  items: [{ key: "cloud-config", path: cloud-config }]
              - secret:
                  name: "my-cluster-kubeconfig"
                  items: [{ key: "value", path: tenant-kubeconfig }]
              # The Pod starts without the certificate, and the webhook serves once it appears.
              - secret:
                  name: "my-cluster-underkube-webhook-tls"
                  optional: true
                  items:
                    - { key: tls.crt, path: tls.crt }
                    - { key: tls.key, path: tls.key }
                    - { key: ca.crt, path: ca.crt }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: my-cluster-underkube-ca
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
spec:
  isCA: true
  commonName: underkube webhook CA
  secretName: my-cluster-underkube-ca
  issuerRef: { kind: Issuer, name: my-cluster-underkube-self-signed }
  # caBundle and the Pods learn of a renewal at different times. The CA keeps its key and name, so its old and new
  # certificates vouch for the same webhook certificates, and it is renewed several of their lifetimes before its end.
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  duration: 87600h
  renewBefore: 8760h
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: my-cluster-underkube-webhook
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
spec:
  secretName: my-cluster-underkube-webhook-tls
  issuerRef: { kind: Issuer, name: my-cluster-underkube-ca }
  dnsNames:
    - my-cluster-underkube.my-namespace.svc
  usages: [digital signature, server auth]
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  duration: 2160h
  renewBefore: 720h
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: my-cluster-underkube-self-signed
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: my-cluster-underkube-ca
  namespace: "my-namespace"
  labels:
    app.kubernetes.io/name: underkube
    app.kubernetes.io/instance: "my-cluster-underkube"
spec:
  ca: { secretName: my-cluster-underkube-ca }

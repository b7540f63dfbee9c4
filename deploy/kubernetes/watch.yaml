# `rackwise watch`, two copies, over TLS. Build the image from deploy/Containerfile, and set the address and the policy.
# The Secret rackwise-tls holds a certificate for rackwise.<namespace>.svc.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rackwise
data:
  policy.yaml: |
    version: 1
    rules:
      - name: enough-replicas
        topics: ["*"]
        factor: {min: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rackwise
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: rackwise}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rackwise}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set RACKWISE_* variables
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rackwise
          image: rackwise:0.1.0
          args:
            - watch
            - --bootstrap-server=kafka:9092
            - --policy=/etc/rackwise/policy.yaml
            - --listen=0.0.0.0:9750
            - --tls-cert=/etc/tls/tls.crt
            - --tls-key=/etc/tls/tls.key
          ports:
            - {name: https, containerPort: 9750}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            initialDelaySeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/rackwise, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: policy, configMap: {name: rackwise}}
        - {name: tls, secret: {secretName: rackwise-tls}}
        - {name: tmp, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Service
metadata:
  name: rackwise
spec:
  publishNotReadyAddresses: true # a stale copy must still be scraped, and say why it refuses
  selector: {app.kubernetes.io/name: rackwise}
  ports:
    - {name: https, port: 443, targetPort: https}

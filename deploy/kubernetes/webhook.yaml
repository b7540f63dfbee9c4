# Set the Service's namespace, and add caBundle: the authority that signed rackwise-tls.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: rackwise
webhooks:
  - name: kafkatopics.rackwise.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: default, name: rackwise, path: /admit/kafkatopic}
    rules:
      - apiGroups: [kafka.strimzi.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [kafkatopics]

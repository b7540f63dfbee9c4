# The least that `rackwise roll --kubernetes` needs. What is marked is only for Strimzi's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rackwise-roll
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [kafka.strimzi.io], resources: [kafkas], verbs: [get]} # Strimzi
  - {apiGroups: [core.strimzi.io], resources: [strimzipodsets], verbs: [get]} # Strimzi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole # Strimzi
metadata:
  name: rackwise-roll
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}

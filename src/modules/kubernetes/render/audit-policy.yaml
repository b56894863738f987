# Written by keelbolt. Records who changed what, who read a Secret, and who entered a pod. It records no
# object's contents.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources:
      - {group: "", resources: [events, nodes/status, pods/status]}
      - {group: events.k8s.io}
      - {group: coordination.k8s.io}
      - {group: authentication.k8s.io, resources: [tokenreviews]}
      - {group: authorization.k8s.io}
  - level: None
    users: [system:apiserver, system:kube-controller-manager]
    verbs: [get, list, watch]
  - level: Metadata
    resources:
      - {group: "", resources: [secrets, pods/exec, pods/attach, pods/portforward, pods/proxy, nodes/proxy, services/proxy]}
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]

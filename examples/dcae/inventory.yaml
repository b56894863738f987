# A controller of the cluster. kubectl and curl run there.
config:
  ssh: {run-as: root}
targets:
  - {name: central, uri: cp1.example.com}

# A controller of each cluster. kubectl runs there.
config:
  ssh: {run-as: root}
targets:
  - {name: staging, uri: cp1.staging.example.com}
  - {name: production, uri: cp1.example.com}

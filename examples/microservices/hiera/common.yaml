lookup_options:
  # A site then changes single properties, and need not repeat the rest.
  kube::microservices: {merge: deep}

kube::namespace: shop
shop::image: docker.io/nginxinc/nginx-unprivileged:1.27

kube::microservices:
  # From properties: a Deployment and a Service.
  web:
    image: "%{lookup('shop::image')}"
    port: 80
    target_port: 8080
    replicas: 2
    run_overrides: '{"spec": {"revisionHistoryLimit": 3}}'
    expose_overrides: {spec: {type: NodePort}}
    depends_on: [catalog]

  # From embedded objects.
  search:
    config:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: search}
        spec:
          replicas: 1
          selector: {matchLabels: {app: search}}
          template:
            metadata: {labels: {app: search}}
            spec:
              containers: [{name: search, image: "%{lookup('shop::image')}"}]
      - apiVersion: v1
        kind: Service
        metadata: {name: search}
        spec:
          selector: {app: search}
          ports: [{port: 8080}]

  # From files, with overrides.
  catalog:
    config_files:
      - file: manifests/catalog-deployment.yaml
        overrides:
          - "['spec']['template']['spec']['containers'][0]['image'] = '%{lookup('shop::image')}'"
          - "['spec']['template']['spec']['containers'][0]['env'][0]['value'] = '@{database,host}:@{database,port}'"
          - "['metadata']['annotations'] = {'deployed-by': '%{deployment.id}'}"
      - file: manifests/catalog-service.yaml

kube::attributes:
  database: {host: db.staging.example.com, port: 5432}

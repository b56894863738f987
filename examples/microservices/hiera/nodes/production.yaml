kube::microservices:
  web: {replicas: 6}

kube::attributes:
  database: {host: db.example.com, port: 5432}

lookup_options:
  dcae::components: {merge: deep}

# Both as the target reaches them. The bus controller's login is in Consul's key dmaap-plugin.
dcae::consul_url: http://consul.example.com:8500
dcae::dmaap: {url: "https://dmaap-bc.example.com:8443/webapi"}

# Stands for the components' own images.
analytics::image: docker.io/nginxinc/nginx-unprivileged:1.27

dcae::topics:
  alarms: {topic_name: ALARMS}
dcae::feeds:
  measurements: {feed_name: bulk_pm}

dcae::components:
  store:
    type: ContainerizedApplication
    name: store
    image: "%{lookup('analytics::image')}"
    ports: ["8080:0"]
    volumes:
      - {host: {path: /srv/store}, container: {bind: /data, mode: rw}}

  collector:
    type: ContainerizedPlatformComponent
    name: ves_collector
    dns_name: ves-collector
    image: "%{lookup('analytics::image')}"
    container_port: 8080
    host_port: 30235
    msb_registration: {port: 8080, url_path: /eventListener}
    tls_info: {use_tls: true, cert_directory: /opt/app/certs}
    docker_config:
      healthcheck: {type: http, endpoint: /, interval: 5s}
    application_config:
      collector.service.port: 8080

  thresholds:
    type: ContainerizedServiceComponent
    service_component_type: threshold_analytics
    image: "%{lookup('analytics::image')}"
    depends_on: [store]
    replicas: 2
    resource_config:
      requests: {cpu: 50m, memory: 32Mi}
    docker_config:
      policy: {trigger_type: docker, script_path: /opt/app/reconfigure.sh}
    application_config:
      store: http://store:8080
    policies:
      - policy_id: DCAE.Config_thresholds
        policy_body: {policyVersion: "1", config: {limit: 300}}

  mapper:
    type: ContainerizedServiceComponentUsingDmaap
    service_component_type: pm_mapper
    service_component_name_override: pm-mapper
    image: "%{lookup('analytics::image')}"
    log_info: {log_directory: /var/log/mapper}
    docker_config:
      ports: ["8080:0"]
    streams_subscribes:
      - {name: measurements, type: data_router, location: central, route: delivery}
    streams_publishes:
      - {name: alarms, type: message_router, location: central, client_role: org.example.mapper}
    application_config:
      streams_subscribes:
        input: {type: data_router, dmaap_info: <<measurements>>}
      streams_publishes:
        output: {type: message_router, dmaap_info: <<alarms>>}

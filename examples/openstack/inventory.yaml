# Whichever servers the cluster has now. Each comes with its user, its host key and the way to it.
groups:
  - name: masters
    targets: [{_plugin: openstack, role: controller}]
  - name: workers
    targets: [{_plugin: openstack, role: worker}]

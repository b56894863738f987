# The credentials come from clouds.yaml, or from the OS_* variables.
openstack::image: debian-12
openstack::flavor: m1.large
openstack::agent_user: ops
openstack::agent_key_private: ~/.ssh/id_ed25519

openstack::external_network_name: public
openstack::create_networks: true
openstack::workers: 2

kubernetes::cni_provider: flannel

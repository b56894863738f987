kubernetes::etcd_package_name: etcd-server

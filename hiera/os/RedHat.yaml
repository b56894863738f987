kubernetes::kubelet_flags_file: /etc/sysconfig/kubelet
# Docker signs its rpm packages with another key than its apt repository.
kubernetes::docker_key_id: 060A61C51B558A7F742B77AAC52FEB6B621E9F35

# The hosts, and how to reach them. The names of the two groups give the hosts their roles.
config:
  ssh:
    # What is unset comes from ~/.ssh/config and the agent. Each host's key must be in known_hosts.
    user: ops
    # Through sudo, unless the user is root.
    run-as: root
groups:
  - name: masters
    targets:
      - { name: cp1, uri: 192.0.2.11 }
      - { name: cp2, uri: 192.0.2.12 }
      - { name: cp3, uri: 192.0.2.13 }
  - name: workers
    targets:
      - { name: w1, uri: 192.0.2.21 }
      - { name: w2, uri: 192.0.2.22 }

# Debian or Ubuntu hosts. Try: keelbolt run plan web -t web --noop
config:
  ssh: { user: ops, run-as: root }
groups:
  - name: web
    targets:
      - { name: web1, uri: 192.0.2.21 }
      - { name: web2, uri: 192.0.2.22 }

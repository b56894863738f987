#!/bin/sh
# Prints the cluster's authority, and its admin's certificate and key. Each value is base64, as a
# kubeconfig holds it, or null where a no-op run has not founded the cluster.
set -eu

# field NAME prints that field of the admin's kubeconfig, as JSON.
field() {
  value=$(sed -n "s|^ *$1: *\([A-Za-z0-9+/=]*\)\$|\1|p" /etc/kubernetes/admin.conf 2>/dev/null |
    head -n 1)
  if [ -n "$value" ]; then printf '"%s"' "$value"; else printf null; fi
}

printf '{"authority":%s,"certificate":%s,"_sensitive":%s}\n' \
  "$(field certificate-authority-data)" \
  "$(field client-certificate-data)" \
  "$(field client-key-data)"

#!/bin/sh
# Small jobs for the driver, which prints none of their answers.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../../keelbolt/lib/fetch.sh"
. "${0%/*}/../lib/cluster.sh"

case $PT_job in
  apply)
    printf %s "$PT_manifest" >"$work/manifest"
    wait_for "the API server to accept $PT_what" kube-apiserver kube --request-timeout 30s apply --server-side --force-conflicts -f "$work/manifest"
    ;;
  delete)
    must "delete $PT_what" kube --request-timeout 30s -n kube-system delete --ignore-not-found "$PT_object"
    ;;
  fields)
    printf %s "$PT_manifest" >"$work/manifest"
    columns='A:.kind,B:.metadata.namespace,C:.metadata.name,D:.metadata.managedFields[?(@.manager=="keelbolt")].fieldsV1'
    # An object whose definition is gone is absent. Any other failure says nothing about what exists.
    list() {
      kube --request-timeout 30s get --ignore-not-found --no-headers -o "custom-columns=$columns" -f "$work/manifest" >"$work/text" 2>"$work/errors" ||
        { [ -s "$work/errors" ] && ! grep -Ev 'no matches for kind|ensure CRDs|^Warning:' "$work/errors"; }
    }
    wait_for 'the API server to list the add-ons' kube-apiserver list
    ;;
  record) record "$PT_key" "$PT_text" ;;
  kubelet-log) unit_log kubelet >"$work/text" ;;
  admin) cp /etc/kubernetes/admin.conf "$work/text" ;;
  user)
    issue() { kubeadm kubeconfig user --config /etc/kubernetes/config.yaml --client-name="$PT_user" --org="$PT_groups" --validity-period "$PT_ttl" >"$work/text"; }
    must "issue a certificate for $PT_user" issue
    ;;
  download) download "$PT_url" "$work/text" ;;
  cilium)
    # Cilium publishes no manifest, but its installer prints one. /tmp may forbid running it.
    folder=$(mktemp -d /var/tmp/keelbolt.XXXXXX)
    cleanup="rm -rf $folder"
    download "$PT_url" "$work/cli.tar.gz" '' "$PT_url.sha256sum"
    must "unpack $PT_url" tar --no-same-owner -xzf "$work/cli.tar.gz" -C "$folder" cilium
    print_manifest() {
      HOME=$folder KUBECONFIG=/etc/kubernetes/admin.conf online timeout "$patience" "$folder/cilium" install --dry-run \
        --version "$PT_version" --set ipam.mode=kubernetes >"$work/text"
    }
    must "render Cilium $PT_version" print_manifest
    ;;
esac
[ ! -e "$work/text" ] || answer=",\"text\":$(json "$(cat "$work/text")")"

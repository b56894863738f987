# shellcheck shell=sh disable=SC2154
# Giving the API server a certificate with other names. Needs converge.sh and cluster.sh.

# Has kubeadm issue it from $work/kubeadm.yaml. The API server reloads its certificate by itself.
reissue_api_certificate() {
  _pki=/etc/kubernetes/pki
  change reissue "$_pki/apiserver.crt" "$PT_certificate_diff" || return 0
  mkdir "$work/pki"
  cp $_pki/ca.crt $_pki/ca.key "$work/pki/"
  sed "s|^certificatesDir: .*|certificatesDir: $work/pki|" "$work/kubeadm.yaml" >"$work/certs.yaml"
  must 'issue the certificate' kubeadm init phase certs apiserver --config "$work/certs.yaml"
  for _name in apiserver.key apiserver.crt; do cp -p "$work/pki/$_name" "$_pki/.$_name.new"; done
  for _name in apiserver.key apiserver.crt; do mv -f "$_pki/.$_name.new" "$_pki/$_name"; done
}

#!/bin/sh
# Says how another installer has set up this node, in the probe's sections. With `paths`, it only shows
# the files at or below those. It changes nothing. The answer holds secrets, so only the driver runs it.
# shellcheck disable=SC2154,SC2317
eval "$(cat)"
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
etc=/etc/kubernetes
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

say() {
  printf '\n@@ %s\n' "$1"
  shift
  "$@" 2>/dev/null
}

if [ -n "$PT_paths" ]; then
  echo "$PT_paths" | while read -r path; do
    find -L "$path" -type f 2>/dev/null | head -n $((PT_most_files + 1)) | while read -r file; do
      # shellcheck disable=SC2016 # The inner shell expands them.
      say "file $file" sh -c 'head -c "$1" "$2" | base64 -w 0' sh $((PT_most_bytes + 1)) "$file"
    done
  done
  exit 0
fi

# of_process UNIT cmdline|environ prints that list of the unit's process, one item a line.
of_process() { tr '\0' '\n' <"/proc/$(systemctl show --value -p MainPID "$1")/$2"; }

say kubelet-command of_process kubelet cmdline
file=$(of_process kubelet cmdline 2>/dev/null | sed -n 's/^--config=//p; /^--config$/{n;p;}' | tail -n 1)
if [ -n "$file" ]; then say kubelet-config cat "$file"; fi
say kubelet-server sed -n 's/^ *server: *//p' $etc/kubelet.conf
say etcd-command of_process etcd cmdline
say etcd-environment of_process etcd environ
for unit in kubelet containerd etcd; do
  for file in $(systemctl show --value -p FragmentPath -p DropInPaths $unit 2>/dev/null); do
    case $file in /etc/systemd/system/"$unit".service*) say "unit $file" cat "$file" ;; esac
  done
done
for unit in puppet k8s-certs-renew.timer; do
  if systemctl is-enabled $unit >/dev/null 2>&1; then say "enabled $unit" true; fi
done
for file in "$etc"/manifests/*; do
  if [ -f "$file" ]; then say "manifest ${file##*/}" cat "$file"; fi
done
for file in /usr/local/bin/kubelet /usr/local/bin/kubeadm /usr/local/bin/kubectl /etc/apt/preferences.d/kubernetes; do
  if [ -e $file ]; then say "leftover $file" true; fi
done
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources /etc/yum.repos.d/*.repo; do
  if grep -qs '^[^#]*core:/stable:' "$file"; then say "repository $file" cat "$file"; fi
done
say pki readlink -f $etc/pki
say selinux getenforce
say runc runc --version
# containerd 2 converts an older format only for `migrate`, which containerd 1 lacks.
say containerd-config sh -c 'if containerd config --help | grep -qw migrate; then containerd config migrate; else containerd config dump; fi'
say containerd-defaults containerd config default

# render PHASE... has kubeadm write what it would with no settings of the site's.
render() {
  mkdir -p "$work/render"
  KUBEADM_INIT_DRYRUN_DIR=$work/render kubeadm init phase "$@" --dry-run --config "$work/kubeadm.yaml" >"$work/log" 2>&1 ||
    say render-error tail -n 3 "$work/log"
}

printf %s "$PT_config" >"$work/kubeadm.yaml"
if [ -n "$PT_server" ]; then render control-plane all; fi
# A worker has the CA's certificate without its key, which kubeadm would take for a broken controller.
sed -i "s|^certificatesDir: .*|certificatesDir: $work/none|" "$work/kubeadm.yaml"
render kubelet-start
find "$work/render" -type f -name '*.yaml' | while read -r file; do
  say "rendered ${file##*/}" sed "s|$work/none|$etc/pki|" "$file"
done
[ "$PT_asks_cluster" = true ] || exit 0

kube() { kubectl --kubeconfig "$etc/admin.conf" --server "$PT_server" --cache-dir "$work/cache" --request-timeout 60s "$@" 2>"$work/log"; }

# ask NAME ARGUMENT... prints a section with kubectl's answer. No answer must never pass for an empty one.
ask() {
  name=$1
  shift
  say "$name" kube "$@" || say api-error tail -n 3 "$work/log"
}

ask nodes get --raw /api/v1/nodes
ask addons -n kube-system get --ignore-not-found -o name daemonset/kube-proxy service/kube-dns
ask kube-proxy -n kube-system get --ignore-not-found configmap/kube-proxy -o 'jsonpath={.data.config\.conf}'
say kube-proxy-defaults kubeadm config print init-defaults --component-configs KubeProxyConfiguration
# The workloads that are told where the API is, as pod networks that replace kube-proxy are.
variable='{.spec.template.spec.containers[*].env[?(@.name=="KUBERNETES_SERVICE_HOST")].value}'
ask api-clients get daemonsets,deployments -A -o "jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name} $variable{\"\\n\"}{end}"
ask api-client-maps get configmaps -A --field-selector metadata.name=kubernetes-services-endpoint \
  -o 'jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name} {.data.KUBERNETES_SERVICE_HOST}{"\n"}{end}'
exit 0

#!/bin/sh
# Prints the evidence for an audit, in sections that each start with a line "@@ NAME". It changes nothing.
# A program's flags may hold secrets, so only the driver runs it.
# shellcheck disable=SC2154,SC2317,SC2046 # The paths that are split into words hold no space.
eval "$(cat)"
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
etc=/etc/kubernetes
if [ "$(id -u)" != 0 ]; then
  echo 'an audit must run as root; set run-as: root in the inventory, or give --run-as root' >&2
  exit 1
fi

section() { printf '\n@@ %s\n' "$1"; }

# files NAME PATH... prints the mode, the owner and the path of each that exists.
files() {
  section "files $1"
  shift
  stat -Lc '%a %U:%G %n' -- "$@" 2>/dev/null
}

# process NAME prints the id of the program's process: its unit's, or else the first of that name.
process() {
  pid=$(systemctl show --value -p MainPID "$1" 2>/dev/null)
  if [ "${pid:-0}" = 0 ]; then
    pid=$(grep -lsx "$(printf %.15s "$1")" /proc/[0-9]*/comm | cut -d / -f 3 | sort -n | head -n 1)
  fi
  echo "$pid"
}

# program NAME prints the words of its command line, if it runs, and sets $words to them.
program() {
  words='' pid=$(process "$1")
  [ -n "$pid" ] || return 0
  words=$(tr '\0' '\n' <"/proc/$pid/cmdline")
  section "program $1"
  echo "$words"
}

# flag NAME prints its last value in $words.
flag() { echo "$words" | sed -n "s/^--$1=//p; /^--$1\$/{n;p;}" | tail -n 1; }

program kubelet
config=$(flag config)
if [ -n "$config" ]; then
  section 'kubelet-config 0'
  cat "$config"
fi
drop_ins=$(flag config-dir)
for file in ${drop_ins:+$(find "$drop_ins" -name '*.conf')}; do
  section "kubelet-config 1$file"
  cat "$file"
done
files kubelet-config "$config"
files kubelet-unit $(systemctl show --value -p FragmentPath -p DropInPaths kubelet | tr ' ' '\n' | grep /kubelet.service)
files kubelet-kubeconfig "$(flag kubeconfig)"
authority=$(flag client-ca-file)
files kubelet-ca "${authority:-$(sed -n 's/^ *clientCAFile: *//p' "${config:-/dev/null}")}"
[ "$PT_controller" = true ] || exit 0

for name in kube-controller-manager kube-scheduler kube-apiserver; do
  program $name
  files $name-manifest $etc/manifests/$name.yaml
done
encryption=$(flag encryption-provider-config)
if [ -r "$encryption" ]; then
  section encryption
  sed 's/secret"*:[^,}]*/secret: withheld/g' "$encryption"
fi
program etcd
if [ -n "$pid" ]; then
  # Reading another user's environment takes a capability that root may lack.
  variables=$({ tr '\0' '\n' <"/proc/$pid/environ" || tr -d '"' <$etc/etcd.env; } 2>/dev/null | grep '^ETCD_')
  section etcd-variables
  echo "$variables"
  data=$(flag data-dir)
  files etcd-data "${data:-$(echo "$variables" | sed -n 's/^ETCD_DATA_DIR=//p')}"
fi
files etcd-manifest $etc/manifests/etcd.yaml
files cni $(find /etc/cni/net.d -type f 2>/dev/null)
files admin-kubeconfig $etc/admin.conf $etc/super-admin.conf
files scheduler-kubeconfig $etc/scheduler.conf
files controller-manager-kubeconfig $etc/controller-manager.conf
files pki $(find $etc/pki/)
files certificates $(find $etc/pki/ -name '*.crt')
files keys $(find $etc/pki/ -name '*.key')

cache=$(mktemp -d)
if text=$(kubectl --kubeconfig $etc/admin.conf --server "$PT_server" --cache-dir "$cache" --request-timeout 20s \
  -n kube-system get configmap kube-proxy --ignore-not-found -o 'jsonpath={.data.config\.conf}' 2>/dev/null); then
  section kube-proxy
  echo "$text"
fi
rm -rf "$cache"

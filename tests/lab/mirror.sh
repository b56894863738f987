# shellcheck shell=bash disable=SC2154
# What the scripts that build the mirror share. Each gives it a scratch folder, $work.

# conda-forge has real Kubernetes binaries of several minors. Its client is one file, from its makers.
need_micromamba() {
  command -v micromamba >/dev/null && return
  local url=https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64
  curl -fsSL --create-dirs -o "$work/tools/micromamba" "$url"
  echo "$(curl -fsSL "$url.sha256" | cut -d ' ' -f 1)  $work/tools/micromamba" | sha256sum --check --quiet
  chmod +x "$work/tools/micromamba"
  export PATH=$work/tools:$PATH MAMBA_ROOT_PREFIX=$work/mamba
}

# A flat, signed apt repository of the .deb files in $1.
sign_repository() (
  cd "$1" || exit
  for deb in *%3a*; do [[ ! -e $deb ]] || mv "$deb" "${deb//%3a/_}"; done
  apt-ftparchive packages . | sed 's|^Filename: \./|Filename: |' >Packages
  apt-ftparchive release . >"$work/Release"
  gpg -q --batch --yes --clearsign -o InRelease "$work/Release"
  gpg -q --armor --export >Release.key
)

# mmdebstrap, with this machine's own apt setting on whether a package index may be old.
bootstrap() {
  local fresh=true
  eval "$(apt-config shell fresh Acquire::Check-Valid-Until)"
  DEBIAN_FRONTEND=noninteractive nice unshare --mount mmdebstrap --quiet --aptopt="Acquire::Check-Valid-Until \"$fresh\"" "$@"
}

# make_deb NAME VERSION DEPENDS REPOSITORY packs $work/deb-NAME.
make_deb() {
  local tree=$work/deb-$1
  mkdir -p "$tree/DEBIAN" "$4"
  printf 'Package: %s\nVersion: %s-1.1\nArchitecture: amd64\nMaintainer: lab\nDepends: %s\nDescription: %s\n' \
    "$1" "$2" "$3" "$1" >"$tree/DEBIAN/control"
  dpkg-deb -Zzstd -z1 --root-owner-group -b "$tree" "$4/$1_$2-1.1_amd64.deb" >/dev/null
  rm -rf "$tree"
}

# Packages with the names, version strings and layout of pkgs.k8s.io.
make_kubernetes_packages() {
  local version=$1 bin=$work/$1/bin repository="$www/core:/stable:/v${1%.*}/deb"
  for name in kubeadm kubectl kubelet; do install -D "$bin/$name" "$work/deb-$name/usr/bin/$name"; done
  install -D -m 644 /dev/stdin "$work/deb-kubelet/lib/systemd/system/kubelet.service" <<'UNIT'
[Unit]
Description=kubelet
[Service]
ExecStart=/usr/bin/kubelet
Restart=always
StartLimitInterval=0
RestartSec=10
[Install]
WantedBy=multi-user.target
UNIT
  install -D -m 644 /dev/stdin "$work/deb-kubeadm/lib/systemd/system/kubelet.service.d/10-kubeadm.conf" <<'UNIT'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
UNIT
  mkdir -p "$work/deb-kubernetes-cni/opt/cni/bin"
  cp "$work"/extra/lib/cni/{bridge,host-local,loopback,portmap} "$work/deb-kubernetes-cni/opt/cni/bin/"
  make_deb kubernetes-cni 1.3.0 libc6 "$repository"
  make_deb kubelet "$version" 'iptables, kubernetes-cni, conntrack, ethtool, mount' "$repository"
  make_deb kubeadm "$version" libc6 "$repository"
  make_deb kubectl "$version" libc6 "$repository"
  sign_repository "$repository"
}

# image NAME:TAG ENTRYPOINT FILE... publishes the base layer plus FILEs in /usr/local/bin.
image() {
  local name=$1 entrypoint=$2
  shift 2
  rm -rf "$work/layer"
  install -D -t "$work/layer/usr/local/bin" "$@"
  tar -C "$work/layer" -cf "$work/layer.tar" .
  python3 "$(dirname "${BASH_SOURCE[0]}")/mirror.py" publish "$www" "$name" "$entrypoint" ${base:+"$base"} "$work/layer.tar"
}

make_kubernetes_images() {
  local name
  for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
    image "k8s/$name:v$1" '' "$work/$1/bin/$name"
  done
}

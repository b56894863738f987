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

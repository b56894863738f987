# shellcheck shell=bash
# Makes a fresh Debian or Ubuntu machine ready to build keelbolt and start the lab.

# Where the hosts' image, the mirror and the running labs are.
# shellcheck disable=SC2034
lab_dir=${LAB_DIR:-/var/tmp/keelbolt-lab}

# become_root SCRIPT ARGUMENT... starts the script again through sudo, keeping the caller's Rust toolchain.
become_root() {
  ((EUID != 0)) || return 0
  echo "This needs root, for network namespaces and packages." >&2
  exec sudo env PATH="$PATH" CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" "$BASH" "$@"
}

need_packages() {
  local name missing=()
  for name; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
  need_packages gcc libc6-dev curl ca-certificates
  export PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  command -v cargo >/dev/null && return
  echo "Installing Rust" >&2
  curl --proto '=https' -fsSL https://sh.rustup.rs | sh -s -- -y --no-modify-path --profile default
}

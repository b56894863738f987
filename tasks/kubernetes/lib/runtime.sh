# shellcheck shell=sh disable=SC2154
# The probe's report on container runtimes: which programs and files are keelbolt's, a package's or the site's own.

# A file from containerd_config_source has no heading of ours. It is on record, and private.
is_ours() {
  if grep -q '^# Written by keelbolt' "$1"; then return 0; fi
  grep -qs " $1\$" "$state/config.files" && [ "$(stat -Lc %a "$1")" = 600 ]
}

# Whether the file is just as its package shipped it, so that it holds nothing of the site's.
is_as_packaged() {
  if dpkg-query -W -f '${Conffiles}\n' | grep -q "^ $1 $(md5sum <"$1" | cut -d ' ' -f 1)"; then return 0; fi
  rpm -qf --dump "$1" | grep -q "^$1 [0-9]* [0-9]* $(sha256_of "$1") "
}

sha256_of() { sha256sum <"$1" | cut -d ' ' -f 1; }

# Only a digest is reported, as the file may hold a registry's password.
report_file() {
  if [ ! -s "$1" ]; then
    return 0
  elif is_ours "$1"; then
    say "ours $1" true
  elif ! is_as_packaged "$1"; then
    say "site $1" sha256_of "$1"
  fi
}

package_of() {
  dpkg-query -S "$1" | sed -n 's/^\([^ :]*\):.*/\1/p'
  if rpm -qf "$1" >/dev/null; then rpm -qf --qf '%{NAME}\n' "$1"; fi
}

version_line() { "$1" --version 2>&1; }

# Each container of Docker's or containerd's, and each pod, has a shim.
count_containers() { grep -ls '^containerd-shim' /proc/[0-9]*/comm | wc -l; }

report_runtime() {
  for path in /usr/local/bin/containerd /usr/local/sbin/runc /usr/local/bin/cri-dockerd /usr/local/bin/etcd; do
    if [ -x $path ]; then say "downloaded ${path##*/}" version_line $path; fi
  done
  for path in /usr/sbin/containerd /usr/bin/containerd /usr/sbin/runc /usr/bin/runc; do
    if [ -x $path ]; then say "packaged ${path##*/}" version_line $path; fi
  done
  for path in /usr/sbin/containerd /usr/bin/containerd; do
    if [ -x $path ]; then say containerd-package package_of $path; fi
  done
  for path in /etc/containerd/config.toml /etc/docker/daemon.json \
    /etc/systemd/system/containerd.service /etc/systemd/system/cri-docker.service; do
    report_file $path
  done
  say containers count_containers
}

# shellcheck shell=sh disable=SC2154
# The probe's report on container runtimes: which programs and files are keelbolt's, a package's or
# the site's own.

# is_ours FILE succeeds if keelbolt wrote the file. A file from containerd_config_source lacks
# keelbolt's heading, so it is known by being in keelbolt's record and having mode 600.
is_ours() {
  if grep -q '^# Written by keelbolt' "$1"; then return 0; fi
  grep -qs " $1\$" "$state/config.files" && [ "$(stat -Lc %a "$1")" = 600 ]
}

# is_as_packaged FILE succeeds if the file is just as its package shipped it, and so holds nothing
# of the site's.
is_as_packaged() {
  if dpkg-query -W -f '${Conffiles}\n' | grep -q "^ $1 $(md5sum <"$1" | cut -d ' ' -f 1)"; then
    return 0
  fi
  rpm -qf --dump "$1" | grep -q "^$1 [0-9]* [0-9]* $(sha256_of "$1") "
}

sha256_of() { sha256sum <"$1" | cut -d ' ' -f 1; }

# report_file FILE says whether the file is keelbolt's or the site's. Of the site's file it gives
# only a digest, because the file may hold a registry's password.
report_file() {
  if [ ! -s "$1" ]; then
    return 0
  elif is_ours "$1"; then
    say "ours $1" true
  elif ! is_as_packaged "$1"; then
    say "site $1" sha256_of "$1"
  fi
}

# package_of FILE prints the name of the package that owns the file.
package_of() {
  dpkg-query -S "$1" | sed -n 's/^\([^ :]*\):.*/\1/p'
  if rpm -qf "$1" >/dev/null; then rpm -qf --qf '%{NAME}\n' "$1"; fi
}

version_line() { "$1" --version 2>&1; }

# Prints the number of shim processes. Each container of Docker's or containerd's, and each pod,
# has one.
count_containers() { grep -ls '^containerd-shim' /proc/[0-9]*/comm | wc -l; }

report_runtime() {
  for path in /usr/local/bin/containerd /usr/local/sbin/runc \
    /usr/local/bin/cri-dockerd /usr/local/bin/etcd; do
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
  say containerd-root sed -n "s/^root *= *[\"']\([^\"']*\).*/\1/p" /etc/containerd/config.toml
  say containers count_containers
}

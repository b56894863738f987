#!/bin/sh
# The first process of new mount and pid namespaces. Gives them their own users, sudoers and PAM, then lives
# until its input ends, and takes every other process in them along. $1 is a folder for keys and logs.
set -eu
[ $$ = 1 ]
cd "$1"
# Everyone's password is open-sesame.
# shellcheck disable=SC2016
hash='$6$rounds=1000$keelbolt$sqJjDtzcjHyU0EkKgpfSdoXERk/a7XbJCSkrxZQLC/9DAgxitL9OushTZdozdnHwgMqLpwzh9rNQfVmrlJl/Y.'

mount -t tmpfs -o mode=755 machine /run
mount -t tmpfs -o mode=755 machine /usr/local/sbin
mkdir -p /run/sshd /run/home/root /run/etc/pam.d
for key in key host_key; do ssh-keygen -q -t ed25519 -N '' -C '' -f $key; done
cp key.pub authorized_keys

awk -F: -v OFS=: '$1 == "root" { $6 = "/run/home/root" } $1 ~ /^(root|sshd|nobody|_apt)$/' /etc/passwd >/run/etc/passwd
grep -E '^(root|tty|nogroup):' /etc/group >/run/etc/group
id=42000
for user in deploy:sh asker:bash console:sh guest:sh app:sh; do
  id=$((id + 1)) name=${user%:*}
  echo "$name:x:$id:$id::/run/home/$name:/bin/${user#*:}" >>/run/etc/passwd
  echo "$name:x:$id:" >>/run/etc/group
  install -d -o $id -g $id "/run/home/$name"
  install -D -m 644 key.pub "/run/home/$name/.ssh/authorized_keys"
done
sed "s|:.*|:$hash:19000::::::|" /run/etc/passwd >/run/etc/shadow
cat >/run/etc/sudoers <<END
Defaults !fqdn, !syslog, use_pty, timestamp_timeout=0, secure_path=/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin
Defaults:console requiretty
root,deploy,console ALL=(ALL:ALL) NOPASSWD: ALL
asker ALL=(ALL:ALL) ALL
END
printf '%s required pam_unix.so nodelay\n' auth account session >/run/etc/pam.d/other
chmod 440 /run/etc/shadow /run/etc/sudoers
for file in passwd group shadow sudoers pam.d; do mount --bind /run/etc/$file /etc/$file; done

echo ready
# Waiting for a child also reaps the orphans.
exec 3<&0
cat <&3 &
wait

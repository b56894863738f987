#!/bin/sh
# A controller's timer runs this. It writes the archive that the plan kubernetes::backup would, sends it to the
# store, and deletes the oldest. docs/backups.md has the format.
# shellcheck source-path=SCRIPTDIR/lib disable=SC2154
. "${0%/*}/../../keelbolt/lib/converge.sh"
. "${0%/*}/../lib/etcd.sh"
. "${0%/*}/../lib/store.sh"

umask 077
etc=/etc/kubernetes
staging=$PT_folder/.new
dated='etcd-[0-9]{8}T[0-9]{6}Z'

# The members' key is derived from a random file, since openssl takes a key itself only on its command line.
cipher() { openssl enc -aes-256-ctr -pbkdf2 -nosalt -pass "file:$work/passphrase" "$@"; }

# add NAME FILE encrypts the file as that member, and adds it to the manifest's list.
add() {
  [ -s "$2" ] || return 0
  iv=$(openssl rand -hex 16)
  mkdir -p "$(dirname "$staging/members/$1")"
  must "encrypt $2" cipher -iv "$iv" -in "$2" -out "$staging/members/$1"
  members="$members,\"$1\":{\"sha256\":\"$(digest <"$2")\",\"iv\":\"$iv\"}"
  echo "$1" >>"$work/names"
}

save_snapshot() {
  "$PT_bin/etcdctl" --cacert $etc/pki/etcd/ca.crt --cert $etc/pki/etcd/client.crt --key $etc/pki/etcd/client.key \
    --endpoints https://127.0.0.1:2379 snapshot save "$staging/snapshot.db" &&
    "$PT_bin/etcdutl" snapshot status "$staging/snapshot.db"
}

seal_key() {
  key=$(cipher -P | sed -n 's/^key *=//p')
  [ ${#key} = 64 ] || return 1
  printf %s "$key" | openssl smime -encrypt -binary -aes256 -outform DER -out "$work/sealed" $etc/scheduled/public.pem
}

write_archive() {
  members=''
  echo manifest.json >"$work/names"
  openssl rand -hex 32 >"$work/passphrase"
  must "encrypt the backup's key" seal_key
  for file in ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key sa.pub sa.key; do
    add pki/$file $etc/pki/$file
  done
  add encryption.yaml "$(pod_flag kube-apiserver encryption-provider-config)"
  add lineage $etc/lineage
  # The ClusterConfiguration is the file's second document.
  awk '/^---$/ { document++; next } document == 1' $etc/config.yaml >"$work/configuration"
  add configuration.yaml "$work/configuration"
  add snapshot.db "$staging/snapshot.db"
  rm "$staging/snapshot.db"
  version=$(sed -n 's|^ *image: .*/kube-apiserver:v||p' $etc/manifests/kube-apiserver.yaml)
  printf '{"keelbolt_backup":1,"cluster":"%s","kubernetes_version":"%s","created":"%s","key":"ENC[PKCS7,%s]","members":{%s}}\n' \
    "$PT_cluster" "$version" "$created" "$(base64 -w 0 "$work/sealed")" "${members#,}" >"$staging/members/manifest.json"
  must 'write the archive' tar -cf "$staging/backup.tar" -C "$staging/members" -T "$work/names"
}

send() {
  address=s3://$PT_store_bucket/$PT_store_folder
  must "send the backup to $address" ask_store PUT "$PT_store_folder/$name" '' "$PT_folder/$name"
  change upload "$address/$name"
  echo "$address/$name" >"$state/scheduled/newest-upload"
  must "list $address" list_store "$PT_store_folder"
  for old in $(grep -xE "$dated\\.tar" "$work/objects" | grep -vxF "$name" | head -n "-$((PT_store_keep - 1))"); do
    must "delete $address/$old" ask_store DELETE "$PT_store_folder/$old"
    change delete "$address/$old"
  done
}

# A backup with two of a key, or with data that is about to be replaced, could not be restored.
for mark in $etc/pki/rotation $etc/pki/new-keys "$state/restoring"; do
  if [ -e "$mark" ]; then
    answer=',"postponed":"a rotation or a restore has not finished"'
    exit 0
  fi
done
[ -e $etc/manifests/kube-apiserver.yaml ] || fail no-cluster 'this host has not joined the cluster'
# A member that is cut off from the others would hand out old data.
must 'back up an etcd member that is not healthy' etcd_is_healthy https://127.0.0.1:2379

created=$(date -u +%Y-%m-%dT%H:%M:%SZ)
name=etcd-$(echo "$created" | tr -d :-).tar
cleanup="rm -rf $staging"
rm -rf "$staging"
mkdir -p "$staging"
must 'take a snapshot of etcd' save_snapshot
write_archive
must 'write the archive' rename_once_on_disk "$staging/backup.tar" "$PT_folder/$name"
change create "$PT_folder/$name"
echo "$PT_folder/$name" >"$state/scheduled/newest-backup"
for old in $(find "$PT_folder/" -maxdepth 1 -printf '%f\n' | grep -xE "$dated\\.(tar|db)" | grep -vxF "$name" | sort | head -n "-$((PT_keep - 1))"); do
  rm -f "$PT_folder/$old"
  change delete "$PT_folder/$old"
done
if [ -n "${PT_store_bucket:-}" ]; then send; fi

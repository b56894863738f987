# shellcheck shell=bash disable=SC2154
# What a site has around its cluster: more repositories, and certificates of its own making. Needs lib.sh.

# offer HOST REPOSITORY adds one of mirror-extras' apt repositories to the host's sources.
offer() { on "$1" "echo 'deb [signed-by=/usr/share/keyrings/lab.asc] https://mirror.lab/$2/ /' >/etc/apt/sources.list.d/$2.list"; }

# provide HOST PACKAGE... installs them, and starts no service.
provide() {
  offer "$1" extra
  on "$1" "printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d && apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends ${*:2} </dev/null >/tmp/apt.log 2>&1 || { tail /tmp/apt.log >&2; exit 1; }
    rm /usr/sbin/policy-rc.d"
}

# cut_off HOST leaves it no way of its own to the mirror.
cut_off() { on "$1" 'ip rule add to 10.77.0.1 dport 443 prohibit; ! curl -sS https://mirror.lab/files/cni.yaml 2>/dev/null'; }

# boot HOST starts it again.
boot() { power stop "$1" && power start "$1"; }

# mirrored PATTERN prints the URL of the mirror's file that matches.
mirrored() { (cd "$LAB_RUN/../www" && echo "https://mirror.lab/$(compgen -G "$1")"); }

# checksum PATTERN prints that file's SHA-256. The mirror's programs are rebuilds, whose digests keelbolt does not know.
checksum() { (cd "$LAB_RUN/../www" && sha256sum "$(compgen -G "$1")" | cut -d ' ' -f 1); }

# containerd_from PATTERN prints the data for that archive.
containerd_from() { printf 'kubernetes::%s\n' "containerd_source: $(mirrored "$1")" "containerd_archive_checksum: '$(checksum "$1")'"; }

# Prints the data for the mirror's runc.
mirrored_runc() {
  local file='files/runc/*/runc.amd64'
  printf 'kubernetes::%s\n' "runc_source: $(mirrored "$file")" "runc_source_checksum: '$(checksum "$file")'"
}

# certify PATH [ISSUER] [NAMES] makes PATH.crt and PATH.key. With no issuer it is an authority.
certify() {
  local issued=()
  [[ -z ${2:-} ]] || issued=(-CA "$2.crt" -CAkey "$2.key" -addext 'basicConstraints=CA:FALSE' -addext 'extendedKeyUsage=serverAuth,clientAuth')
  mkdir -p "${1%/*}"
  openssl req -x509 -newkey rsa:2048 -nodes -days 400 -subj "/CN=${1//\//-}" -keyout "$1.key" -out "$1.crt" \
    "${issued[@]}" ${3:+-addext "subjectAltName=$3"} 2>/dev/null
}

# deliver FOLDER HOST DESTINATION
deliver() { tar -cf - "$1" | ssh -F ssh_config "$2" "sudo mkdir -p $3 && sudo tar --no-same-owner -C $3 -xf -"; }

# daemon HOST NAME COMMAND runs it as a service.
daemon() { on "$1" "printf '[Service]\nExecStart=%s\n' '$3' >/etc/systemd/system/$2.service && systemctl start $2"; }

# play_nfs_server HOST gives it a unit that runs only tests/lab/nfs-stand-in.
play_nfs_server() {
  on "$1" 'printf "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/usr/local/sbin/exportfs -ra\n[Install]\nWantedBy=multi-user.target\n" >/etc/systemd/system/nfs-server.service'
}

# dead_webhook RESOURCES makes the API server refuse to create those, as a webhook named `down` has no server.
dead_webhook() {
  kubectl create -f - >/dev/null <<END
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: down}
webhooks:
  - {name: down.example.com, failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1/'},
     rules: [{apiGroups: ['', batch], apiVersions: [v1], operations: [CREATE], resources: [$1]}]}
END
}

# use_store starts the lab's S3 server, and has the controllers send their backups there.
use_store() {
  certify tls/store-ca && certify tls/store tls/store-ca IP:10.77.0.1
  "$lab/store" start "$PWD/tls/store"
  data 'backup_store: s3://vault/site' 'backup_store_endpoint: https://10.77.0.1:8333' 'backup_store_access_key: keeper' \
    'backup_store_secret_key: store/secret+word'
  pem kubernetes::backup_store_ca tls/store-ca.crt >>hiera/common.yaml
}

# shellcheck shell=sh disable=SC2154,SC2034,SC2016
# Approves the kubelets' requests for serving certificates. Needs converge.sh and cluster.sh.
#
# A node writes its own request and its own Node, so every text from either is escaped before it is read.

# Leaves a line for each request in $work/requests: its name, its user, its time, its state and its PEM text.
list_requests() {
  _state='{{if .status.certificate}}issued{{else if .status.conditions}}settled{{else}}pending{{end}}'
  _line="{{urlquery .metadata.name}} {{urlquery .spec.username}} {{.metadata.creationTimestamp}} $_state {{.spec.request}}"
  kube --request-timeout 30s get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving \
    -o "go-template={{range .items}}$_line{{\"\\n\"}}{{end}}" >"$work/requests"
}

# list_addresses FIELD-SELECTOR leaves a line for each Node in $work/addresses: its name, its time, its role, and its addresses.
list_addresses() {
  _role='{{$role := "worker"}}{{range $name, $value := .metadata.labels}}'
  _role=$_role'{{if eq $name "node-role.kubernetes.io/control-plane"}}{{$role = "controller"}}{{end}}{{end}}{{$role}}'
  _line="{{.metadata.name}} {{.metadata.creationTimestamp}} $_role{{range .status.addresses}} {{urlquery .address}}{{end}}"
  kube --request-timeout 30s get nodes --field-selector "$1" -o "go-template={{range .items}}$_line{{\"\\n\"}}{{end}}" >"$work/addresses"
}

# Prints all that the request asks for beyond its subject and its key, one item a line. Only headings are left out,
# so a name with a line break in it can hide nothing.
requested_items() {
  openssl req -in "$work/request" -noout -text -reqopt no_header,no_version,no_subject,no_pubkey,no_sigdump,no_signame |
    sed 's/^ *//; s/ *$//; s/, /\n/g' |
    grep -avxE 'Attributes:|a0:00|\(none\)|Requested Extensions:|X509v3 Subject Alternative Name:|'
}

# foreign_item NODE prints why one of the items in $work/items is not that node's own, if any is not.
foreign_item() {
  awk -v node="$1" '
    # openssl writes every group of an IPv6 address, and Kubernetes leaves out the zeros.
    function in_full(address,    halves, missing, zeros) {
      gsub(/%3A/, ":", address)
      if (split(address, halves, "::") == 2) {
        missing = 8 - split(halves[1], unused, ":") - split(halves[2], unused, ":")
        for (zeros = "0"; missing > 1; missing--) zeros = zeros ":0"
        address = halves[1] (halves[1] == "" ? "" : ":") zeros (halves[2] == "" ? "" : ":") halves[2]
      }
      return tolower(address)
    }
    function refuse(why) { print why; exit }

    FILENAME == ARGV[1] {
      for (n = 1; n <= NF; n++) {
        if (n == 2 || n == 3) continue
        if ($1 == node) own[in_full($n)] = 1; else holder[in_full($n)] = $1
      }
      next
    }
    !/^(DNS:[A-Za-z0-9.-]*[A-Za-z0-9]|IP Address:[0-9A-F:.]+)$/ { refuse("it asks for more than names and addresses") }
    {
      name = tolower(substr($0, index($0, ":") + 1))
      if (!(name in own)) refuse(name " is not among the addresses of the Node")
      if (name in holder) refuse(name " belongs to the node " holder[name])
      if (name ~ /\.svc(\.|$)/) refuse(name " is the name of a Service")
    }' "$work/addresses" "$work/items"
}

# Prints an item of $work/items for which the API server has a certificate too.
api_item() {
  while read -r _item; do
    case $_item in DNS:*) _check=-checkhost ;; *) _check=-checkip ;; esac
    if openssl x509 -in /etc/kubernetes/pki/apiserver.crt -noout $_check "${_item#*:}" | grep -q 'does match'; then
      echo "${_item#*:} belongs to the API server"
      return
    fi
  done <"$work/items"
}

# objection NODE prints why that node must not get the certificate that $work/request asks for.
objection() {
  _role=$(awk -v node="$1" '$1 == node { print $3 }' "$work/addresses")
  _subject=$(openssl req -in "$work/request" -noout -subject -nameopt RFC2253) || true
  requested_items >"$work/items" || true
  if [ -z "$_role" ]; then
    echo 'no Node has that name'
  elif [ "$_subject" != "subject=CN=system:node:$1,O=system:nodes" ]; then
    echo 'its subject is not that node'
  elif [ ! -s "$work/items" ]; then
    echo 'it has no name and no address'
  elif _foreign=$(foreign_item "$1") && [ -z "$_foreign" ]; then
    if [ "$_role" != controller ]; then api_item; fi
  else
    echo "${_foreign:-its names cannot be checked}"
  fi
}

# Approves each request that passes the checks. The others stay pending, and get a line in $work/refused.
approve_requests() {
  : >"$work/refused"
  list_requests || return 1
  grep -E '^[a-z0-9][a-z0-9.-]* system%3Anode%3A[a-z0-9.-]+ [^ ]+ pending ' "$work/requests" >"$work/pending" || return 0
  list_addresses '' || return 1
  _approved='' _nodes=''
  while read -r _request _user _ _ _pem; do
    _node=${_user#system%3Anode%3A}
    echo "$_pem" | base64 -d >"$work/request" || continue
    _why=$(objection "$_node" </dev/null)
    if [ -n "$_why" ]; then
      echo "$_node: its request $_request is not approved: $_why" >>"$work/refused"
    else
      _approved="$_approved $_request" _nodes="$_nodes $_node"
    fi
  done <"$work/pending"
  [ -n "$_approved" ] || return 0
  # shellcheck disable=SC2086 # Each name is one word.
  kube --request-timeout 30s certificate approve $_approved || return 1
  # shellcheck disable=SC2086
  for subject in $(printf '%s\n' $_nodes | sort -u); do change approve "the serving certificate of the kubelet of $subject"; done
}

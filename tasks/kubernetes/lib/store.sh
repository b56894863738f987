# shellcheck shell=sh disable=SC2154
# Requests to an S3-compatible store, with AWS Signature Version 4. Needs converge.sh.
#
# curl signs such requests rightly only from release 8, and openssl takes an HMAC's key only on its command line. So
# the shell itself works out the signature.

digest() { sha256sum | cut -c 1-64; }

hex_of() { printf %s "$1" | od -An -v -tx1 | tr -d ' \n'; }

# print_bytes HEX MASK prints those bytes, each XORed with the mask.
print_bytes() {
  _hex=$1
  while [ -n "$_hex" ]; do
    _tail=${_hex#??}
    _byte=$((0x${_hex%"$_tail"} ^ $2))
    # shellcheck disable=SC2059 # The format is the byte, in octal.
    printf "\\$((_byte / 64))$((_byte / 8 % 8))$((_byte % 8))"
    _hex=$_tail
  done
}

# hmac KEY TEXT prints the text's HMAC-SHA256. It and the key are in hexadecimal.
hmac() {
  _block=$1
  if [ ${#_block} -gt 128 ]; then _block=$(print_bytes "$_block" 0 | digest); fi
  _block=$(printf %-128s "$_block" | tr ' ' 0)
  _inner=$({ print_bytes "$_block" 0x36 && printf %s "$2"; } | digest)
  { print_bytes "$_block" 0x5c && print_bytes "$_inner" 0; } | digest
}

# sign METHOD PATH QUERY BODY-DIGEST prints the request's headers.
sign() {
  _time=$(date -u +%Y%m%dT%H%M%SZ)
  _scope="${_time%T*}/$PT_store_region/s3/aws4_request"
  _headers="host:${PT_store_endpoint#*://}${newline}x-amz-content-sha256:$4${newline}x-amz-date:$_time"
  _names='host;x-amz-content-sha256;x-amz-date'
  _request=$(printf '%s\n%s\n%s\n%s\n\n%s\n%s' "$1" "$2" "$3" "$_headers" "$_names" "$4" | digest)
  _key=$(hex_of "AWS4$PT_store_secret_key")
  for _part in $(echo "$_scope" | tr / ' '); do _key=$(hmac "$_key" "$_part"); done
  _signature=$(hmac "$_key" "AWS4-HMAC-SHA256$newline$_time$newline$_scope$newline$_request")
  echo "$_headers" | sed '1d; s/:/: /'
  echo "Authorization: AWS4-HMAC-SHA256 Credential=$PT_store_access_key/$_scope, SignedHeaders=$_names, Signature=$_signature"
}

# ask_store METHOD KEY [QUERY] [FILE] leaves the answer in $work/answer. It fails unless the store agrees.
ask_store() {
  _path="/$PT_store_bucket${2:+/$2}" _query=${3:-} _file=${4:-}
  sign "$1" "$_path" "$_query" "$(digest <"${_file:-/dev/null}")" >"$work/headers"
  set -- -X "$1" ${_file:+--upload-file "$_file"}
  if [ -n "$PT_store_ca" ]; then
    printf %s "$PT_store_ca" >"$work/store-ca"
    set -- "$@" --cacert "$work/store-ca"
  fi
  : >"$work/answer"
  _status=$(ALL_PROXY=$PT_store_proxy NO_PROXY=$PT_store_no_proxy curl -sSg "$@" -H "@$work/headers" --retry 3 \
    --connect-timeout 20 --speed-limit 1 --speed-time 120 -o "$work/answer" -w '%{http_code}' \
    "$PT_store_endpoint$_path${_query:+?$_query}") || return 1
  case $_status in 2??) return 0 ;; esac
  echo "the store answered $_status $(sed -n 's|.*<Code>\([^<]*\)</Code>.*|\1|p' "$work/answer")"
  return 1
}

# list_store FOLDER leaves the names of its first thousand objects in $work/objects, in order.
list_store() {
  ask_store GET '' "list-type=2&prefix=$(echo "$1/" | sed 's|/|%2F|g')" || return 1
  tr '<' '\n' <"$work/answer" | sed -n "s|^Key>$1/||p" | sort >"$work/objects"
}

# shellcheck shell=sh
# in-pod SECONDS NAME SERVICE_ADDRESS SERVICE_SOCKET [POD SOCKET]... runs in a pod that has only BusyBox.
# It prints a line for each check: its name, and after a failure what went wrong.
end=$(($(busybox date +%s) + $1))

# fetches SOCKET TEXT
fetches() { busybox timeout 5 busybox wget -q -Y off -O - "http://$1/" | busybox grep -F "$2"; }

# resolves NAME ADDRESS
resolves() {
  reply=$(busybox timeout 10 busybox nslookup "$1." 2>&1)
  echo "$reply" | busybox grep -qwF "$2" || { echo "$reply" && false; }
}

# A new Service takes a moment to reach every node.
try() {
  check=$1
  shift
  until said=$("$@" 2>&1); do
    if [ "$(busybox date +%s)" -ge "$end" ]; then
      said=$(echo "$said" | busybox grep -vxE '(Terminated)?' | busybox tail -n 1)
      echo "$check ${said:-no answer}"
      return
    fi
    busybox sleep 1
  done
  echo "$check"
}

try dns resolves "$2" "$3" &
try service fetches "$4" verify- &
shift 4
while [ $# -gt 0 ]; do
  try "$1" fetches "$2" "$1." &
  shift 2
done
wait

#!/bin/sh
# Stands in for `docker` and `podman`: their rules for the arguments of `exec`, and their errors. The one running
# container, `box`, is the namespaces that $ENTRANCE enters, with BusyBox for its programs.
fail() {
  if [ "${0##*/}" = podman ]; then echo "Error: $2" >&2 && exit 125; fi
  echo "Error response from daemon: $1" >&2 && exit 1
}
echo "${0##*/} ${DOCKER_HOST-}|${CONTAINER_HOST-}" >>"$HOME/engine.log"
[ "$1" = exec ] || exit 125
shift
input=/dev/null
while :; do
  case $1 in
    -i | --interactive) input= ;;
    -t | --tty | -it) [ -t 0 ] || { echo 'the input device is not a TTY' >&2 && exit 1; } ;;
    --) shift && break ;;
    -*) echo "unknown flag: $1" >&2 && exit 125 ;;
    *) break ;;
  esac
  shift
done
[ -z "$input" ] || exec <"$input"
name=$1
shift
case $name in
  box) ;;
  stopped) fail "container 3f1c is not running" "can only create exec sessions on running containers: container state improper" ;;
  bare) echo "OCI runtime exec failed: exec failed: unable to start container process: exec: \"$1\": executable file not found in \$PATH: unknown" && exit 127 ;;
  *) fail "No such container: $name" "no container with name or ID \"$name\" found: no such container" ;;
esac
# shellcheck disable=SC2086 # several words
exec $ENTRANCE setsid env -i HOME=/run/home/root PATH=/run/busybox:/usr/sbin:/usr/bin "$@"

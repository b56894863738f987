#!/bin/sh
# Stands in for rpm, dnf and yum, with their documented output and exit codes. The repository has the package `tiny`
# in 1.0-1 and 2.0-1, and the file `installed` holds the version on the host.
program=${0##*/} have=$(cat installed 2>/dev/null) verb=
for word; do case $word in -*) ;; *) verb=${verb:-$word} spec=$word ;; esac; done
if [ "$program" = rpm ]; then
  [ "$spec" = tiny ] && [ -n "$have" ] && echo "$have" && exit
  echo "no package provides $spec" && exit 1
fi
case $spec in
  tiny | tiny-2.0 | tiny-2.0-1) version=2.0-1 ;;
  tiny-1.0 | tiny-1.0-1) version=1.0-1 ;;
  *) echo "Error: Unable to find a match: $spec" >&2 && exit 1 ;;
esac
case $1:$verb in
  --assumeno:remove) printf 'Removing:\n tiny  noarch  %s  @base  1 k\n' "$have" && exit 1 ;;
  --assumeno:*) printf 'Installing:\n tiny  noarch  %s  base  1 k\n' "$version" && exit 1 ;;
esac
case $program:$verb:$have in
  *:check-update:1.0-1) printf '\ntiny.noarch    2.0-1    base\n' && exit 100 ;;
  yum:install:2.0-1) echo 'Nothing to do' ;;
  *:install:* | *:upgrade:* | *:downgrade:*) echo "$version" >installed ;;
  *:remove:*) : >installed ;;
esac

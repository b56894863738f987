# shellcheck shell=sh
# This controller's share of the cluster's lock. Time is counted from the host's boot, so no clock can
# be wrong. The file's lines are the holder's id, the end, and who that is.

# take_lease ID SECONDS WHO HELD DEAD takes, extends or gives back the lease, and prints "taken" or
# who holds it. HELD says whether the caller has it already. DEAD is a holder that is known to have died.
take_lease() (
  file=/run/keelbolt/lease
  mkdir -p "${file%/*}"
  exec 5>>$file.lock
  if ! flock -w 10 5; then
    echo "cannot lock $file.lock within 10 s" >&2
    exit 1
  fi
  now=$(cut -d . -f 1 /proc/uptime)
  id='' end=0 who=''
  if [ -e $file ]; then
    { read -r id && read -r end && read -r who; } <$file || true
  fi
  case $id in
    '' | "$1" | "$5") ;;
    *)
      # A holder that finds another's id has lost the lock, even if that run has ended since.
      if [ "$end" -gt "$now" ] || [ "$4" = true ]; then
        printf 'held %s %s %s\n' "$id" $((end - now)) "$who"
        exit 0
      fi
      ;;
  esac
  printf '%s\n' "$1" $((now + $2)) "$3" >$file.new && mv -f $file.new $file && echo taken
)

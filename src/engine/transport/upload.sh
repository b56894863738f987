# shellcheck shell=sh disable=SC2154,SC3067
# Puts the files of an upload, which wait in $kb_box, in their places. Each change prints "changed".
# $kb_tree is the real path of a folder that is uploaded. $kb_owner and $kb_mode are what the user asked for, if anything.

kb_refuse() { printf '%s\n' "$*" >&2 && false; }

# kb_verify FILE DIGEST. openssl is several times as fast as many a sha256sum, as it uses the processor's own instructions.
kb_verify() {
  case $(openssl dgst -sha256 -r <"$1" 2>/dev/null || sha256sum <"$1") in
    "$2 "*) ;;
    *) kb_refuse 'what arrived is not what was sent' ;;
  esac
}

# kb_follow PATH sets kb_to to the place that the path leads to, and kb_in to its folder.
kb_follow() {
  kb_to=$1
  if [ -h "$1" ]; then
    # The test follows the link as a write would, so it fails where the kernel protects against that.
    [ -e "$1" ] || kb_refuse "$1 is a link that cannot be followed" || return
    kb_to=$(readlink -f "$1" && echo x) || return
    kb_to=${kb_to%?x}
  fi
  case $kb_to in */*) kb_in=${kb_to%/*}/ ;; *) kb_in=./ ;; esac
}

# kb_check file|folder|link PATH fails if something else is in the way.
kb_check() {
  if [ "$1" = link ]; then
    [ -h "$2" ] || [ ! -d "$2" ] || kb_refuse "$2 is a folder, but the upload has a link there"
    return
  fi
  kb_follow "$2" || return
  if [ -h "$2" ] && [ -n "$kb_tree" ]; then
    case $kb_to/ in "$kb_tree"/*) kb_refuse "$2 is a link to $kb_to, but the upload has a $1 there" || return ;; esac
  fi
  case $1 in file) [ -f "$kb_to" ] ;; *) [ -d "$kb_to" ] ;; esac || [ ! -e "$kb_to" ] ||
    kb_refuse "$2 is there, but it is not a plain $1"
}

# kb_within FOLDER COMMAND... opens a read-only folder of the upload for the time of that command.
kb_within() {
  kb_closed=$1 && shift
  if [ -z "$kb_tree" ] || [ -w "$kb_closed" ] || [ ! -O "$kb_closed" ]; then
    "$@"
  elif chmod u+w "$kb_closed" && "$@"; then
    chmod u-w "$kb_closed"
  else
    chmod u-w "$kb_closed" && false
  fi
}

# kb_tell PATH [MODE] gives something that is there the owner that was asked for, and that mode.
kb_tell() {
  [ -n "$kb_owner$2" ] || return 0
  kb_was=$(stat -c '%a %u:%g' "$1") || return
  # A change of owner clears the setuid bit.
  { [ -z "$kb_owner" ] || chown "$kb_owner" "$1"; } && chmod "${2:-${kb_was% *}}" "$1" || return
  [ "$(stat -c '%a %u:%g' "$1")" = "$kb_was" ] || echo changed
}

# kb_put_folder PATH MODE. Without its fifth digit, a mode would leave an inherited setgid bit.
kb_put_folder() {
  kb_follow "$1" || return
  if [ ! -d "$kb_to" ]; then
    kb_within "$kb_in" mkdir -m 700 "$kb_to" && echo changed && kb_tell "$kb_to" && chmod "0$2" "$kb_to"
  else
    kb_tell "$kb_to"
  fi
}

# kb_put_new FOLDER PATH... moves entries of the box into a folder that has none of their names.
kb_put_new() {
  kb_in=$1/ && shift
  kb_within "$kb_in" mv -f "$@" "$kb_in" && echo changed
}

# kb_put_link PATH TARGET
kb_put_link() {
  [ ! -h "$1" ] || [ "$(readlink "$1" && echo x)" != "$2
x" ] || return 0
  kb_within "${1%/*}/" ln -sfn -- "$2" "$1" && echo changed && { [ -z "$kb_owner" ] || chown -h "$kb_owner" "$1"; }
}

# kb_put_file PATH MODE NAME DIGEST. The mode is for a new file, and the name is that in the box.
kb_put_file() {
  kb_follow "$1" || return
  kb_new=$kb_box/$3 kb_was=$2
  if [ -f "$kb_to" ]; then
    case $(sha256sum 2>/dev/null <"$kb_to") in "$4"*) kb_tell "$kb_to" "$kb_mode"; return ;; esac
    kb_was=$(stat -c '%a %u:%g' "$kb_to") || return
    # Only root can give a file away. Another user keeps the owner by writing into the old file.
    if ! chown "${kb_was#* }" "$kb_new" 2>/dev/null; then
      cat "$kb_new" >"$kb_to" && echo changed && kb_tell "$kb_to" "$kb_mode"
      return
    fi
  fi
  { [ -z "$kb_owner" ] || chown "$kb_owner" "$kb_new"; } && chmod "${kb_mode:-${kb_was% *}}" "$kb_new" &&
    kb_within "$kb_in" mv -f "$kb_new" "$kb_to" && echo changed
}

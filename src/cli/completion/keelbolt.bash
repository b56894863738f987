# shellcheck shell=bash
# Add to ~/.bashrc:  source <(keelbolt completions bash)
_keelbolt() {
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=('')
  mapfile -t COMPREPLY < <(keelbolt __complete "${words[@]:1}" 2>/dev/null)
  # bash replaces only what follows a word's last colon.
  local current=${words[${#words[@]} - 1]}
  [[ $current != *:* || $COMP_WORDBREAKS != *:* ]] || COMPREPLY=("${COMPREPLY[@]#"${current%:*}:"}")
  [[ ${COMPREPLY[0]:-} != *= ]] || compopt -o nospace 2>/dev/null
}
complete -o default -F _keelbolt keelbolt

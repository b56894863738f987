#compdef keelbolt
# Add to ~/.zshrc, after compinit:  source <(keelbolt completions zsh)
_keelbolt() {
  local -a found
  found=(${(f)"$(keelbolt __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  (($#found)) || { _files; return }
  compadd -S '' -- ${(M)found:#*=}
  compadd -- ${found:#*=}
}
if [[ $funcstack[1] == _keelbolt ]]; then _keelbolt; else compdef _keelbolt keelbolt; fi

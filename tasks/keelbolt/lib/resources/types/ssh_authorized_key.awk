# Splits line n into its key and its comment. Returns false if the line holds no key.
function parse(n,    text, words) {
  text = " " line[n]
  if (text ~ /^[ \t]*#/) return 0
  if (!match(text, /[ \t](ssh|ecdsa|sk)-[^ \t]+[ \t]+AAAA[A-Za-z0-9+\/=]+/)) return 0
  comment = trimmed(substr(text, RSTART + RLENGTH))
  split(substr(text, RSTART, RLENGTH), words, " ")
  key = words[2] ""
  return 1
}

function edit(    n, is_found) {
  for (n = 1; n <= NR; n++) {
    if (!parse(n)) continue
    if (attribute("ensure") == "absent") {
      # A key that is revoked must go under any name.
      if (comment == attribute("name") || key == attribute("key")) drop(n)
    } else if (comment == attribute("name")) {
      if (is_found) drop(n)
      else replace(n, attribute("entry"))
      is_found = 1
    }
  }
  if (!is_found && attribute("ensure") != "absent") insert(NR, attribute("entry"))
}

# Splits line n into address, name, aliases and comment.
function parse(n,    text, count, words, at) {
  text = line[n]
  comment = ""
  at = index(text, "#")
  if (at) {
    comment = trimmed(substr(text, at + 1))
    text = substr(text, 1, at - 1)
  }
  count = split(text, words, " ")
  address = words[1] ""
  name = words[2] ""
  aliases = ""
  for (at = 3; at <= count; at++) aliases = aliases (at > 3 ? " " : "") words[at]
}

# The wanted line. What the resource leaves unset stays as the last parse() found it.
function entry() {
  if (is_given("host_aliases")) aliases = attribute("host_aliases")
  if (is_given("comment")) comment = attribute("comment")
  return attribute("ip") "\t" attribute("name") (aliases == "" ? "" : "\t" aliases) \
    (comment == "" ? "" : "\t# " comment)
}

function is_right() {
  return address == attribute("ip") &&
    (!is_given("host_aliases") || aliases == attribute("host_aliases")) &&
    (!is_given("comment") || comment == attribute("comment"))
}

function edit(    n, is_found) {
  for (n = 1; n <= NR; n++) {
    parse(n)
    if (name != attribute("name")) continue
    if (attribute("ensure") == "absent") {
      drop(n)
    } else if ((address ~ /:/) == (attribute("ip") ~ /:/)) {
      # A name may also have an address of the other family. A second one of this family would compete.
      if (is_found) drop(n)
      else if (!is_right()) replace(n, entry())
      is_found = 1
    }
  }
  if (!is_found && attribute("ensure") != "absent") {
    aliases = comment = ""
    insert(NR, entry())
  }
}

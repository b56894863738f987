# If the text sets our setting, this returns the length of all that stands before the value. Else 0.
function value_start(text,    separator, rest) {
  separator = trimmed(attribute("key_val_separator"))
  rest = text
  sub(/^[ \t]*/, "", rest)
  if (index(rest, attribute("setting")) != 1) return 0
  rest = substr(rest, length(attribute("setting")) + 1)
  if (separator == "") {
    if (rest !~ /^([ \t]|$)/) return 0
  } else {
    sub(/^[ \t]*/, "", rest)
    if (index(rest, separator) != 1) return 0
    rest = substr(rest, length(separator) + 1)
  }
  sub(/^[ \t]*/, "", rest)
  return length(text) - length(rest)
}

# Corrects or drops line n, if it sets our setting. Returns whether it does.
function correct(n,    start, before) {
  start = value_start(line[n])
  if (start == 0) return 0
  before = substr(line[n], 1, start)
  if (trimmed(before) == attribute("setting") && before !~ /[ \t]$/) before = before " "
  if (attribute("ensure") == "absent") drop(n)
  else if (trimmed(substr(line[n], start + 1)) != attribute("value")) replace(n, before attribute("value"))
  return 1
}

function edit(    n, text, section, is_set, last, example, indent, setting) {
  # `last` is the section's last setting or its header. `example` is our setting as a comment.
  last = attribute("section") == "" ? 0 : -1
  section = ""
  for (n = 1; n <= NR; n++) {
    text = trimmed(line[n])
    if (text ~ /^\[.*\]([ \t]*[#;].*)?$/) {
      sub(/\][ \t]*[#;].*$/, "]", text)
      section = substr(text, 2, length(text) - 2)
      if (section == attribute("section")) last = n
    } else if (section != attribute("section") || text == "") {
      continue
    } else if (sub(/^[#;]+/, "", text)) {
      if (!example && value_start(text) && trimmed(attribute("key_val_separator")) != "") example = n
    } else {
      if (correct(n)) is_set = 1
      # A deeper line may only continue a value, so the first setting gives the indent.
      if (!has_indent++) indent = substr(line[n], 1, index(line[n], text) - 1)
      last = n
    }
  }
  if (is_set || attribute("ensure") == "absent") return

  setting = indent attribute("setting") attribute("key_val_separator") attribute("value")
  if (example) {
    insert(example, setting)
  } else if (last >= 0) {
    insert(last, setting)
  } else {
    if (NR > 0 && trimmed(line[NR]) != "") insert(NR, "")
    insert(NR, "[" attribute("section") "]")
    insert(NR, setting)
  }
}

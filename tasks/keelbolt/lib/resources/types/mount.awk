BEGIN {
  split("device point fstype options dump pass", names, " ")
  split("- - - defaults 0 0", defaults, " ")
}

# The wanted entry. What the resource leaves unset stays as it is in `fields`.
function entry(fields,    at, text) {
  for (at = 1; at <= 6; at++) {
    text = text (at > 1 ? "\t" : "") (is_given(names[at]) ? attribute(names[at]) : fields[at])
  }
  return text
}

function differs(fields, at) { return is_given(names[at]) && attribute(names[at]) != fields[at] "" }

function correct(n, fields,    at) {
  for (at = 4; at <= 6; at++) if (fields[at] == "") fields[at] = defaults[at]
  # A remount cannot change the device or the type.
  if (differs(fields, 1) || differs(fields, 3)) printf "" >attribute("source_mark")
  for (at = 1; at <= 6; at++) if (at != 2 && differs(fields, at)) return replace(n, entry(fields))
}

function edit(    n, fields, point, is_found) {
  for (n = 1; n <= NR; n++) {
    if (line[n] ~ /^[ \t]*#/ || split(line[n], fields, " ") < 3) continue
    point = fields[2] ""
    if (point != "/") sub(/\/+$/, "", point)
    if (point != attribute("point")) continue
    if (attribute("ensure") == "absent") drop(n)
    else if (is_found) refuse("/etc/fstab has more than one entry for " point "; take one out")
    else correct(n, fields)
    is_found = 1
  }
  if (is_found || attribute("ensure") == "absent") return
  if (!is_given("device") || !is_given("fstype")) {
    refuse("/etc/fstab has no entry for " attribute("point") ", so device and fstype must be given")
  }
  insert(NR, entry(defaults))
}

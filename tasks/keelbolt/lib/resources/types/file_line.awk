# The attributes `matches` and `anchors` hold the numbers of the lines that `match` and `after` find.

# Fills `numbers` from such an attribute, and returns their count.
function found_by(name, pattern, numbers,    count) {
  count = split(attribute(name), numbers, " ")
  if (count > 1 && attribute("multiple") != "true") {
    refuse(pattern " finds " count " lines in " attribute("path") "; narrow it, or give multiple: true")
  }
  return count
}

function remove(    n, count, numbers) {
  if (is_given("matches") && attribute("match_for_absence") == "true") {
    count = found_by("matches", "match", numbers)
    for (n = 1; n <= count; n++) drop(numbers[n])
    return
  }
  for (n = 1; n <= NR; n++) if (line[n] == attribute("line")) drop(n)
}

function add(    n, count, numbers) {
  for (n = 1; n <= NR; n++) if (line[n] == attribute("line")) return
  if (attribute("matches") != "") {
    if (attribute("replace") != "true") return
    count = found_by("matches", "match", numbers)
    for (n = 1; n <= count; n++) replace(numbers[n], attribute("line"))
    return
  }
  if (is_given("matches") && attribute("append_on_no_match") != "true") return
  count = found_by("anchors", "after", numbers)
  for (n = 1; n <= count; n++) insert(numbers[n], attribute("line"))
  if (count == 0) insert(NR, attribute("line"))
}

function edit() {
  if (attribute("ensure") == "absent") remove()
  else add()
}

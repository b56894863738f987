# Edits the lines of a file. A type's own program defines edit(), which reads line[1] to line[NR] and
# calls the functions below. Every line that it leaves alone keeps its bytes.
#
# The exit status is 0 if nothing changes, 3 after refuse(), and 10 if the new text was printed. The
# changed lines then go to the file that the variable diff names.

NR == 1 && substr($0, 1, 3) == "\357\273\277" {
  byte_order_mark = substr($0, 1, 3)
  $0 = substr($0, 4)
}

{
  line[NR] = $0 ""
  if (sub(/\r$/, "", line[NR])) carriage_return[NR] = "\r"
}

# An attribute of the resource, as text even if it looks like a number.
function attribute(name) { return ENVIRON["r_" name] "" }

function is_given(name) { return ("r_" name) in ENVIRON }

function trimmed(text) {
  gsub(/^[ \t]+|[ \t]+$/, "", text)
  return text
}

function drop(n) {
  is_dropped[n] = 1
  has_changed = 1
}

# Adds a line after line n, or at the top if n is 0.
function insert(n, text) {
  inserted[n] = inserted[n] text carriage_return[1] "\n"
  inserted_diff[n] = inserted_diff[n] "+" text "\n"
  has_changed = 1
}

function replace(n, text) {
  if (line[n] == text) return
  drop(n)
  insert(n, text)
}

function refuse(why) {
  print why
  exit 3
}

END {
  edit()
  if (!has_changed) exit 0
  printf "%s", byte_order_mark
  for (row = 0; row <= NR; row++) {
    if (row in is_dropped) print "-" line[row] >diff
    else if (row > 0) print line[row] carriage_return[row]
    printf "%s", inserted[row]
    printf "%s", inserted_diff[row] >diff
  }
  exit 10
}

# A job is a comment with its name, any variables, and its line. The comment is the one that Puppet
# writes, so each program finds the other's jobs.

function is_variable(text) { return text ~ /^[ \t]*[A-Za-z_][A-Za-z_0-9]*[ \t]*=/ }

function is_job(text) { return text ~ /^[ \t]*[*@0-9]/ }

# The job's line, with single spaces between the fields of its time.
function tidy(text,    fields, time) {
  text = trimmed(text)
  for (fields = text ~ /^@/ ? 1 : 5; fields > 0 && match(text, /[ \t]+/); fields--) {
    time = time substr(text, 1, RSTART - 1) " "
    text = substr(text, RSTART + RLENGTH)
  }
  return time text
}

function insert_variables(n,    count, variables, at) {
  count = split(attribute("environment"), variables, "\n")
  for (at = 1; at <= count; at++) insert(n, variables[at])
}

# Corrects or drops the job whose comment is line `first`.
function correct(first, is_wanted,    n, last, variables) {
  for (n = first + 1; n <= NR && is_variable(line[n]); n++) {
    variables = variables (variables == "" ? "" : "\n") line[n]
  }
  # Somebody may have deleted the job's line, or made it a comment.
  last = is_job(line[n]) ? n : n - 1
  if (!is_wanted) {
    for (n = first; n <= last; n++) drop(n)
    return
  }
  if (is_given("environment") && variables != attribute("environment")) {
    for (n = first + 1; n <= NR && is_variable(line[n]); n++) drop(n)
    insert_variables(n - 1)
  }
  if (!is_job(line[last])) insert(last, attribute("job"))
  else if (tidy(line[last]) != attribute("job")) replace(last, attribute("job"))
}

function edit(    comment, n, is_found, is_named) {
  comment = "# Puppet Name: " attribute("name")
  for (n = 1; n <= NR; n++) {
    if (trimmed(line[n]) != comment) continue
    correct(n, attribute("ensure") == "present" && !is_found)
    is_found = 1
  }
  if (is_found || attribute("ensure") == "absent") return

  # The same job without a name gets ours, so that it does not run twice.
  for (n = 1; n <= NR; n++) {
    if (!is_named && tidy(line[n]) == attribute("job")) break
    if (index(line[n], "# Puppet Name: ") == 1) is_named = 1
    else if (!is_variable(line[n])) is_named = 0
  }
  insert(n - 1, comment)
  insert_variables(n - 1)
  if (n > NR) insert(NR, attribute("job"))
}

// What a plan of converging tasks returns: whether it changed anything, and the changes by host.
fn summary(subject, results) {
    let changes = #{};
    for result in results {
        changes[result.target.name] = result["changes"];
    }
    let changed = results.filter_set(|result| result.changed).names;
    let outcome = if changed.is_empty() { `nothing to change on ${hosts(results.names)}` } else { `changes for ${hosts(changed)}` };
    #{ changed: !changed.is_empty(), changes: changes, _output: `${subject}: ${outcome}.` }
}

// The names, or their count if they would not fit on a line.
fn hosts(names) {
    if names.len() > 8 { `${names.len()} hosts` } else { join(names, ", ") }
}

//! Parts of sentences, for messages.

/// `a, b, c`, cut short for a message.
pub fn list<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 8;
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    let more = if names.len() > MOST {
        format!(" and {} more", names.len() - MOST)
    } else {
        String::new()
    };
    names[..names.len().min(MOST)].join(", ") + more.as_str()
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The one of `known` that `wrong` is most likely a slip for.
pub fn nearest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let wrong = wrong.to_lowercase();
    let tolerance = (wrong.rsplit("::").next().unwrap_or_default().len() / 3).clamp(1, 4);
    let scored = known.into_iter().map(|name| {
        (
            strsim::damerau_levenshtein(&wrong, &name.as_ref().to_lowercase()),
            name,
        )
    });
    let (distance, name) = scored.min_by_key(|(distance, _)| *distance)?;
    (distance <= tolerance).then(|| name.as_ref().to_owned())
}

/// The end of a message that has no hint of its own; empty if nothing is near.
pub fn did_you_mean<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    nearest(wrong, known)
        .map(|near| format!("; did you mean '{near}'?"))
        .unwrap_or_default()
}

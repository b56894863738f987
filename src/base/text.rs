//! Parts of sentences, for messages.

/// `a, b, c`, cut short for a message.
pub fn list<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    const MAX_SHOWN: usize = 8;
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    if names.len() <= MAX_SHOWN {
        return names.join(", ");
    }
    let shown = names[..MAX_SHOWN].join(", ");
    format!("{shown} and {} more", names.len() - MAX_SHOWN)
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// The known name of which `wrong` is most likely a misspelling, if any is close enough.
pub fn nearest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let wrong = wrong.to_lowercase();
    let last_part = wrong.rsplit("::").next().unwrap_or_default();
    let tolerance = (last_part.len() / 3).clamp(1, 4);
    let wrong_letters = letters(&wrong);
    // Each letter that only one of them has takes an edit, and that is quicker to count.
    let may_be_near = |name: &S| {
        let own = letters(name.as_ref());
        let lacking = [own & !wrong_letters, wrong_letters & !own].map(u128::count_ones);
        lacking.iter().all(|count| *count as usize <= tolerance)
    };
    let distance = |name: &S| strsim::damerau_levenshtein(&wrong, &name.as_ref().to_lowercase());
    let closest = known.into_iter().filter(may_be_near).min_by_key(distance)?;
    if distance(&closest) > tolerance {
        return None;
    }
    Some(closest.as_ref().to_owned())
}

/// A bit for each ASCII character that the name has, in lower case.
fn letters(name: &str) -> u128 {
    let ascii = name.bytes().filter(u8::is_ascii);
    ascii.fold(0, |bits, byte| bits | 1 << byte.to_ascii_lowercase())
}

/// The end of a message that has no hint of its own; empty if nothing is near.
pub fn did_you_mean<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    nearest(wrong, known)
        .map(|near| format!("; did you mean '{near}'?"))
        .unwrap_or_default()
}

/// A URL as it may be printed, or given to a program on a command line.
pub fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let authority = rest.split('/').next().unwrap_or_default();
    match authority.rfind('@') {
        Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
        None => url.to_owned(),
    }
}

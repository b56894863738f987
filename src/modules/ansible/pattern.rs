//! Ansible's way to name several hosts, with a port: `web[01:10].example.com:2222`.

use crate::engine::inventory::check_target_name;

pub const MAX_HOSTS: usize = 100_000;
const MAX_LENGTH: usize = 1024;
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub fn too_many() -> String {
    format!("there are more hosts than the limit of {MAX_HOSTS}")
}

pub fn expand(pattern: &str) -> Result<(Vec<String>, Option<u16>), String> {
    if pattern.len() > MAX_LENGTH {
        return Err(format!("a host's name is longer than {MAX_LENGTH} bytes"));
    }
    if pattern.contains('=') {
        return Err(
            "a variable stands in place of a host; put it after a host, or under [GROUP:vars]"
                .into(),
        );
    }
    check_target_name(pattern).map_err(|error| error.msg.clone())?;
    let (mut rest, port) = split_port(pattern)?;
    let mut names = vec![String::new()];
    while let Some((head, tail)) = rest.split_once('[') {
        let (range, tail) = tail.split_once(']').ok_or("a ] is missing")?;
        let items = items(range)?;
        if names.len() * items.len() > MAX_HOSTS {
            return Err(too_many());
        }
        let mut longer = Vec::new();
        for name in &names {
            longer.extend(items.iter().map(|item| format!("{name}{head}{item}")));
        }
        names = longer;
        rest = tail;
    }
    Ok((names.into_iter().map(|name| name + rest).collect(), port))
}

fn split_port(pattern: &str) -> Result<(&str, Option<u16>), String> {
    let Some((host, port)) = pattern.rsplit_once(':') else {
        return Ok((pattern, None));
    };
    let bracketed = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let address = bracketed.filter(|it| it.parse::<std::net::Ipv6Addr>().is_ok());
    // A colon outside the brackets of a range belongs to an IPv6 address.
    let is_bare_address = host.split(['[', ']']).step_by(2).any(|it| it.contains(':'));
    if port.contains(']') || is_bare_address {
        return Ok((pattern, None));
    }
    let port = port
        .parse()
        .map_err(|_| format!("the port of {host} is not a number up to 65535"))?;
    Ok((address.unwrap_or(host), Some(port)))
}

/// The items of `FIRST:LAST` or `FIRST:LAST:STEP`.
fn items(range: &str) -> Result<Vec<String>, String> {
    let bad = || format!("[{range}] is not a range such as [1:9], [01:12:2] or [a:f]");
    let (first, last, step) = match Vec::from_iter(range.split(':'))[..] {
        [first, last] => (first, last, "1"),
        [first, last, step] => (first, last, step),
        _ => return Err(bad()),
    };
    let step: std::num::NonZeroUsize = step.parse().map_err(|_| bad())?;
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    if let (Some(from), Some(to)) = (letter(first), letter(last)) {
        let letters = LETTERS
            .get(from..=to)
            .filter(|it| !it.is_empty())
            .ok_or_else(bad)?;
        return Ok(letters
            .chars()
            .step_by(step.get())
            .map(String::from)
            .collect());
    }
    let first = if first.is_empty() { "0" } else { first };
    let (Ok(from), Ok(to)) = (first.parse::<u32>(), last.parse::<u32>()) else {
        return Err(bad());
    };
    let width = if first.starts_with('0') {
        first.len()
    } else {
        1
    };
    if from > to || (width > 1 && last.len() != width) {
        return Err(bad());
    }
    let numbers = (from..=to).step_by(step.get()).take(MAX_HOSTS + 1);
    Ok(numbers.map(|number| format!("{number:0width$}")).collect())
}

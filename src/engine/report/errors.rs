//! An error for a person: what, where, and what to do next.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::text::escape_controls;
use crate::base::error::{Error, Place};
use crate::base::value::secret::scrub;
use crate::engine::task::ResultSet;

/// Enough to see the pattern when a whole fleet fails.
const MOST: usize = 20;

pub fn render(error: &Error) -> String {
    let all: Vec<&Error> = error.each().collect();
    let more = if all.len() > MOST {
        format!(
            "... and {} more; --format json lists them all\n",
            all.len() - MOST
        )
    } else {
        String::new()
    };
    all.into_iter().take(MOST).map(one).collect::<String>() + more.as_str()
}

fn one(error: &Error) -> String {
    let clean = |text: &str| escape_controls(&scrub(text));
    let (mut title, kind) = (error.msg.clone(), clean(&error.kind));
    let mut hints: Vec<String> = error.hint.iter().cloned().collect();
    if let Some(results) = error
        .details
        .get("result_set")
        .and_then(|set| set.downcast::<ResultSet>())
    {
        let causes = results
            .iter()
            .filter_map(|result| Some((&result.target, super::results::cause(result)?)));
        for (targets, cause) in super::results::fold(causes).into_iter().take(MOST) {
            title += &format!("\n{}: {cause}", crate::base::text::list(targets));
        }
        hints.extend(
            results
                .iter()
                .filter_map(|result| result.error()?.hint.clone()),
        );
        hints.dedup();
    }
    let title = clean(&title);
    let (headline, body) = title.split_once('\n').unwrap_or((&title, ""));
    let mut group = Group::with_title(Level::ERROR.primary_title(headline).id(&kind));
    // The lines of a bundled plan would tell its user nothing.
    let mut places: Vec<&Place> = error
        .places
        .iter()
        .filter(|place| !place.file.starts_with("(bundled)"))
        .collect();
    places.dedup_by_key(|place| (&place.file, place.line));
    if let Some(place) = places.first() {
        let start = place
            .excerpt
            .char_indices()
            .nth(place.column.saturating_sub(1))
            .map_or(place.excerpt.len(), |(at, _)| at);
        let word = place.excerpt[start..]
            .find(|c: char| !c.is_alphanumeric() && !"_:".contains(c))
            .unwrap_or(place.excerpt.len() - start);
        let snippet = Snippet::source(&place.excerpt)
            .line_start(place.line)
            .path(&place.file);
        group =
            group.element(snippet.annotation(AnnotationKind::Primary.span(start..start + word)));
    }
    let mut text =
        Renderer::styled().render(&[group]) + "\n" + super::text::indent(body, 2).as_str();
    text.extend(
        places
            .iter()
            .skip(1)
            .take(8)
            .map(|place| format!("  called from {}:{}\n", place.file, place.line)),
    );
    text.extend(
        hints
            .iter()
            .take(3)
            .map(|hint| format!("  help: {}\n", clean(hint))),
    );
    text
}

//! An error for a person: what, where, and what to do next.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::text::escape_controls;
use crate::base::error::{Error, Place};
use crate::base::value::secret::scrub;
use crate::engine::task::ResultSet;

/// How many errors, or causes of one error, are shown. It is enough to see the pattern when a whole
/// fleet fails.
const MAX_SHOWN: usize = 20;
const MAX_CALLERS: usize = 8;
const MAX_HINTS: usize = 3;

/// Renders an error, and the others that came with it.
pub fn render(error: &Error) -> String {
    let mut text: String = error.each().take(MAX_SHOWN).map(render_one).collect();
    let hidden = error.each().count().saturating_sub(MAX_SHOWN);
    if hidden > 0 {
        text += &format!("... and {hidden} more; --format json lists them all\n");
    }
    text
}

fn render_one(error: &Error) -> String {
    let clean = |text: &str| escape_controls(&scrub(text));
    let mut title = error.msg.clone();
    let kind = clean(&error.kind);
    let mut hints: Vec<String> = error.hint.iter().cloned().collect();
    let result_set = error.details.get("result_set");
    if let Some(results) = result_set.and_then(|set| set.downcast::<ResultSet>()) {
        let causes = results
            .iter()
            .filter_map(|result| Some((&result.target, super::results::cause(result)?)));
        for (targets, cause) in super::results::fold(causes).into_iter().take(MAX_SHOWN) {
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
        let snippet = Snippet::source(&place.excerpt)
            .line_start(place.line)
            .path(&place.file);
        let mark = AnnotationKind::Primary.span(word_at(place));
        group = group.element(snippet.annotation(mark));
    }
    let mut text = Renderer::styled().render(&[group]) + "\n";
    text += &super::text::indent(body, 2);
    for place in places.iter().skip(1).take(MAX_CALLERS) {
        text += &format!("  called from {}:{}\n", place.file, place.line);
    }
    for hint in hints.iter().take(MAX_HINTS) {
        text += &format!("  help: {}\n", clean(hint));
    }
    text
}

/// The bytes of the excerpt that hold the word at the place's column.
fn word_at(place: &Place) -> std::ops::Range<usize> {
    let start = place
        .excerpt
        .char_indices()
        .nth(place.column.saturating_sub(1))
        .map_or(place.excerpt.len(), |(at, _)| at);
    let length = place.excerpt[start..]
        .find(|c: char| !c.is_alphanumeric() && !"_:".contains(c))
        .unwrap_or(place.excerpt.len() - start);
    start..start + length
}

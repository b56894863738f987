//! The types `Timestamp` and `Timespan`.

use time::format_description::parse_strftime_borrowed;
use time::parsing::Parsed;
use time::{Date, Duration, OffsetDateTime, Time, UtcOffset};

use super::mistake;
use crate::base::error::Result;
use crate::base::value::{Object, Value};

#[derive(Clone, Copy)]
pub struct Timestamp(pub OffsetDateTime);

#[derive(Clone, Copy)]
pub struct Timespan(pub Duration);

impl Object for Timestamp {
    fn type_name(&self) -> &'static str {
        "Timestamp"
    }

    fn to_data(&self) -> Value {
        self.format("%FT%T.%N %Z", None).unwrap_or_default().into()
    }
}

impl Object for Timespan {
    fn type_name(&self) -> &'static str {
        "Timespan"
    }

    fn to_data(&self) -> Value {
        let fraction = format!("{:09}", self.0.subsec_nanoseconds().abs());
        let fraction = Some(fraction.trim_end_matches('0')).filter(|it| !it.is_empty());
        format!("{}.{}", self.format("%D-%H:%M:%S"), fraction.unwrap_or("0")).into()
    }
}

/// A Timespan, or a number of seconds.
fn duration_of(value: &Value) -> Option<Duration> {
    match value.downcast::<Timespan>() {
        Some(span) => Some(span.0),
        None => Duration::checked_seconds_f64(value.as_number()?),
    }
}

/// `UTC`, `Z`, `+02:00` or `-0500`.
fn offset_of(zone: &str) -> Option<UtcOffset> {
    if ["", "Z", "UTC", "GMT"].contains(&zone) {
        return Some(UtcOffset::UTC);
    }
    let number: i16 = zone.replace(':', "").parse().ok()?;
    let is_whole = zone.starts_with(['+', '-']) && zone.replace(':', "").len() == 5;
    UtcOffset::from_hms((number / 100).try_into().ok()?, (number % 100) as i8, 0)
        .ok()
        .filter(|_| is_whole)
}

impl Timestamp {
    /// Now, a number of seconds since 1970, or a text in one of the `layouts` or as ISO 8601 has it.
    pub fn new(value: &Value, layouts: &Value, zone: &Value) -> Option<Timestamp> {
        let zone = offset_of(zone.as_str().unwrap_or_default())?;
        let moment = match value {
            Value::Null => OffsetDateTime::now_utc(),
            Value::String(text) if layouts.is_null() => parse_usual(text, zone)?,
            Value::String(text) => layouts
                .texts()
                .iter()
                .find_map(|it| parse(text, it, zone))?,
            _ => match value.downcast::<Timestamp>() {
                Some(same) => same.0,
                None => OffsetDateTime::UNIX_EPOCH.checked_add(duration_of(value)?)?,
            },
        };
        moment.checked_to_offset(UtcOffset::UTC).map(Timestamp)
    }

    /// Formats it as Ruby's `strftime` does.
    pub fn format(&self, layout: &str, zone: Option<&str>) -> Result<String> {
        let zone = zone.filter(|zone| *zone != "default").unwrap_or_default();
        let moment = offset_of(zone).and_then(|offset| self.0.checked_to_offset(offset));
        let moment = moment
            .ok_or_else(|| mistake(format!("the zone '{zone}' should be UTC or such as +02:00")))?;
        let offset = moment.offset();
        let with_colon = format!(
            "{}{:02}:{:02}",
            if offset.is_negative() { '-' } else { '+' },
            offset.whole_hours().abs(),
            offset.minutes_past_hour().abs()
        );
        let nanoseconds = format!("{:09}", moment.nanosecond());
        // These are Ruby's own.
        let own = [
            ("%N", nanoseconds.as_str()),
            ("%9N", &nanoseconds),
            ("%6N", &nanoseconds[..6]),
            ("%3N", &nanoseconds[..3]),
            ("%L", &nanoseconds[..3]),
            ("%:z", &with_colon),
            ("%Z", if offset.is_utc() { "UTC" } else { &with_colon }),
        ];
        let fill = |piece: &str| {
            own.iter().fold(piece.to_owned(), |piece, (name, it)| {
                piece.replace(name, it)
            })
        };
        let common = Vec::from_iter(layout.split("%%").map(fill)).join("%%");
        let unreadable = |why: &dyn std::fmt::Display| {
            mistake(format!("the format '{layout}' cannot be used: {why}"))
        };
        let items = parse_strftime_borrowed(&common).map_err(|why| unreadable(&why))?;
        moment.format(&items).map_err(|why| unreadable(&why))
    }
}

/// A date, perhaps with a time, a fraction and a zone.
fn parse_usual(text: &str, zone: UtcOffset) -> Option<OffsetDateTime> {
    let Some((date, rest)) = text.split_once(['T', ' ']) else {
        return parse(text, "%F", zone);
    };
    let (time, rest) = rest.split_at_checked(8)?;
    let own_zone = rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
    let fraction = format!("0{}", &rest[..rest.len() - own_zone.len()]);
    let zone = if own_zone.trim().is_empty() {
        zone
    } else {
        offset_of(own_zone.trim())?
    };
    let whole = parse(&format!("{date} {time}"), "%F %T", zone)?;
    whole.checked_add(Duration::checked_seconds_f64(fraction.parse().ok()?)?)
}

fn parse(text: &str, layout: &str, zone: UtcOffset) -> Option<OffsetDateTime> {
    let mut parsed = Parsed::new();
    let rest = parsed
        .parse_items(text.as_bytes(), &parse_strftime_borrowed(layout).ok()?)
        .ok()?;
    if !rest.is_empty() {
        return None;
    }
    if let Ok(whole) = OffsetDateTime::try_from(parsed) {
        return Some(whole);
    }
    let time = Time::try_from(parsed).unwrap_or(Time::MIDNIGHT);
    Some(
        Date::try_from(parsed)
            .ok()?
            .with_time(time)
            .assume_offset(zone),
    )
}

const UNITS: [(&str, char, i64); 4] = [
    ("days", 'D', 86400),
    ("hours", 'H', 3600),
    ("minutes", 'M', 60),
    ("seconds", 'S', 1),
];

impl Timespan {
    /// Seconds; a hash of days, hours and so on; those four as numbers; or a text such as `1-02:30:00`.
    pub fn new(values: &[Value]) -> Option<Timespan> {
        let sum = |amounts: &[f64]| {
            amounts
                .iter()
                .zip(UNITS)
                .map(|(amount, unit)| amount * unit.2 as f64)
                .sum::<f64>()
        };
        let seconds = match values {
            [fields @ Value::Map(_)] => {
                let amount = |name: &str| fields.get(name).as_number().unwrap_or_default();
                let sign = if fields.get("negative").is_true() {
                    -1.0
                } else {
                    1.0
                };
                sign * (sum(&UNITS.map(|(name, ..)| amount(name))) + amount("milliseconds") / 1e3)
            }
            [Value::String(text)] => {
                let (sign, text) = text
                    .strip_prefix('-')
                    .map_or((1.0, text.as_str()), |rest| (-1.0, rest));
                let (days, clock) = text.split_once('-').unwrap_or(("0", text));
                let mut amounts: Vec<f64> = clock
                    .split(':')
                    .map(|it| it.parse().ok())
                    .collect::<Option<_>>()?;
                // Two parts are minutes and seconds, or after days they are hours and minutes.
                let padding = 3usize.checked_sub(amounts.len())?;
                let at = if text.contains('-') { amounts.len() } else { 0 };
                amounts.splice(at..at, vec![0.0; padding]);
                amounts.insert(0, days.parse().ok()?);
                sign * sum(&amounts)
            }
            [only] => return duration_of(only).map(Timespan),
            [_, _, _, _] => sum(&values
                .iter()
                .map(Value::as_number)
                .collect::<Option<Vec<_>>>()?),
            _ => return None,
        };
        Duration::checked_seconds_f64(seconds).map(Timespan)
    }

    /// Fills in `%D`, `%H`, `%M`, `%S` and `%L`. The largest of them takes all that is above it.
    pub fn format(&self, layout: &str) -> String {
        let mut text = layout.replace("%L", &format!("{:03}", self.0.subsec_milliseconds().abs()));
        let mut left = self.0.whole_seconds().saturating_abs();
        for (_, letter, seconds) in UNITS {
            let name = format!("%{letter}");
            if text.contains(&name) {
                let width = if letter == 'D' { 1 } else { 2 };
                text = text.replace(&name, &format!("{:0width$}", left / seconds));
                left %= seconds;
            }
        }
        if self.0.is_negative() {
            format!("-{text}")
        } else {
            text
        }
    }
}

/// The seconds of a Timespan, or of a Timestamp since 1970.
pub fn seconds_of(value: &Value) -> Option<f64> {
    match value.downcast::<Timestamp>() {
        Some(moment) => Some((moment.0 - OffsetDateTime::UNIX_EPOCH).as_seconds_f64()),
        None => Some(value.downcast::<Timespan>()?.0.as_seconds_f64()),
    }
}

/// Arithmetic whose left side is a Timestamp or a Timespan.
pub fn calculate(operator: &str, left: &Value, right: &Value) -> Option<Value> {
    if let Some(Timestamp(moment)) = left.downcast() {
        return Some(match (operator, right.downcast()) {
            ("-", Some(Timestamp(earlier))) => Value::object(Timespan(*moment - *earlier)),
            ("+", _) => Value::object(Timestamp(moment.checked_add(duration_of(right)?)?)),
            ("-", _) => Value::object(Timestamp(moment.checked_sub(duration_of(right)?)?)),
            _ => return None,
        });
    }
    let Timespan(span) = left.downcast()?;
    let result = match operator {
        "+" if right.downcast::<Timestamp>().is_some() => return calculate("+", right, left),
        "+" => span.checked_add(duration_of(right)?),
        "-" => span.checked_sub(duration_of(right)?),
        "*" => Duration::checked_seconds_f64(span.as_seconds_f64() * right.as_number()?),
        "/" => Duration::checked_seconds_f64(span.as_seconds_f64() / right.as_number()?),
        _ => None,
    };
    Some(Value::object(Timespan(result?)))
}

//! Feeds a parser damaged copies of good input. The ordinary tests make one seeded round of it, and
//! `KEELBOLT_FUZZ_SECONDS` makes rounds with further seeds for that long.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const CASES: u32 = 1000;
/// The smallest that the program parses on. A test's own is smaller.
const MAIN_STACK: usize = 8 << 20;
const ODD: [&str; 14] = [
    "",
    "\0",
    "\r\n",
    "\n",
    "\t",
    " ",
    "é",
    "\u{feff}",
    "\u{10ffff}",
    "\\",
    "'",
    "\"",
    "-",
    "9999999999999999999999",
];

/// For every property test: the same cases each time, and no file left behind.
pub fn seeded(seed: u64) -> Config {
    Config {
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}

/// What replaces a stretch of a sample: an odd character, any character, or a piece of a sample, perhaps repeated.
fn insertion(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let piece = (
        select(samples),
        any::<Index>(),
        1..12usize,
        prop_oneof![20 => Just(1), 1 => 2..3000usize],
    )
        .prop_map(|(sample, from, length, times)| {
            String::from_iter(
                sample
                    .chars()
                    .skip(from.index(sample.chars().count()))
                    .take(length),
            )
            .repeat(times)
        });
    prop_oneof![2 => select(&ODD[..]).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from), 4 => piece]
}

fn damaged(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let edits = prop::collection::vec((any::<Index>(), 0..5usize, insertion(samples)), 0..5);
    (select(samples), edits).prop_map(|(sample, edits)| {
        let mut text: Vec<char> = sample.chars().collect();
        for (at, length, insertion) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + length), insertion.chars());
        }
        String::from_iter(text)
    })
}

/// `parse` must not panic, and tells whether it took the text. It must take every sample, and refuse something.
pub fn run(samples: &'static [&'static str], parse: impl Fn(&str) -> bool + Send) {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(MAIN_STACK)
            .spawn_scoped(scope, || rounds(samples, parse))
            .unwrap();
    });
}

fn rounds(samples: &'static [&'static str], parse: impl Fn(&str) -> bool) {
    samples
        .iter()
        .for_each(|sample| assert!(parse(sample), "a sample was refused: {sample}"));
    let seconds = std::env::var("KEELBOLT_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (end, refused) = (
        Instant::now() + Duration::from_secs(seconds),
        std::cell::Cell::new(0u64),
    );
    for seed in 1.. {
        let config = Config {
            cases: CASES,
            ..seeded(seed)
        };
        let outcome = TestRunner::new(config).run(&damaged(samples), |text| {
            refused.set(refused.get() + u64::from(!parse(&text)));
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        if Instant::now() >= end {
            println!(
                "{} texts, {} of them refused",
                seed * u64::from(CASES),
                refused.get()
            );
            break;
        }
    }
    assert!(refused.get() > 0);
}

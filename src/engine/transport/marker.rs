//! Finds the line that ends a step's output, however the network cuts it up.

use super::pipe::Stream;

/// Passes on everything before `marker`, and keeps the rest of the marker's line.
pub struct Scanner {
    marker: Vec<u8>,
    held: Vec<u8>,
    /// What stood between the marker and the end of its line.
    pub verdict: Option<String>,
}

const LONGEST_VERDICT: usize = 64;

impl Scanner {
    pub fn new(marker: &str) -> Scanner {
        Scanner {
            marker: marker.into(),
            held: Vec::new(),
            verdict: None,
        }
    }

    /// Returns whatever followed the marker's line.
    pub fn feed(&mut self, bytes: &[u8], pass: &mut dyn FnMut(&[u8])) -> Vec<u8> {
        if self.verdict.is_some() {
            return bytes.to_vec();
        }
        self.held.extend(bytes);
        let found = memchr::memmem::find(&self.held, &self.marker);
        let may_begin = |at: &usize| self.marker.starts_with(&self.held[*at..]);
        let mut tail = self.held.len().saturating_sub(self.marker.len())..self.held.len();
        let output = found
            .or_else(|| tail.find(may_begin))
            .unwrap_or(self.held.len());
        if output > 0 {
            pass(&self.held[..output]);
            self.held.drain(..output);
        }
        let line = found.map_or(&[][..], |_| &self.held[self.marker.len()..]);
        let Some(end) = (0..line.len()).find(|at| line[*at] == b'\n' || *at == LONGEST_VERDICT)
        else {
            return Vec::new();
        };
        self.verdict = Some(String::from_utf8_lossy(&line[..end]).trim().to_owned());
        line[end + 1..].to_vec()
    }
}

/// Looks for one marker on both of a shell's streams.
pub struct Ends {
    scanners: [Scanner; 2],
    /// What came after the marker on each stream.
    rest: [Vec<u8>; 2],
    /// On a terminal, stderr is replayed after the first marker.
    terminal: bool,
}

impl Ends {
    pub fn new(marker: &str, terminal: bool) -> Ends {
        Ends {
            scanners: [Scanner::new(marker), Scanner::new(marker)],
            rest: Default::default(),
            terminal,
        }
    }

    pub fn feed(
        &mut self,
        stream: Stream,
        mut bytes: Vec<u8>,
        sink: &mut dyn FnMut(Stream, &[u8]),
    ) {
        let streams: &[Stream] = match (self.terminal, stream) {
            (true, Stream::Out) => &[Stream::Out, Stream::Err],
            (true, Stream::Err) => &[],
            (false, _) => &[stream],
        };
        for each in streams {
            bytes = self.scanners[*each as usize].feed(&bytes, &mut |bytes| sink(*each, bytes));
        }
        // Only a further marker matters in it, and that comes last.
        let rest = &mut self.rest[stream as usize];
        rest.extend(bytes);
        rest.drain(..rest.len().saturating_sub(LONGEST_VERDICT));
    }

    pub fn have_come(&self) -> bool {
        self.scanners
            .iter()
            .all(|scanner| scanner.verdict.is_some())
    }

    /// What followed the marker on stdout.
    pub fn verdict(&self) -> &str {
        self.scanners[0].verdict.as_deref().unwrap_or_default()
    }

    /// The search for a marker that comes after this one, and on a terminal comes only once.
    pub fn followed_by(self, marker: &str) -> Ends {
        let mut next = Ends::new(marker, false);
        next.scanners[1].verdict = self.terminal.then(String::new);
        for (stream, bytes) in [Stream::Out, Stream::Err].into_iter().zip(self.rest) {
            next.feed(stream, bytes, &mut |_, _| {});
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::fuzz::seeded(1))]

        #[test]
        fn output_is_the_same_however_it_is_cut(output in "[kb1\n-]{0,40}", size in 1..20usize) {
            let (mut scanner, mut passed, mut after) = (super::Scanner::new("kb-kb-12"), Vec::new(), Vec::new());
            for chunk in format!("{output}kb-kb-12 7\nlate").as_bytes().chunks(size) {
                after.extend(scanner.feed(chunk, &mut |bytes| passed.extend_from_slice(bytes)));
            }
            prop_assert_eq!((passed, scanner.verdict, after), (output.into_bytes(), Some("7".into()), b"late".to_vec()));
        }
    }

    #[test]
    fn fuzz() {
        const SAMPLES: &[&str] = &[
            "out\nkb-kb-kb-12 0\nlate",
            "kb-kb-1kb-kb-12 unstaged\r\nkb-kb-12\n",
        ];
        crate::testing::fuzz::run(SAMPLES, |text| {
            let [whole, cut] = [usize::MAX, 1 + text.len() % 13].map(|size| {
                let (mut scanner, mut passed) = (super::Scanner::new("kb-kb-12"), Vec::new());
                for chunk in text.as_bytes().chunks(size) {
                    scanner.feed(chunk, &mut |bytes| passed.extend_from_slice(bytes));
                    assert!(
                        scanner.verdict.is_some()
                            || scanner.held.len() <= 8 + super::LONGEST_VERDICT
                    );
                }
                (passed, scanner.verdict)
            });
            assert_eq!(whole, cut);
            text.find("kb-kb-12")
                .inspect(|at| assert_eq!(whole.0, text.as_bytes()[..*at]));
            whole.1.is_some()
        });
    }
}

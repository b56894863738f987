//! Finds the line that ends a step's output, however the network cuts it up.

use super::pipe::Stream;

/// Passes on everything before `marker`, and keeps the rest of the marker's line.
pub struct Scanner {
    marker: Vec<u8>,
    /// Bytes that are not passed on yet, because they are the marker or may be its start.
    held: Vec<u8>,
    /// What stood between the marker and the end of its line.
    pub trailer: Option<String>,
}

const MAX_TRAILER: usize = 64;

impl Scanner {
    pub fn new(marker: &str) -> Scanner {
        Scanner {
            marker: marker.into(),
            held: Vec::new(),
            trailer: None,
        }
    }

    /// Scans the next bytes, and gives the output among them to `pass`. Returns whatever followed
    /// the marker's line.
    pub fn feed(&mut self, bytes: &[u8], pass: &mut dyn FnMut(&[u8])) -> Vec<u8> {
        if self.trailer.is_some() {
            return bytes.to_vec();
        }
        self.held.extend(bytes);
        let found = memchr::memmem::find(&self.held, &self.marker);
        let output_end = found.unwrap_or_else(|| self.start_of_partial_marker());
        if output_end > 0 {
            pass(&self.held[..output_end]);
            self.held.drain(..output_end);
        }
        if found.is_none() {
            return Vec::new();
        }
        let line = &self.held[self.marker.len()..];
        let ends_line = |at: &usize| line[*at] == b'\n' || *at == MAX_TRAILER;
        let Some(end) = (0..line.len()).find(ends_line) else {
            return Vec::new();
        };
        self.trailer = Some(String::from_utf8_lossy(&line[..end]).trim().to_owned());
        line[end + 1..].to_vec()
    }

    /// Where the held bytes end with the first part of the marker. Their length if they do not.
    fn start_of_partial_marker(&self) -> usize {
        let length = self.held.len();
        let earliest = length.saturating_sub(self.marker.len());
        (earliest..length)
            .find(|at| self.marker.starts_with(&self.held[*at..]))
            .unwrap_or(length)
    }
}

/// Looks for one marker on both of a shell's streams.
pub struct EndMarkers {
    scanners: [Scanner; 2],
    /// What came after the marker on each stream.
    rest: [Vec<u8>; 2],
    /// On a terminal, stderr is replayed after the first marker.
    terminal: bool,
}

impl EndMarkers {
    pub fn new(marker: &str, terminal: bool) -> EndMarkers {
        EndMarkers {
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
        // Keep only the end of what follows the marker. A further marker would come last in it.
        let rest = &mut self.rest[stream as usize];
        rest.extend(bytes);
        rest.drain(..rest.len().saturating_sub(MAX_TRAILER));
    }

    pub fn all_found(&self) -> bool {
        self.scanners
            .iter()
            .all(|scanner| scanner.trailer.is_some())
    }

    /// What followed the marker on stdout.
    pub fn trailer(&self) -> &str {
        self.scanners[0].trailer.as_deref().unwrap_or_default()
    }

    /// Starts the search for a later marker, in what followed this one. On a terminal the later
    /// marker comes only once.
    pub fn followed_by(self, marker: &str) -> EndMarkers {
        let mut next = EndMarkers::new(marker, false);
        if self.terminal {
            next.scanners[Stream::Err as usize].trailer = Some(String::new());
        }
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
            let mut scanner = super::Scanner::new("kb-kb-12");
            let mut passed = Vec::new();
            let mut after = Vec::new();
            for chunk in format!("{output}kb-kb-12 7\nlate").as_bytes().chunks(size) {
                after.extend(scanner.feed(chunk, &mut |bytes| passed.extend_from_slice(bytes)));
            }
            prop_assert_eq!(passed, output.into_bytes());
            prop_assert_eq!(scanner.trailer.as_deref(), Some("7"));
            prop_assert_eq!(after, b"late".to_vec());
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
                let mut scanner = super::Scanner::new("kb-kb-12");
                let mut passed = Vec::new();
                for chunk in text.as_bytes().chunks(size) {
                    scanner.feed(chunk, &mut |bytes| passed.extend_from_slice(bytes));
                    assert!(
                        scanner.trailer.is_some() || scanner.held.len() <= 8 + super::MAX_TRAILER
                    );
                }
                (passed, scanner.trailer)
            });
            assert_eq!(whole, cut);
            if let Some(at) = text.find("kb-kb-12") {
                assert_eq!(whole.0, text.as_bytes()[..at]);
            }
            whole.1.is_some()
        });
    }
}

//! Finds the line that ends a step's output, however the network cuts it up.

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
        Scanner { marker: marker.into(), held: Vec::new(), verdict: None }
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
        let output = found.or_else(|| tail.find(may_begin)).unwrap_or(self.held.len());
        if output > 0 {
            pass(&self.held[..output]);
            self.held.drain(..output);
        }
        let line = found.map_or(&[][..], |_| &self.held[self.marker.len()..]);
        let Some(end) = (0..line.len()).find(|at| line[*at] == b'\n' || *at == LONGEST_VERDICT) else {
            return Vec::new();
        };
        self.verdict = Some(String::from_utf8_lossy(&line[..end]).trim().to_owned());
        line[end + 1..].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded(1))]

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
        const SAMPLES: &[&str] = &["out\nkb-kb-kb-12 0\nlate", "kb-kb-1kb-kb-12 unstaged\r\nkb-kb-12\n"];
        crate::fuzz::run(SAMPLES, |text| {
            let [whole, cut] = [usize::MAX, 1 + text.len() % 13].map(|size| {
                let (mut scanner, mut passed) = (super::Scanner::new("kb-kb-12"), Vec::new());
                for chunk in text.as_bytes().chunks(size) {
                    scanner.feed(chunk, &mut |bytes| passed.extend_from_slice(bytes));
                    assert!(scanner.verdict.is_some() || scanner.held.len() <= 8 + super::LONGEST_VERDICT);
                }
                (passed, scanner.verdict)
            });
            assert_eq!(whole, cut);
            text.find("kb-kb-12").inspect(|at| assert_eq!(whole.0, text.as_bytes()[..*at]));
            whole.1.is_some()
        });
    }
}

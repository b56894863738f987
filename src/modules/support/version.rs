//! Release numbers.

use std::fmt;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl serde::Serialize for Version {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Version {
        Version {
            major,
            minor,
            patch,
        }
    }

    /// The first `x.y.z` in a text, such as a program's `--version` or a package's version.
    pub fn find(text: &str) -> Option<Version> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.')
            .find_map(|word| {
                let mut numbers = word.split('.').map(|number| number.parse().ok());
                Some(Version::new(
                    numbers.next()??,
                    numbers.next()??,
                    numbers.next()??,
                ))
            })
    }

    /// The one in the name of the file that a URL points at, or else in its folder's.
    pub fn in_url(url: &str) -> Option<Version> {
        url.rsplit('/').take(2).find_map(Version::find)
    }

    /// The release series, such as `1.34`.
    pub fn series(self) -> String {
        format!("{}.{}", self.major, self.minor)
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Version, String> {
        let bare = text.trim().trim_start_matches(['v', 'V']);
        Version::find(bare)
            .filter(|version| version.to_string() == bare)
            .ok_or(format!("'{text}' is not a full version such as 1.34.3"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

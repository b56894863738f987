//! Release numbers.

use std::fmt;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// The first `x.y.z` in a text, such as a program's `--version` or a package's version.
    pub fn find(text: &str) -> Option<Version> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.')
            .find_map(|word| {
                let mut numbers = word.split('.').map(|number| number.parse().ok());
                Some(Version(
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

    pub fn minor(self) -> String {
        format!("{}.{}", self.0, self.1)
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
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

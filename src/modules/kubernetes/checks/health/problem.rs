//! A problem with a node's health: its cause, what to do, and whether waiting may help.

use std::fmt;

/// From the most hopeful to the least.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Outlook {
    /// Nothing is wrong yet, but it is too early to call it healthy.
    Starting,
    /// It may only need long, as a large image on a slow link does.
    Slow,
    /// It would pass soon if a restart had caused it.
    Broken,
    /// Waiting will not help.
    Permanent,
}

#[derive(Clone)]
pub struct Problem {
    pub outlook: Outlook,
    text: String,
    log: Vec<String>,
    help: Option<String>,
}

impl Problem {
    pub fn new(outlook: Outlook, text: impl Into<String>) -> Problem {
        Problem {
            outlook,
            text: text.into(),
            log: Vec::new(),
            help: None,
        }
    }

    /// Adds the message that Kubernetes gave, if it gave one.
    pub fn because(mut self, message: Option<&str>) -> Problem {
        if let Some(message) = message {
            self.text += &format!(": {message}");
        }
        self
    }

    pub fn log(mut self, lines: &[String]) -> Problem {
        self.log = lines.to_vec();
        self
    }

    pub fn help(mut self, advice: &str) -> Problem {
        self.help = Some(advice.to_owned());
        self
    }

    /// Puts the name of its host in front.
    pub fn on(mut self, host: impl fmt::Display) -> Problem {
        self.text = format!("{host}: {}", self.text);
        self
    }

    pub fn is_wrong(&self) -> bool {
        self.outlook > Outlook::Starting
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)?;
        for line in &self.log {
            write!(f, "\n  log: {line}")?;
        }
        if let Some(help) = &self.help {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

//! Tells whether a step left anything running that can still print.
//!
//! Users' code does not print to the connection. It prints into named pipes, which `cat` copies to
//! the connection. When the last writer has closed a pipe, `cat` prints an end mark and opens the
//! pipe again. So a step whose end marks arrive has left nobody on its streams, and its shell can
//! take another. One `cat` serves many steps, because starting two for each step would triple its
//! cost.

use super::options::Options;
use super::quote::quote;
use super::unguessable;

/// Each `cat` gets its pipe as an argument 2^DOUBLINGS times, and so serves that many steps.
const DOUBLINGS: usize = 7;

pub struct Relay {
    /// The relay's private folder, as a shell word.
    pub folder: String,
    pub end_mark: String,
    /// Each stream's name and descriptor. A terminal has only one.
    streams: &'static [(&'static str, u8)],
    steps: usize,
}

impl Relay {
    pub fn new(options: &Options, terminal: bool) -> Relay {
        // The dot keeps it from a step that removes /tmp/*.
        let folder = quote(&format!("{}/.{}", options.tmpdir(), unguessable()));
        let streams: &[_] = if terminal {
            &[("out", 1)]
        } else {
            &[("out", 1), ("err", 2)]
        };
        Relay {
            folder,
            end_mark: unguessable(),
            streams,
            steps: 0,
        }
    }

    /// Shell code that runs `function` through the pipes, with the argument `relayed`. Where the
    /// pipes cannot be made, or are gone, it runs the function on the shell's own streams.
    pub fn carry(&mut self, function: &str) -> String {
        let folder = &self.folder;
        let is_ready = if self.steps == 0 {
            self.start()
        } else {
            self.is_running()
        };
        let redirections = self.each(|name, descriptor| format!("{descriptor}>{folder}/{name} "));
        self.steps += 1;
        format!(
            "if {is_ready}; then {function} relayed {redirections}9>&-; else {function} 9>&-; fi"
        )
    }

    pub fn is_used_up(&self) -> bool {
        self.steps >= 1 << DOUBLINGS
    }

    /// Shell code that goes on reading what is still printed, so that a daemon does not die of a
    /// broken pipe.
    pub fn discard(&self) -> String {
        let folder = &self.folder;
        // Opening a pipe for reading would wait for a writer, so it is first opened for both.
        self.each(|name, _| {
            format!(
                "(exec 7<>{folder}/{name} 8<{folder}/{name} 7>&- 9>&-; cd /; trap '' HUP; \
                 cat <&8 &) >/dev/null 2>&1; "
            )
        })
    }

    /// Shell code that makes the pipes and starts a `cat` for each.
    ///
    /// A `cat` that waits to open its pipe would outlive the shell. So a guard waits on a third
    /// pipe, which only the shell holds open, and then cleans up. A process id may be used again,
    /// so each `cat` is known by its folder.
    fn start(&self) -> String {
        let Relay {
            folder, end_mark, ..
        } = self;
        let pipes = self.each(|name, _| format!("{folder}/{name} "));
        let rounds = "x ".repeat(DOUBLINGS);
        let copiers =
            self.each(|name, descriptor| format!("kb_copy {name} >&{descriptor} & kb_{name}=$!\n"));
        let ids = self.each(|name, _| format!("$kb_{name} "));
        let copy = format!(
            "cd -- {folder} >/dev/null; set -- $1 end; \
             for _ in {rounds}; do set -- \"$@\" \"$@\"; done; exec cat \"$@\" 2>/dev/null"
        );
        format!(
            r#"{{ [ -d /proc/$$/cwd ] && mkdir -m 700 -- {folder} && kb_relay={folder} &&
mkfifo -- {pipes}{folder}/alive && echo {end_mark} >{folder}/end; }} 2>/dev/null && {{
kb_copy() {{
  {copy}
}}
kb_guard() {{
  exec 9>&- >/dev/null 2>&1; cd -- {folder} || exit; read -r _ <&8
  for kb_id in {ids}; do [ /proc/$kb_id/cwd -ef . ] && kill -s KILL $kb_id; done
  [ ! -p alive ] || {{ rm -f out err alive end; rmdir "$PWD"; }}
}}
trap '' HUP INT TERM
{copiers}exec 9<>{folder}/alive 8<{folder}/alive; kb_guard & exec 8<&-
trap exit HUP; trap : INT TERM; }}"#
        )
    }

    /// Shell code that succeeds if the pipes are still there and each `cat` still runs.
    fn is_running(&self) -> String {
        let folder = &self.folder;
        self.each(|name, _| {
            format!("[ -p {folder}/{name} ] && [ /proc/$kb_{name}/cwd -ef {folder} ] && ")
        }) + ":"
    }

    /// Joins the shell code that `code` gives for each stream's name and descriptor.
    fn each(&self, code: impl Fn(&str, u8) -> String) -> String {
        self.streams
            .iter()
            .map(|(name, descriptor)| code(name, *descriptor))
            .collect()
    }
}

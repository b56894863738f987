//! The line that `kubeadm token create --print-join-command` prints. It is read, and never run.

use serde::Deserialize;

use super::{Endpoint, Kind, Sha256, Token};
use crate::base::error::Result;
use crate::base::value::secret;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct JoinCommand {
    pub endpoint: Endpoint,
    pub token: Token,
    pub pin: Sha256,
}

impl Kind for JoinCommand {
    fn describe() -> String {
        "a `kubeadm join` line".into()
    }
}

fn part<T: TryFrom<String>>(given: Option<&str>, name: &str) -> Result<T, String> {
    let parsed = given.and_then(|text| T::try_from(text.to_owned()).ok());
    parsed.ok_or(format!(
        "it lacks a valid {name}; `kubeadm token create --print-join-command` prints a whole one"
    ))
}

/// No message quotes a value, because any of them may be the token.
impl TryFrom<String> for JoinCommand {
    type Error = String;

    fn try_from(line: String) -> Result<JoinCommand, String> {
        let is_separator = |c: char| c.is_whitespace() || "=\\'\"".contains(c);
        let mut words = line.split(is_separator).filter(|word| !word.is_empty());
        words
            .find(|word| *word == "join")
            .ok_or("it lacks the word join")?;
        let mut endpoint = None;
        let mut token = None;
        let mut pin = None;
        while let Some(word) = words.next() {
            match word {
                "--token" | "--discovery-token" => {
                    token = words.next();
                    if let Some(token) = token {
                        secret::remember(token);
                    }
                }
                "--discovery-token-ca-cert-hash" => {
                    pin = words.next().and_then(|pins| pins.split(',').next());
                }
                "--ignore-preflight-errors" | "--skip-preflight-checks" => {
                    log::info!(
                        "join_command's {word} is ignored: kubernetes::ignore_preflight_errors \
                         waives checks"
                    );
                    if word == "--ignore-preflight-errors" {
                        let _its_value = words.next();
                    }
                }
                "--discovery-token-unsafe-skip-ca-verification" => {}
                flag if flag.starts_with("--") => {
                    return Err(format!(
                        "keelbolt has settings of its own in place of {flag}"
                    ));
                }
                _ if endpoint.is_none() => endpoint = Some(word),
                _ => return Err("it holds a word that is neither a flag nor the address".into()),
            }
        }
        Ok(JoinCommand {
            endpoint: part(endpoint, "HOST:PORT")?,
            token: part(token, "--token")?,
            pin: part(pin, "--discovery-token-ca-cert-hash")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_read_as_kubeadm_prints_it_or_a_person_pastes_it() {
        let token = "abcdef.0123456789abcdef";
        let pin = "a".repeat(64);
        let printed = format!(
            "kubeadm join lb:6443 --token {token} --discovery-token-ca-cert-hash sha256:{pin} "
        );
        let pasted = format!(
            "sudo /usr/bin/kubeadm join --token={token} lb:6443 \\\r\n\t\
             --discovery-token-ca-cert-hash 'sha256:{pin}' --ignore-preflight-errors=all"
        );
        let plain = JoinCommand::try_from(printed).unwrap();
        assert_eq!(plain.endpoint.to_string(), "lb:6443");
        assert_eq!(JoinCommand::try_from(pasted).unwrap(), plain);
        for (rest, why) in [
            ("", "ca-cert-hash"),
            ("--control-plane", "in place of --control-plane"),
            ("; true", "neither"),
        ] {
            let line = format!("kubeadm join lb:6443 --token {token} {rest}");
            let refusal = JoinCommand::try_from(line).unwrap_err();
            assert!(
                refusal.contains(why) && !refusal.contains(token),
                "{refusal}"
            );
        }
    }
}

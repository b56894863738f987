//! Joining a cluster of which nothing is known but the line that `kubeadm token create --print-join-command` prints.

use serde::Deserialize;

use super::cluster::Cluster;
use super::settings::kinds::{Endpoint, Kind, Sha256, Token};
use super::steps::errand;
use super::version::Version;
use crate::base::error::Result;
use crate::base::value::{Value, map, secret};
use crate::engine::plan::Context;

/// It is read, and never run.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct JoinCommand {
    endpoint: Endpoint,
    token: Token,
    pin: Sha256,
}

impl Kind for JoinCommand {
    fn describe() -> String {
        "a `kubeadm join` line".into()
    }
}

/// No message quotes a value: any of them may be the token.
impl TryFrom<String> for JoinCommand {
    type Error = String;

    fn try_from(line: String) -> Result<JoinCommand, String> {
        let mut words = line
            .split(|c: char| c.is_whitespace() || "=\\'\"".contains(c))
            .filter(|word| !word.is_empty());
        words
            .find(|word| *word == "join")
            .ok_or("it lacks the word join")?;
        let (mut endpoint, mut token, mut pin) = (None, None, None);
        while let Some(word) = words.next() {
            match word {
                "--token" | "--discovery-token" => {
                    token = words.next().inspect(|token| secret::remember(token))
                }
                "--discovery-token-ca-cert-hash" => {
                    pin = words.next().and_then(|pins| pins.split(',').next())
                }
                "--ignore-preflight-errors" | "--skip-preflight-checks" => {
                    log::info!(
                        "join_command's {word} is ignored: kubernetes::ignore_preflight_errors waives checks"
                    );
                    _ = word.starts_with("--ignore").then(|| words.next());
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
        fn part<T: TryFrom<String>>(given: Option<&str>, name: &str) -> Result<T, String> {
            let missing = format!(
                "it lacks a valid {name}; `kubeadm token create --print-join-command` prints a whole one"
            );
            given
                .and_then(|text| T::try_from(text.to_owned()).ok())
                .ok_or(missing)
        }
        Ok(JoinCommand {
            endpoint: part(endpoint, "HOST:PORT")?,
            token: part(token, "--token")?,
            pin: part(pin, "--discovery-token-ca-cert-hash")?,
        })
    }
}

/// Sets what the command says, and the cluster's own version unless the data has one.
pub fn adopt_settings(context: &Context, cluster: &mut Cluster) -> Result<()> {
    let Some(command) = cluster
        .hosts
        .iter()
        .find_map(|host| host.settings.join_command.clone())
    else {
        return Ok(());
    };
    if !cluster.is_remote() {
        log::warn!(
            "kubernetes::join_command is not used, because the cluster's controllers are in the inventory"
        );
        return Ok(());
    }
    if let Some(host) = cluster
        .hosts
        .iter()
        .find(|host| host.settings.join_command.as_ref() != Some(&command))
    {
        let problem = host
            .raw
            .problem("join_command", "the targets do not all have the same")
            .within(&host.target);
        return Err(problem.hint("run the plan once for each"));
    }
    let newcomer = cluster
        .hosts
        .iter()
        .find(|host| !host.probe.joined() && host.asked_version().is_none());
    let ask = |host| {
        let text = errand(
            context,
            cluster,
            host,
            map! { "job" => "version", "endpoint" => command.endpoint.to_string() },
        );
        let version = text.map(|text| {
            Version::find(
                &Value::from_json(&text)
                    .unwrap_or_default()
                    .get("gitVersion")
                    .to_string(),
            )
        });
        let silent = || {
            host.raw.problem(
                "join_command",
                format!("{} does not tell its version", command.endpoint),
            )
        };
        version?.ok_or_else(|| silent().hint("set kubernetes::kubernetes_version"))
    };
    let version = newcomer
        .filter(|host| host.settings.kubernetes_version.is_none())
        .map(ask)
        .transpose()?;
    for host in &mut cluster.hosts {
        let origin = host.raw.origins.place("join_command");
        host.raw.set(
            "controller_address",
            command.endpoint.to_string().into(),
            origin.clone(),
        );
        host.raw
            .set("token", (&command.token).into(), origin.clone());
        host.raw
            .set("discovery_token_hash", (&command.pin).into(), origin);
        if let (Some(version), None, false) = (
            version,
            host.settings.kubernetes_version,
            host.probe.joined(),
        ) {
            host.raw
                .set("kubernetes_version", version.to_string().into(), None);
        }
        host.settings = host.raw.typed()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_read_as_kubeadm_prints_it_or_a_person_pastes_it() {
        let (token, pin) = ("abcdef.0123456789abcdef", "a".repeat(64));
        let read = |line: String| JoinCommand::try_from(line);
        let plain = read(format!(
            "kubeadm join lb:6443 --token {token} --discovery-token-ca-cert-hash sha256:{pin} "
        ))
        .unwrap();
        let pasted = format!(
            "sudo /usr/bin/kubeadm join --token={token} lb:6443 \\\r\n\t--discovery-token-ca-cert-hash 'sha256:{pin}' --ignore-preflight-errors=all"
        );
        assert_eq!(
            (plain.endpoint.to_string().as_str(), read(pasted).unwrap()),
            ("lb:6443", plain)
        );
        for (rest, why) in [
            ("", "ca-cert-hash"),
            ("--control-plane", "in place of --control-plane"),
            ("; true", "neither"),
        ] {
            let refusal = read(format!("kubeadm join lb:6443 --token {token} {rest}")).unwrap_err();
            assert!(
                refusal.contains(why) && !refusal.contains(token),
                "{refusal}"
            );
        }
    }
}

//! Proves who we are. Tries the target's own key, the agent, other key files, then the password.

use std::path::PathBuf;
use std::sync::Arc;

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Interactive};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{
    HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, load_openssh_certificate,
    load_public_key,
};
use russh::{MethodKind, MethodSet};

use super::Verifier;
use super::endpoint::{Endpoint, KeySource};
use super::keys::{Key, Keyring};
use crate::base::error::Result;
use crate::engine::transport::connect_error;

const MOST_FACTORS: usize = 3;

/// True once we are in. An error means that the connection is gone.
type Attempt = Result<bool, russh::Error>;

struct Login<'a> {
    handle: &'a mut Handle<Verifier>,
    endpoint: &'a Endpoint,
    /// What the server will still accept, once it has said.
    offered: Option<MethodSet>,
    /// What was tried, or could not be, for the error.
    notes: Vec<String>,
    /// Whether something was accepted, but the server wants a further method.
    advanced: bool,
    /// A question that the password does not answer. It ends the login.
    unanswered: Option<String>,
}

pub async fn log_in(
    handle: &mut Handle<Verifier>,
    endpoint: &Endpoint,
    keyring: &Keyring,
) -> Result<()> {
    let mut login = Login {
        handle,
        endpoint,
        offered: None,
        notes: Vec::new(),
        advanced: false,
        unanswered: None,
    };
    let mut outcome = login.try_everything(keyring).await;
    // What the server would not take at first, it may take now.
    for _ in 0..MOST_FACTORS {
        if matches!(outcome, Ok(false)) && std::mem::take(&mut login.advanced) {
            login.notes = vec!["it wants more than one method".into()];
            outcome = login.try_everything(keyring).await;
        }
    }
    if let Some(question) = &login.unanswered {
        let why = format!(
            "{endpoint} asks {} for '{:.100}', which the password does not answer",
            endpoint.user,
            question.trim()
        );
        return Err(connect_error("AUTH_ERROR", why)
            .hint("log in once with ssh, or set native-ssh with batch-mode: false"));
    }
    let offered: Vec<&str> = login
        .offered
        .iter()
        .flat_map(|methods| methods.iter())
        .map(Into::into)
        .collect();
    let ending = match outcome {
        Ok(true) => return Ok(()),
        Ok(false) if login.offered.is_none() => String::new(),
        Ok(false) if !offered.is_empty() => format!(" (it takes {})", offered.join(", ")),
        _ => ", and it closed the connection".into(),
    };
    let notes = if login.notes.is_empty() {
        "there is no key, agent or password to try".into()
    } else {
        login.notes.join("; ")
    };
    let problem = connect_error(
        "AUTH_ERROR",
        format!(
            "{endpoint} refused the login of {}{ending}: {notes}",
            endpoint.user
        ),
    );
    Err(problem
        .hint("check 'user' and 'private-key' in the inventory, or give --user and --private-key"))
}

impl Login<'_> {
    async fn try_everything(&mut self, keyring: &Keyring) -> Attempt {
        let others = self
            .endpoint
            .other_keys
            .iter()
            .filter(|path| path.exists())
            .cloned()
            .map(KeySource::File);
        let sources: Vec<KeySource> = self
            .endpoint
            .own_key
            .iter()
            .cloned()
            .chain(others)
            .collect();
        let (own, others) = sources.split_at(usize::from(self.endpoint.own_key.is_some()));
        if self.key_files(own, keyring).await?
            || self.agent(&sources).await?
            || self.key_files(others, keyring).await?
        {
            return Ok(true);
        }
        if self.password().await? {
            return Ok(true);
        }
        // Last, because it interrupts the user.
        for source in &sources {
            if self.may(MethodKind::PublicKey) && !self.notes.contains(&refused(source)) {
                match keyring.unlock(source).await {
                    Key::Ready(key) if self.key(source, key.clone()).await? => return Ok(true),
                    Key::Unusable(why) => self.notes.push(why),
                    _ => {}
                }
            }
        }
        Ok(false)
    }

    fn may(&self, method: MethodKind) -> bool {
        !self.advanced
            && self.unanswered.is_none()
            && self
                .offered
                .as_ref()
                .is_none_or(|offered| offered.contains(&method))
    }

    fn accepted(&mut self, answer: AuthResult) -> bool {
        let AuthResult::Failure {
            remaining_methods,
            partial_success,
        } = answer
        else {
            return true;
        };
        self.offered = Some(remaining_methods);
        self.advanced |= partial_success;
        false
    }

    /// Without a hash, RSA would sign with SHA-1, which servers refuse.
    async fn hash(&self, key: &PublicKey) -> Result<Option<HashAlg>, russh::Error> {
        if !key.key_data().is_rsa() {
            return Ok(None);
        }
        Ok(self
            .handle
            .best_supported_rsa_hash()
            .await?
            .unwrap_or(Some(HashAlg::Sha256)))
    }

    async fn key_files(&mut self, sources: &[KeySource], keyring: &Keyring) -> Attempt {
        for source in sources {
            if let Key::Ready(key) = keyring.get(source).await
                && self.may(MethodKind::PublicKey)
                && self.key(source, key).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn key(&mut self, source: &KeySource, key: Arc<PrivateKey>) -> Attempt {
        let (user, public) = (&self.endpoint.user, key.public_key().clone());
        let signer = PrivateKeyWithHashAlg::new(key, self.hash(&public).await?);
        let paths = self
            .endpoint
            .certificates
            .iter()
            .cloned()
            .chain(beside(source, "-cert.pub"));
        let certificates: Vec<_> = paths
            .filter_map(|path| load_openssh_certificate(path).ok())
            .collect();
        for certificate in certificates
            .into_iter()
            .filter(|it| it.public_key() == public.key_data())
        {
            let answer = self
                .handle
                .authenticate_openssh_cert(user, signer.clone(), certificate)
                .await?;
            if self.accepted(answer) {
                return Ok(true);
            }
        }
        if !self.may(MethodKind::PublicKey) {
            return Ok(false);
        }
        self.notes.push(refused(source));
        let answer = self
            .handle
            .authenticate_publickey_direct(user, signer)
            .await?;
        Ok(self.accepted(answer))
    }

    async fn agent(&mut self, named: &[KeySource]) -> Attempt {
        let Some(socket) = &self.endpoint.agent else {
            return Ok(false);
        };
        let Ok(mut agent) = AgentClient::connect_uds(socket).await else {
            return Ok(false);
        };
        let named: Vec<PublicKey> = named.iter().filter_map(public_half).collect();
        let key_of = |identity: &AgentIdentity| match identity {
            AgentIdentity::PublicKey { key, .. } => key.clone(),
            AgentIdentity::Certificate { certificate, .. } => {
                certificate.public_key().clone().into()
            }
        };
        let is_named = |identity: &AgentIdentity| {
            named
                .iter()
                .any(|key| key.key_data() == key_of(identity).key_data())
        };
        let mut identities = agent.request_identities().await.unwrap_or_default();
        identities.retain(|identity| !self.endpoint.identities_only || is_named(identity));
        // A server allows few attempts, so the likely keys go first.
        identities.sort_by_key(|identity| !is_named(identity));
        self.notes
            .extend((!identities.is_empty()).then(|| refused("each key in ssh-agent")));
        for identity in identities {
            if !self.may(MethodKind::PublicKey) {
                break;
            }
            let (user, hash) = (&self.endpoint.user, self.hash(&key_of(&identity)).await?);
            let answer = match identity {
                AgentIdentity::PublicKey { key, .. } => {
                    self.handle
                        .authenticate_publickey_with(user, key, hash, &mut agent)
                        .await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    self.handle
                        .authenticate_certificate_with(user, certificate, hash, &mut agent)
                        .await
                }
            };
            if answer.is_ok_and(|answer| self.accepted(answer)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends the password once, by whichever method the server takes: each failure counts towards a lock-out.
    async fn password(&mut self) -> Attempt {
        let (user, Some(password)) = (&self.endpoint.user, &self.endpoint.password) else {
            return Ok(false);
        };
        if self.offered.is_none() {
            let answer = self.handle.authenticate_none(user).await?;
            if self.accepted(answer) {
                return Ok(true);
            }
        }
        if self.may(MethodKind::Password) {
            self.notes.push(refused("the password"));
            let answer = self.handle.authenticate_password(user, password).await?;
            return Ok(self.accepted(answer));
        } else if !self.may(MethodKind::KeyboardInteractive) {
            self.notes.push("the server takes no password".into());
            return Ok(false);
        }
        self.notes.push(refused("the password"));
        let mut round = self
            .handle
            .authenticate_keyboard_interactive_start(user, None)
            .await?;
        let mut unsent = Some(password);
        // A round with no question only shows a message.
        for _ in 0..8 {
            let Interactive::InfoRequest { prompts, .. } = round else {
                break;
            };
            let mut answers = Vec::new();
            for question in prompts {
                // sshd puts PAM's messages in front of the question.
                let prompt = question
                    .prompt
                    .trim()
                    .lines()
                    .next_back()
                    .unwrap_or_default();
                let Some(password) =
                    unsent.take_if(|_| !question.echo && asks_for_password(prompt))
                else {
                    self.unanswered = Some(prompt.to_owned());
                    return Ok(false);
                };
                answers.push(password.clone());
            }
            round = self
                .handle
                .authenticate_keyboard_interactive_respond(answers)
                .await?;
        }
        Ok(match round {
            Interactive::Failure {
                remaining_methods,
                partial_success,
            } => self.accepted(AuthResult::Failure {
                remaining_methods,
                partial_success,
            }),
            other => matches!(other, Interactive::Success),
        })
    }
}

/// Such as "Password:" or "LDAP Password for ann:", but not for a new one or a one-time one. SSSD says "First Factor:".
fn asks_for_password(prompt: &str) -> bool {
    let prompt = prompt.to_lowercase();
    let Some((before, _)) = prompt.split_once("password") else {
        return prompt.starts_with("first factor");
    };
    // A login's name may be any word.
    let mut words = before
        .split_whitespace()
        .filter(|word| !word.contains('@') && !word.ends_with("'s"));
    !words.any(|word| {
        [
            "new", "retype", "re-enter", "one-time", "time", "otp", "totp",
        ]
        .contains(&word)
    })
}

fn refused(what: impl std::fmt::Display) -> String {
    format!("{what} was not accepted")
}

fn beside(source: &KeySource, suffix: &str) -> Option<PathBuf> {
    let KeySource::File(path) = source else {
        return None;
    };
    Some(PathBuf::from(format!("{}{suffix}", path.display())))
}

/// An OpenSSH key file shows its public half even when it is encrypted.
fn public_half(source: &KeySource) -> Option<PublicKey> {
    let listed = [".pub", ""]
        .into_iter()
        .find_map(|suffix| load_public_key(beside(source, suffix)?).ok());
    listed.or_else(|| {
        Some(
            PrivateKey::from_openssh(std::fs::read(beside(source, "")?).ok()?)
                .ok()?
                .public_key()
                .clone(),
        )
    })
}

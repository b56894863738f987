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
use crate::engine::transport::{codes, connect_error};

const MAX_FACTORS: usize = 3;

/// True once we are in. An error means that the connection is gone.
type Attempt = Result<bool, russh::Error>;

struct Login<'a> {
    handle: &'a mut Handle<Verifier>,
    endpoint: &'a Endpoint,
    /// The methods that the server will still accept, once it has named them.
    offered: Option<MethodSet>,
    /// What was tried or could not be tried, for the error message.
    notes: Vec<String>,
    /// The keys that were offered in this round of the login.
    tried_keys: Vec<KeySource>,
    /// Whether something was accepted, but the server wants a further method.
    wants_more: bool,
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
        tried_keys: Vec::new(),
        wants_more: false,
        unanswered: None,
    };
    let mut outcome = login.try_everything(keyring).await;
    // After a partial success, the server may take a method that it would not take at first.
    for _ in 0..MAX_FACTORS {
        if !matches!(outcome, Ok(false)) || !login.wants_more {
            break;
        }
        login.wants_more = false;
        login.notes = vec!["it wants more than one method".into()];
        outcome = login.try_everything(keyring).await;
    }
    if let Some(question) = &login.unanswered {
        let why = format!(
            "{endpoint} asks {} for '{:.100}', which the password does not answer",
            endpoint.user,
            question.trim()
        );
        return Err(connect_error(codes::AUTH_ERROR, why)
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
        codes::AUTH_ERROR,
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
        self.tried_keys.clear();
        let mut sources = Vec::from_iter(self.endpoint.own_key.clone());
        let own_count = sources.len();
        for path in &self.endpoint.other_keys {
            if path.exists() {
                sources.push(KeySource::File(path.clone()));
            }
        }
        let (own, others) = sources.split_at(own_count);
        if self.key_files(own, keyring).await?
            || self.agent(&sources).await?
            || self.key_files(others, keyring).await?
        {
            return Ok(true);
        }
        if self.password().await? {
            return Ok(true);
        }
        // Encrypted keys come last, because asking for a passphrase interrupts the user.
        for source in &sources {
            if !self.may(MethodKind::PublicKey) || self.tried_keys.contains(source) {
                continue;
            }
            match keyring.unlock(source).await {
                Key::Ready(key) => {
                    if self.key(source, key).await? {
                        return Ok(true);
                    }
                }
                Key::Unusable(why) => self.notes.push(why),
                Key::Encrypted(_) => {}
            }
        }
        Ok(false)
    }

    /// Whether `method` is still worth trying in this round.
    fn may(&self, method: MethodKind) -> bool {
        !self.wants_more
            && self.unanswered.is_none()
            && self
                .offered
                .as_ref()
                .is_none_or(|offered| offered.contains(&method))
    }

    /// Whether the answer lets us in. If it does not, notes which methods remain.
    fn accepted(&mut self, answer: AuthResult) -> bool {
        let AuthResult::Failure {
            remaining_methods,
            partial_success,
        } = answer
        else {
            return true;
        };
        self.offered = Some(remaining_methods);
        self.wants_more |= partial_success;
        false
    }

    /// The hash to sign with, for an RSA key. Without one, RSA would use SHA-1, which servers
    /// refuse.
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

    /// Offers each certificate of the key, and then the key itself.
    async fn key(&mut self, source: &KeySource, key: Arc<PrivateKey>) -> Attempt {
        let user = &self.endpoint.user;
        let public = key.public_key().clone();
        let signer = PrivateKeyWithHashAlg::new(key, self.hash(&public).await?);
        let mut paths = self.endpoint.certificates.clone();
        paths.extend(beside(source, "-cert.pub"));
        let certificates: Vec<_> = paths
            .iter()
            .filter_map(|path| load_openssh_certificate(path).ok())
            .filter(|certificate| certificate.public_key() == public.key_data())
            .collect();
        for certificate in certificates {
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
        self.tried_keys.push(source.clone());
        let answer = self
            .handle
            .authenticate_publickey_direct(user, signer)
            .await?;
        Ok(self.accepted(answer))
    }

    /// Offers the keys of ssh-agent. `named` are the key files that the target or its config names.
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
        if self.endpoint.identities_only {
            identities.retain(is_named);
        }
        // A server allows few attempts, so the likely keys go first.
        identities.sort_by_key(|identity| !is_named(identity));
        if !identities.is_empty() {
            self.notes.push(refused("each key in ssh-agent"));
        }
        for identity in identities {
            if !self.may(MethodKind::PublicKey) {
                break;
            }
            let user = &self.endpoint.user;
            let hash = self.hash(&key_of(&identity)).await?;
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
            if let Ok(answer) = answer
                && self.accepted(answer)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends the password once, by whichever method the server takes: each failure counts towards a
    /// lock-out.
    async fn password(&mut self) -> Attempt {
        let user = &self.endpoint.user;
        let Some(password) = &self.endpoint.password else {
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
        }
        if !self.may(MethodKind::KeyboardInteractive) {
            self.notes.push("the server takes no password".into());
            return Ok(false);
        }
        self.notes.push(refused("the password"));
        self.keyboard_interactive(password).await
    }

    /// Answers the server's first question for a password. Any other question ends the login.
    async fn keyboard_interactive(&mut self, password: &str) -> Attempt {
        let user = &self.endpoint.user;
        let mut round = self
            .handle
            .authenticate_keyboard_interactive_start(user, None)
            .await?;
        let mut is_sent = false;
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
                if is_sent || question.echo || !asks_for_password(prompt) {
                    self.unanswered = Some(prompt.to_owned());
                    return Ok(false);
                }
                is_sent = true;
                answers.push(password.to_owned());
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

/// Whether a prompt asks for the login's password, as "Password:" and "LDAP Password for ann:" do,
/// and not for a new or one-time password. SSSD says "First Factor:".
fn asks_for_password(prompt: &str) -> bool {
    let prompt = prompt.to_lowercase();
    let Some((before, _)) = prompt.split_once("password") else {
        return prompt.starts_with("first factor");
    };
    const OTHER_KINDS: [&str; 7] = [
        "new", "retype", "re-enter", "one-time", "time", "otp", "totp",
    ];
    // Leave out the login's name, which may be any word.
    let mut words = before
        .split_whitespace()
        .filter(|word| !word.contains('@') && !word.ends_with("'s"));
    !words.any(|word| OTHER_KINDS.contains(&word))
}

fn refused(what: impl std::fmt::Display) -> String {
    format!("{what} was not accepted")
}

/// The path of a key file with `suffix` added.
fn beside(source: &KeySource, suffix: &str) -> Option<PathBuf> {
    let KeySource::File(path) = source else {
        return None;
    };
    Some(PathBuf::from(format!("{}{suffix}", path.display())))
}

/// The public key of a key file. An OpenSSH key file shows it even when it is encrypted.
fn public_half(source: &KeySource) -> Option<PublicKey> {
    for suffix in [".pub", ""] {
        if let Ok(key) = load_public_key(beside(source, suffix)?) {
            return Some(key);
        }
    }
    let text = std::fs::read(beside(source, "")?).ok()?;
    let private = PrivateKey::from_openssh(text).ok()?;
    Some(private.public_key().clone())
}

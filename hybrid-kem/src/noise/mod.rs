//! The PQNoise handshake, run in place in one buffer and in steps of one costly operation.

mod pattern;
mod symmetric;

use self::pattern::{Token, tokens};
pub(crate) use self::symmetric::Keys;
use self::symmetric::Symmetric;
use crate::fleet::{CREDENTIAL_LEN, Credential, CredentialError, IssuerId};
use crate::keys::{KeyKind, Statics};
use crate::layout::odd_len;
pub(crate) use crate::layout::{Layout, message_len};
use crate::provider::{BackendError, KemBackend, KemSecret, Provider, links, narrow};
use crate::secret::Secret;
use crate::{Failure, Pattern, Shared, Suite, TAG_LEN};

/// The randomness of one key generation or encapsulation.
pub(crate) type Seed = Secret<64>;

/// A buffer or key that the types cannot vouch for is missing. No input leads here.
const BROKEN: Failure = Failure::Backend(BackendError::Unsupported);

pub(crate) struct Noise<'k, P: Provider> {
    suite: Suite,
    /// Whether this node writes the odd messages.
    opener: bool,
    symmetric: Symmetric,
    begun: Result<(), BackendError>,
    /// The next token: its message, its place in that message's list, and its offset in bytes.
    message: u8,
    token: u8,
    at: usize,
    ephemeral: Option<KemSecret<P>>,
    psk: Secret,
    statics: Option<Statics<'k, P>>,
    /// The key that should have signed the peer's credential, once the endpoint has named it.
    issuer: Option<Shared<'k, [u8]>>,
}

/// Where a step stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Before another costly operation: step again.
    More,
    /// At the peer's credential: vet it, call `set_issuer`, and step again.
    Credential,
    /// After writing this message.
    Wrote(u8),
    /// After reading the last message.
    Read,
}

impl<'k, P: Provider> Noise<'k, P> {
    /// A handshake that has yet to [`begin`](Self::begin). The two are apart so that the state can be
    /// built where it will stay, and is not moved once it has been hashed into.
    pub(crate) fn new(suite: Suite, opener: bool, keys: &KeyKind<'k, P>) -> Self {
        let suite = narrow::<P>(suite);
        let symmetric = Symmetric::new(suite.cipher());
        let (psk, statics) = match keys {
            KeyKind::Psk(psk) => (psk.clone(), None),
            KeyKind::Static { keys, .. } => (Secret::ZERO, Some(keys.clone())),
        };
        let (message, token, at, ephemeral, issuer) = (1, 0, 0, None, None);
        Self {
            suite,
            opener,
            symmetric,
            begun: Err(BackendError::Unsupported),
            message,
            token,
            at,
            ephemeral,
            psk,
            statics,
            issuer,
        }
    }

    /// Hashes the protocol name, the prologue and any pinned keys (Noise, section 5.3). If the back
    /// end fails, the first [`step`](Self::step) reports it, and so ends the handshake as any other
    /// fault does.
    pub(crate) fn begin(&mut self, hash: &mut P::Hash, prologue: &[u8]) {
        self.begun = self.initialize(hash, prologue);
    }

    fn initialize(&mut self, hash: &mut P::Hash, prologue: &[u8]) -> Result<(), BackendError> {
        let suite = self.suite();
        self.symmetric.initialize(hash, suite)?;
        self.symmetric.mix_hash(hash, prologue)?;
        if let (Pattern::Pinned, Some(keys)) = (suite.pattern(), &self.statics) {
            let (own, peer) = (keys.local.public_key(), &*keys.bytes);
            self.symmetric
                .mix_hash(hash, if self.opener { own } else { peer })?;
            self.symmetric
                .mix_hash(hash, if self.opener { peer } else { own })?;
        }
        Ok(())
    }

    pub(crate) fn set_statics(&mut self, statics: Statics<'k, P>) {
        self.statics = Some(statics);
    }

    #[inline(always)]
    fn suite(&self) -> Suite {
        narrow::<P>(self.suite)
    }

    fn writing(&self) -> bool {
        (self.message % 2 == 1) == self.opener
    }

    fn next_token(&self) -> Option<Token> {
        tokens(self.suite().pattern(), self.message)
            .get(usize::from(self.token))
            .copied()
    }

    /// Whether the next step wants a seed.
    pub(crate) fn needs_seed(&self) -> bool {
        self.writing()
            && matches!(
                self.next_token(),
                Some(Token::E | Token::Ekem | Token::Skem)
            )
    }

    pub(crate) fn is_finished(&self) -> bool {
        tokens(self.suite().pattern(), self.message).is_empty()
    }

    /// The result of a handshake that [is finished](Self::is_finished).
    pub(crate) fn keys(&self, hash: &mut P::Hash) -> Result<Keys, Failure> {
        if !self.is_finished() {
            return Err(BROKEN);
        }
        Ok(self.symmetric.split(hash, self.opener)?)
    }

    /// The peer's credential, after [`Step::Credential`].
    pub(crate) fn credential<'b>(
        &self,
        buffer: &'b [u8],
    ) -> Result<Credential<'b>, CredentialError> {
        let message = buffer
            .get(Layout::of(self.suite()).region(self.message))
            .unwrap_or_default();
        Credential::parse(identity(self.suite(), message).map_or(&[], |(_, credential)| credential))
    }

    /// The issuer that an initiator's gate names.
    pub(crate) fn required_issuer(&self) -> Option<IssuerId> {
        self.statics
            .as_ref()
            .filter(|_| self.opener)?
            .responder_issuer
    }

    pub(crate) fn set_issuer(&mut self, key: Shared<'k, [u8]>) {
        self.issuer = Some(key);
    }

    /// Runs tokens up to the end of a written message, or to the second KEM or signature operation.
    /// A message to be read must be whole in `buffer`. After an error the handshake is over.
    pub(crate) fn step(
        &mut self,
        provider: &mut P,
        buffer: &mut [u8],
        seed: Option<&Seed>,
    ) -> Result<Step, Failure> {
        self.begun?;
        let mut spent = false;
        loop {
            let Some(token) = self.next_token() else {
                let (wrote, message) = (self.writing(), self.message);
                (self.message, self.token, self.at) = (message.saturating_add(1), 0, 0);
                if wrote {
                    return Ok(Step::Wrote(message));
                } else if self.next_token().is_none() {
                    return Ok(Step::Read);
                }
                continue;
            };
            let costly = match token {
                Token::E => self.writing(),
                Token::Ekem | Token::Skem => true,
                Token::Verify => !self.writing(),
                _ => false,
            };
            if costly && token == Token::Verify && self.issuer.is_none() {
                return Ok(Step::Credential);
            }
            if costly && (spent || self.needs_seed() && seed.is_none()) {
                return Ok(Step::More);
            }
            spent |= costly;
            let (odd, even) = buffer
                .split_at_mut_checked(odd_len(self.suite()))
                .ok_or(BROKEN)?;
            let (this, last) = if self.message % 2 == 1 {
                (odd, even)
            } else {
                (even, odd)
            };
            match (self.writing(), seed) {
                (true, Some(seed)) if costly => {
                    self.write_kem(provider, token, this, last, seed)?
                }
                (true, _) => self.write(provider, token, this)?,
                (false, _) => self.read(provider, token, this, last)?,
            }
            self.token += 1;
        }
    }

    /// The next `len` bytes of the message.
    fn field<'m>(&mut self, message: &'m mut [u8], len: usize) -> Result<&'m mut [u8], Failure> {
        let field = message.get_mut(self.at..self.at + len).ok_or(BROKEN);
        self.at += len;
        field
    }

    fn statics(&self) -> Result<Statics<'k, P>, Failure> {
        self.statics
            .clone()
            .filter(|_| links::<P>(Pattern::Pinned))
            .ok_or(BROKEN)
    }

    /// The initiator's ephemeral public key in message 1.
    fn ephemeral_key<'m>(&self, first: &'m [u8]) -> Result<&'m [u8], Failure> {
        let kem = self.suite().kem();
        let at = if self.suite().pattern() == Pattern::Pinned {
            kem.ciphertext_len()
        } else {
            0
        };
        first.get(at..at + kem.public_key_len()).ok_or(BROKEN)
    }

    fn mix_ephemeral(&mut self, hash: &mut P::Hash, key: &[u8]) -> Result<(), BackendError> {
        self.symmetric.mix_hash(hash, key)?;
        // Noise, section 9.2: in a psk handshake `e` also randomises the key.
        if self.suite().pattern() == Pattern::Psk {
            self.symmetric.mix_key(hash, key)?;
        }
        Ok(())
    }

    fn write_kem(
        &mut self,
        provider: &mut P,
        token: Token,
        this: &mut [u8],
        last: &[u8],
        seed: &Seed,
    ) -> Result<(), Failure> {
        let kem = self.suite().kem();
        let mut shared = Secret::ZERO;
        if token == Token::E {
            let public = self.field(this, kem.public_key_len())?;
            let secret = provider.kem().generate(kem, seed, public)?;
            self.ephemeral = Some(secret);
            self.mix_ephemeral(provider.hash(), public)?;
        } else if token == Token::Ekem {
            let ciphertext = self.field(this, kem.ciphertext_len())?;
            let public = self.ephemeral_key(last)?;
            provider
                .kem()
                .encapsulate(kem, public, seed, ciphertext, &mut shared)?;
            self.symmetric.mix_hash(provider.hash(), ciphertext)?;
            self.symmetric.mix_key(provider.hash(), &*shared)?;
        } else {
            let statics = self.statics()?;
            let public = match self.suite().pattern() {
                Pattern::Fleet => {
                    let last = last.get(..message_len(self.suite(), self.message - 1));
                    last.and_then(|last| identity(self.suite(), last))
                        .ok_or(BROKEN)?
                        .0
                }
                _ => &statics.bytes,
            };
            let field = self.field(this, kem.ciphertext_len() + self.symmetric.overhead())?;
            let ciphertext = field.get_mut(..kem.ciphertext_len()).ok_or(BROKEN)?;
            provider
                .kem()
                .encapsulate(kem, public, seed, ciphertext, &mut shared)?;
            self.symmetric.encrypt(provider, field)?;
            self.symmetric.mix_key_and_hash(provider.hash(), &*shared)?;
        }
        Ok(())
    }

    fn write(&mut self, provider: &mut P, token: Token, this: &mut [u8]) -> Result<(), Failure> {
        match token {
            Token::S => self.send(provider, this, self.statics()?.local.public_key()),
            Token::Credential => self.send(provider, this, &self.statics()?.bytes),
            Token::Empty => self.send(provider, this, &[]),
            Token::Psk => {
                self.symmetric
                    .mix_key_and_hash(provider.hash(), &*self.psk)?;
                Ok(())
            }
            Token::Verify => Ok(()),
            Token::E | Token::Ekem | Token::Skem => Err(BROKEN),
        }
    }

    fn send(&mut self, provider: &mut P, this: &mut [u8], plain: &[u8]) -> Result<(), Failure> {
        let field = self.field(this, plain.len() + self.symmetric.overhead())?;
        crate::bytes::put(field, 0, plain);
        Ok(self.symmetric.encrypt(provider, field)?)
    }

    fn receive<'m>(
        &mut self,
        provider: &mut P,
        this: &'m mut [u8],
        len: usize,
    ) -> Result<&'m [u8], Failure> {
        let field = self.field(this, len + self.symmetric.overhead())?;
        self.symmetric.decrypt(provider, field)?;
        field.get(..len).ok_or(BROKEN)
    }

    fn read(
        &mut self,
        provider: &mut P,
        token: Token,
        this: &mut [u8],
        last: &[u8],
    ) -> Result<(), Failure> {
        let kem = self.suite().kem();
        let checked = |key| {
            kem.is_valid_public_key(key)
                .then_some(key)
                .ok_or(Failure::BadPublicKey)
        };
        let mut shared = Secret::ZERO;
        match token {
            Token::E => {
                let key = checked(self.field(this, kem.public_key_len())?)?;
                self.mix_ephemeral(provider.hash(), key)?;
            }
            Token::Ekem => {
                let ciphertext = self.field(this, kem.ciphertext_len())?;
                let secret = self.ephemeral.as_ref().ok_or(BROKEN)?;
                let public = self.ephemeral_key(last)?;
                let done = provider
                    .kem()
                    .decapsulate(secret, public, ciphertext, &mut shared);
                self.ephemeral = None;
                done?;
                self.symmetric.mix_hash(provider.hash(), ciphertext)?;
                self.symmetric.mix_key(provider.hash(), &*shared)?;
            }
            Token::Skem => {
                let key = self.statics()?.local;
                let ciphertext = self.receive(provider, this, kem.ciphertext_len())?;
                let (secret, public) = (&key.secret, key.public_key());
                provider
                    .kem()
                    .decapsulate(secret, public, ciphertext, &mut shared)?;
                self.symmetric.mix_key_and_hash(provider.hash(), &*shared)?;
            }
            Token::Psk => self
                .symmetric
                .mix_key_and_hash(provider.hash(), &*self.psk)?,
            Token::Empty => _ = self.receive(provider, this, 0)?,
            _ if !links::<P>(Pattern::Fleet) => return Err(BROKEN),
            Token::S => _ = checked(self.receive(provider, this, kem.public_key_len())?)?,
            Token::Credential => _ = self.receive(provider, this, CREDENTIAL_LEN)?,
            Token::Verify => {
                let message = this.get(..self.at).ok_or(BROKEN)?;
                let (key, credential) = identity(self.suite(), message).ok_or(BROKEN)?;
                let issuer = self.issuer.as_ref().ok_or(BROKEN)?;
                let credential = Credential::parse(credential).map_err(Failure::Credential)?;
                credential
                    .verify(provider, issuer, key)
                    .map_err(Failure::Credential)?;
            }
        }
        Ok(())
    }
}

/// The static key and the credential at the end of a decrypted fleet message 2 or 3.
fn identity(suite: Suite, message: &[u8]) -> Option<(&[u8], &[u8])> {
    let key_len = suite.kem().public_key_len();
    let start = message
        .len()
        .checked_sub(key_len + CREDENTIAL_LEN + 2 * TAG_LEN)?;
    let (key, rest) = message.get(start..)?.split_at_checked(key_len)?;
    Some((key, rest.get(TAG_LEN..TAG_LEN + CREDENTIAL_LEN)?))
}

//! Long-term keys: roots, static key pairs and the key sets made of them.

use core::fmt;

use hybrid_kem_crypto::{HmacKey, is_blank, sha256};
use subtle::ConstantTimeEq;

use crate::fleet::{Credential, CredentialError, IssuerId, Role};
use crate::mac::MacKey;
use crate::provider::sizes::Buffer;
use crate::provider::{BackendError, KemBackend, KemSecret, Provider, PublicKeyBuffer, links};
use crate::secret::Secret;
use crate::vault::Vault;
use crate::{ConfigError, Kem, NodeId, Pattern, Shared, Suite};

const GATE: &[u8] = b"pqlink1 gate";

/// The 32 random bytes at the root of a key set. Never a password.
///
/// Under the psk pattern the root authenticates. Under the others it only filters traffic: without
/// it nobody can make a node answer, hold a slot or do KEM work.
pub struct Root {
    key: HmacKey,
    private: bool,
}

impl Root {
    /// A root that only one pair of nodes knows.
    ///
    /// # Errors
    /// [`ConfigError::ZeroRoot`] if the bytes [are blank](is_blank).
    pub fn private(bytes: &[u8; 32]) -> Result<Self, ConfigError> {
        Ok(Self {
            private: true,
            ..Self::shared(bytes)?
        })
    }

    /// A root that a whole fleet may know.
    ///
    /// # Errors
    /// As for [`private`](Self::private).
    pub fn shared(bytes: &[u8; 32]) -> Result<Self, ConfigError> {
        if is_blank(bytes) {
            return Err(ConfigError::ZeroRoot);
        }
        Ok(Self {
            key: HmacKey::new(bytes),
            private: false,
        })
    }

    /// The all-zero root. Sessions stay secure, but anyone can spoil handshakes and occupy slots.
    pub fn danger_public() -> Self {
        Self {
            key: HmacKey::new(&[0; 32]),
            private: false,
        }
    }
}

/// A node's static KEM key pair, for the pinned and fleet patterns.
///
/// It is derived from a stored seed, or is a handle to a key that never leaves a secure element.
pub struct StaticKey<P: Provider> {
    kem: Kem,
    pub(crate) secret: KemSecret<P>,
    public: PublicKeyBuffer<P>,
}

impl<P: Provider> StaticKey<P> {
    /// Derives the pair from 64 random bytes, in one KEM operation.
    ///
    /// # Errors
    /// [`ConfigError::BlankSeed`] if the seed or its first half [is blank](is_blank). Also if the
    /// provider lacks `kem`, or fails.
    pub fn from_seed(provider: &mut P, kem: Kem, seed: &[u8; 64]) -> Result<Self, ConfigError> {
        Self::derive(provider, kem, seed, |backend, public| {
            backend.generate(kem, seed, public)
        })
    }

    /// Takes a seed with the public key that [`from_seed`](Self::from_seed) once made of it. On the
    /// small back end that costs no KEM operation, and so does not notice a pair that does not belong
    /// together; no handshake then succeeds.
    ///
    /// # Errors
    /// As for `from_seed`, or [`ConfigError::BadPublicKey`] for the wrong length.
    pub fn restore(
        provider: &mut P,
        kem: Kem,
        seed: &[u8; 64],
        public_key: &[u8],
    ) -> Result<Self, ConfigError> {
        if public_key.len() != kem.public_key_len() {
            return Err(ConfigError::BadPublicKey);
        }
        Self::derive(provider, kem, seed, |backend, public| {
            crate::bytes::put(public, 0, public_key);
            backend.restore(kem, seed, public)
        })
    }

    #[inline]
    fn derive(
        provider: &mut P,
        kem: Kem,
        seed: &[u8; 64],
        make: impl FnOnce(&mut P::Kem, &mut [u8]) -> Result<KemSecret<P>, BackendError>,
    ) -> Result<Self, ConfigError> {
        // The first half alone makes the key pair, and X-Wing does not read the second.
        if is_blank(&seed[..32]) || kem != Kem::XWing && is_blank(seed) {
            return Err(ConfigError::BlankSeed);
        }
        let mut public = PublicKeyBuffer::<P>::ZERO;
        let room = public.as_mut().get_mut(..kem.public_key_len());
        let room = room
            .filter(|_| provider.kem().supports(kem))
            .ok_or(ConfigError::Unsupported)?;
        let secret = make(provider.kem(), room).map_err(ConfigError::Backend)?;
        Ok(Self {
            kem,
            secret,
            public,
        })
    }

    /// Takes a key that the KEM back end already holds, such as one that a secure element made,
    /// with the public key that belongs to it.
    ///
    /// The pair is tested by one encapsulation and one decapsulation (FIPS 203, section 7.1).
    ///
    /// # Errors
    /// [`ConfigError::BadPublicKey`] if `public_key` is malformed, and
    /// [`ConfigError::KeyMismatch`] if it is not the handle's. Also if the provider lacks `kem`, or
    /// fails.
    pub fn from_handle(
        provider: &mut P,
        kem: Kem,
        handle: <P::Kem as KemBackend>::Secret,
        public_key: &[u8],
    ) -> Result<Self, ConfigError> {
        let backend = provider.kem();
        if !backend.supports(kem) || kem.public_key_len() > PublicKeyBuffer::<P>::LEN {
            return Err(ConfigError::Unsupported);
        } else if !kem.is_valid_public_key(public_key) {
            return Err(ConfigError::BadPublicKey);
        }
        // The test borrows the key's buffer for its ciphertext. The shared secret is thrown away,
        // so it needs no randomness.
        let mut buffer = PublicKeyBuffer::<P>::ZERO;
        let ciphertext = buffer.as_mut().get_mut(..kem.ciphertext_len());
        let ciphertext = ciphertext.ok_or(ConfigError::Unsupported)?;
        let (mut sent, mut received) = (Secret::ZERO, Secret::ZERO);
        backend
            .encapsulate(kem, public_key, &[1; 64], ciphertext, &mut sent)
            .map_err(ConfigError::Backend)?;
        match backend.decapsulate(&handle, public_key, ciphertext, &mut received) {
            Ok(()) if sent.ct_eq(&*received).into() => {}
            Ok(()) | Err(BackendError::Rejected) => return Err(ConfigError::KeyMismatch),
            Err(error) => return Err(ConfigError::Backend(error)),
        }
        crate::bytes::put(buffer.as_mut(), 0, public_key);
        Ok(Self {
            kem,
            secret: handle,
            public: buffer,
        })
    }

    /// The KEM that the key is for.
    pub fn kem(&self) -> Kem {
        self.kem
    }

    /// The public key, for the peer to pin or an issuer to sign.
    pub fn public_key(&self) -> &[u8] {
        self.public
            .as_ref()
            .get(..self.kem.public_key_len())
            .unwrap_or_default()
    }
}

/// A suite, a root and the static keys that the suite needs.
///
/// A peer may have several, so that old and new keys overlap. An attacker who drops packets
/// chooses among those that both nodes accept: retire the old ones.
pub struct KeySet<'k, P: Provider> {
    pub(crate) suite: Suite,
    pub(crate) private: bool,
    pub(crate) id: KeySetId,
    /// A session has come up under this set, so its credential need not be verified again.
    pub(crate) proven: bool,
    /// A one-way fingerprint of the root, by which two key sets are compared.
    root_id: [u8; 8],
    /// The gate when this node is the responder.
    pub(crate) gate: MacKey<P>,
    /// Always there. The vault also wipes the part of a variant that is not in use.
    kind: Vault<KeyKind<'k, P>>,
}

/// Tells key sets apart in sessions and snapshots. A renewed credential keeps it.
pub(crate) type KeySetId = [u8; 8];

pub(crate) enum KeyKind<'k, P: Provider> {
    Psk(Secret),
    Static {
        dial_gate: MacKey<P>,
        keys: Statics<'k, P>,
    },
}

pub(crate) struct Statics<'k, P: Provider> {
    pub(crate) local: Shared<'k, StaticKey<P>>,
    /// Pinned: the peer's public key. Fleet: this node's credential.
    pub(crate) bytes: Shared<'k, [u8]>,
    /// Fleet: the issuer that a responder's credential must name.
    pub(crate) responder_issuer: Option<IssuerId>,
}

impl<'k, P: Provider> KeySet<'k, P> {
    /// A key set for a psk suite.
    ///
    /// # Errors
    /// If the suite is of another pattern or the root is not private.
    pub fn psk(suite: Suite, root: &Root) -> Result<Self, ConfigError> {
        if suite.pattern() != Pattern::Psk {
            return Err(ConfigError::WrongPattern);
        }
        if !root.private {
            return Err(ConfigError::RootNotPrivate);
        }
        let psk = root.key.mac(&[b"pqlink1 psk"]);
        let gate = root.key.mac(&[GATE]);
        let id = id_of(suite, &gate, &psk, &[]);
        Ok(Self::new(suite, root, id, &gate, KeyKind::Psk(psk)))
    }

    /// A key set for a pinned suite: this node's key pair and the peer's public key.
    ///
    /// # Errors
    /// If the suite or a key does not fit, or `peer_key` is blank or fails the FIPS 203 check.
    pub fn pinned(
        suite: Suite,
        root: &Root,
        local: impl Into<Shared<'k, StaticKey<P>>>,
        peer_key: impl Into<Shared<'k, [u8]>>,
    ) -> Result<Self, ConfigError> {
        let keys = Statics {
            local: local.into(),
            bytes: peer_key.into(),
            responder_issuer: None,
        };
        keys.check(suite, Pattern::Pinned)?;
        // A key of zeros passes the FIPS 203 check, and anyone can decapsulate for it.
        if !suite.kem().is_valid_public_key(&keys.bytes) || is_blank(&keys.bytes) {
            return Err(ConfigError::BadPublicKey);
        }
        let gate = root.key.mac(&[GATE, &keys.bytes, keys.local.public_key()]);
        let dial_gate = root.key.mac(&[GATE, keys.local.public_key(), &keys.bytes]);
        Ok(Self::with_statics(suite, root, &gate, &dial_gate, keys))
    }

    /// A key set for a fleet suite: this node's key pair and its credential.
    ///
    /// When this node dials, the responder's credential must come from `responder_issuer`; `None`
    /// stands for the issuer of this node's own.
    ///
    /// The credential is checked when the set is configured: it has to name the node's id and permit
    /// its role. Its signature covers the key, and is verified once the node has both the set and
    /// the issuer, by `configure` or `trust_issuer`, whichever comes second. A sleeper saves that
    /// signature operation with [`Retained::vouch_for`](crate::Retained::vouch_for). A node that does
    /// not trust its own issuer cannot make this check; [`Credential::verify`] can.
    ///
    /// # Errors
    /// If the suite, the key or the credential does not fit.
    pub fn fleet(
        suite: Suite,
        root: &Root,
        local: impl Into<Shared<'k, StaticKey<P>>>,
        credential: impl Into<Shared<'k, [u8]>>,
        responder_issuer: Option<IssuerId>,
    ) -> Result<Self, ConfigError> {
        let bytes = credential.into();
        let own = Credential::parse(&bytes).map_err(ConfigError::Credential)?;
        let (kem, issuer) = (own.claims().kem(), own.issuer());
        let responder = responder_issuer.unwrap_or(issuer);
        let keys = Statics {
            local: local.into(),
            bytes,
            responder_issuer: Some(responder),
        };
        keys.check(suite, Pattern::Fleet)?;
        if kem != suite.kem() {
            return Err(ConfigError::WrongKem);
        }
        let gate = root.key.mac(&[GATE, &issuer.to_bytes()]);
        let other = (responder != issuer).then(|| root.key.mac(&[GATE, &responder.to_bytes()]));
        let dial_gate = other.as_ref().unwrap_or(&gate);
        Ok(Self::with_statics(suite, root, &gate, dial_gate, keys))
    }

    /// Says that the credential has already been [verified](Credential::verify) for this key, as before
    /// it was stored. If it has not, a fault in it shows only as a link that never comes up.
    #[must_use]
    pub fn verified_earlier(mut self) -> Self {
        self.proven = true;
        self
    }

    /// The suite.
    pub fn suite(&self) -> Suite {
        self.suite
    }

    fn with_statics(
        suite: Suite,
        root: &Root,
        gate: &Secret,
        dial_gate: &Secret,
        keys: Statics<'k, P>,
    ) -> Self {
        let id = id_of(suite, gate, dial_gate, keys.local.public_key());
        let dial_gate = MacKey::new(dial_gate);
        Self::new(suite, root, id, gate, KeyKind::Static { dial_gate, keys })
    }

    fn new(suite: Suite, root: &Root, id: KeySetId, gate: &Secret, kind: KeyKind<'k, P>) -> Self {
        Self {
            suite,
            private: root.private,
            proven: false,
            id,
            root_id: root.key.mac(&[b"pqlink1 root id"]).as_chunks().0[0],
            gate: MacKey::new(gate),
            kind: Vault::new(kind),
        }
    }

    /// This node's credential and the public key that it is for, in a fleet key set.
    fn identity(&self) -> Option<(Credential<'_>, &[u8])> {
        match self.kind()? {
            KeyKind::Static { keys, .. }
                if links::<P>(Pattern::Fleet) && self.suite.pattern() == Pattern::Fleet =>
            {
                Some((
                    Credential::parse(&keys.bytes).ok()?,
                    keys.local.public_key(),
                ))
            }
            _ => None,
        }
    }

    /// Checks that any credential is for this id, and lets the node dial or accept as it is to.
    pub(crate) fn check_claims(
        &self,
        id: NodeId,
        dials: bool,
        accepts: bool,
    ) -> Result<(), ConfigError> {
        let Some((credential, _)) = self.identity() else {
            return Ok(());
        };
        let claims = credential.claims();
        let permits = |role| claims.role().permits(role);
        if claims.id() != id {
            Err(ConfigError::Credential(CredentialError::WrongId))
        } else if dials && permits(Role::INITIATOR) || accepts && permits(Role::RESPONDER) {
            Ok(())
        } else {
            Err(ConfigError::Credential(CredentialError::WrongRole))
        }
    }

    /// Verifies the credential if it is from this issuer.
    pub(crate) fn check_signature(
        &self,
        provider: &mut P,
        issuer: IssuerId,
        issuer_key: &[u8],
    ) -> Result<(), ConfigError> {
        match self.identity() {
            Some((credential, key)) if !self.proven && credential.issuer() == issuer => credential
                .verify(provider, issuer_key, key)
                .map_err(ConfigError::Credential),
            _ => Ok(()),
        }
    }

    /// The gate when this node is the initiator.
    pub(crate) fn dial_gate(&self) -> &MacKey<P> {
        match self.kind() {
            Some(KeyKind::Static { dial_gate, .. }) => dial_gate,
            _ => &self.gate,
        }
    }

    pub(crate) fn kind(&self) -> Option<&KeyKind<'k, P>> {
        self.kind.get()
    }

    /// The fingerprint of the root if it is private. It is the same under every suite.
    pub(crate) fn private_root(&self) -> Option<[u8; 8]> {
        self.private.then_some(self.root_id)
    }

    /// Whether a responder could not tell the two apart, because their suites and gates are equal.
    pub(crate) fn collides(&self, other: &Self) -> bool {
        let same_inputs = || match (self.kind(), other.kind()) {
            (Some(KeyKind::Static { keys: a, .. }), Some(KeyKind::Static { keys: b, .. }))
                if links::<P>(Pattern::Pinned) =>
            {
                a.same_gate_inputs(b, self.suite.pattern())
            }
            _ => true,
        };
        self.suite == other.suite && self.root_id == other.root_id && same_inputs()
    }
}

fn id_of(suite: Suite, gate: &Secret, second: &Secret, public: &[u8]) -> KeySetId {
    let suite = [suite.to_byte()];
    sha256(&[b"pqlink1 key set", &suite, &**gate, &**second, public])
        .as_chunks()
        .0[0]
}

impl<P: Provider> Statics<'_, P> {
    fn check(&self, suite: Suite, pattern: Pattern) -> Result<(), ConfigError> {
        if suite.pattern() != pattern {
            Err(ConfigError::WrongPattern)
        } else if self.local.kem != suite.kem() {
            Err(ConfigError::WrongKem)
        } else {
            Ok(())
        }
    }

    /// Whether both would make the same responder's gate from one root.
    fn same_gate_inputs(&self, other: &Self, pattern: Pattern) -> bool {
        let issuer = |keys: &Self| Credential::parse(&keys.bytes).ok().map(|it| it.issuer());
        match pattern {
            Pattern::Fleet => issuer(self) == issuer(other),
            _ => *self.bytes == *other.bytes && self.local.public_key() == other.local.public_key(),
        }
    }
}

impl<P: Provider> Clone for Statics<'_, P> {
    fn clone(&self) -> Self {
        Self {
            local: self.local.clone(),
            bytes: self.bytes.clone(),
            ..*self
        }
    }
}

impl<P: Provider> Clone for KeySet<'_, P> {
    fn clone(&self) -> Self {
        let kind = match self.kind() {
            Some(KeyKind::Psk(psk)) => Vault::new(KeyKind::Psk(psk.clone())),
            Some(KeyKind::Static { dial_gate, keys }) => Vault::new(KeyKind::Static {
                dial_gate: dial_gate.clone(),
                keys: keys.clone(),
            }),
            None => Vault::empty(),
        };
        Self {
            gate: self.gate.clone(),
            kind,
            ..*self
        }
    }
}

impl fmt::Debug for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Root")
            .field("private", &self.private)
            .finish_non_exhaustive()
    }
}

impl<P: Provider> fmt::Debug for StaticKey<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticKey")
            .field("kem", &self.kem)
            .finish_non_exhaustive()
    }
}

impl<P: Provider> fmt::Debug for KeySet<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeySet")
            .field("suite", &self.suite)
            .finish_non_exhaustive()
    }
}

//! Long-term keys: roots, static key pairs and the key sets made of them.

use core::fmt;

use subtle::ConstantTimeEq;

use crate::fleet::{Credential, IssuerId};
use crate::mac::{MacKey, hash};
use crate::provider::sizes::Buffer;
use crate::provider::{KemBackend, KemSecret, Provider, PublicKeyBuffer};
use crate::secret::Secret;
use crate::vault::Vault;
use crate::{ConfigError, Kem, Pattern, Shared, Suite};

const GATE: &[u8] = b"pqlink1 gate";

/// The 32 random bytes at the root of a key set. Never a password.
///
/// Under the psk pattern the root authenticates. Under the others it only filters traffic: without
/// it nobody can make a node answer, hold a slot or do KEM work.
pub struct Root {
    key: MacKey,
    private: bool,
}

impl Root {
    /// A root that only one pair of nodes knows.
    ///
    /// # Errors
    /// [`ConfigError::ZeroRoot`] for all zeros, which is what unprovisioned memory looks like.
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
        if bytes.ct_eq(&[0; 32]).into() {
            return Err(ConfigError::ZeroRoot);
        }
        Ok(Self {
            key: MacKey::new(bytes),
            private: false,
        })
    }

    /// The all-zero root. Sessions stay secure, but anyone can spoil handshakes and occupy slots.
    pub fn danger_public() -> Self {
        Self {
            key: MacKey::new(&[0; 32]),
            private: false,
        }
    }
}

/// A node's static KEM key pair, for the pinned and fleet patterns. Store its seed.
pub struct StaticKey<P: Provider> {
    kem: Kem,
    pub(crate) secret: KemSecret<P>,
    public: PublicKeyBuffer<P>,
}

impl<P: Provider> StaticKey<P> {
    /// Derives the pair from 64 random bytes, in one KEM operation.
    ///
    /// # Errors
    /// If the provider lacks `kem`, or fails.
    pub fn from_seed(provider: &mut P, kem: Kem, seed: &[u8; 64]) -> Result<Self, ConfigError> {
        let mut public = PublicKeyBuffer::<P>::ZERO;
        let room = public.as_mut().get_mut(..kem.public_key_len());
        let room = room
            .filter(|_| provider.kem().supports(kem))
            .ok_or(ConfigError::Unsupported)?;
        let secret = provider
            .kem()
            .generate(kem, seed, room)
            .map_err(ConfigError::Backend)?;
        Ok(Self {
            kem,
            secret,
            public,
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
    /// The gate when this node is the responder.
    pub(crate) gate: MacKey,
    /// Always there. The vault also wipes the part of a variant that is not in use.
    kind: Vault<KeyKind<'k, P>>,
}

/// Tells key sets apart in sessions and snapshots. A renewed credential keeps it.
pub(crate) type KeySetId = [u8; 8];

pub(crate) enum KeyKind<'k, P: Provider> {
    Psk(Secret),
    Static {
        dial_gate: MacKey,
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
    /// If the suite or a key does not fit, or `peer_key` fails the FIPS 203 check.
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
        if !suite.kem().is_valid_public_key(&keys.bytes) {
            return Err(ConfigError::BadPublicKey);
        }
        let gate = root.key.mac(&[GATE, &keys.bytes, keys.local.public_key()]);
        let dial_gate = root.key.mac(&[GATE, keys.local.public_key(), &keys.bytes]);
        Ok(Self::with_statics(suite, root, &gate, &dial_gate, keys))
    }

    /// A key set for a fleet suite: this node's key pair and its credential.
    ///
    /// When this node dials, the responder's credential must come from `responder_issuer`; `None`
    /// stands for the issuer of this node's own. The signature on `credential` is not checked
    /// here: call [`Credential::verify`] before storing a new one.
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
        let dial_gate = root.key.mac(&[GATE, &responder.to_bytes()]);
        Ok(Self::with_statics(suite, root, &gate, &dial_gate, keys))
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
            id,
            gate: MacKey::new(gate),
            kind: Vault::new(kind),
        }
    }

    /// The gate when this node is the initiator.
    pub(crate) fn dial_gate(&self) -> &MacKey {
        match self.kind() {
            Some(KeyKind::Static { dial_gate, .. }) => dial_gate,
            _ => &self.gate,
        }
    }

    pub(crate) fn kind(&self) -> Option<&KeyKind<'k, P>> {
        self.kind.get()
    }

    /// Whether a responder could not tell the two apart.
    pub(crate) fn collides(&self, other: &Self) -> bool {
        self.suite == other.suite && self.gate.tag(&[]).ct_eq(&other.gate.tag(&[])).into()
    }
}

fn id_of(suite: Suite, gate: &Secret, second: &Secret, public: &[u8]) -> KeySetId {
    let suite = [suite.to_byte()];
    hash(&[b"pqlink1 key set", &suite, &**gate, &**second, public])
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

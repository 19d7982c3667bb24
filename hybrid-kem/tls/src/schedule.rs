//! The key schedule (RFC 8446, section 7.1), with SHA-256.

use subtle::ConstantTimeEq;

use crate::provider::{HmacKey, RunningHash, Secret};
use crate::wire::Protocol;

/// A transcript hash.
pub(crate) type Digest = [u8; 32];

/// `HKDF-Expand-Label` for at most one block: the first `len` bytes of the result count.
#[inline(never)]
pub(crate) fn expand_label(
    protocol: Protocol,
    secret: &[u8; 32],
    label: &[u8],
    context: &[u8],
    len: u8,
) -> Secret {
    let prefix = protocol.label_prefix();
    let lengths = [0, len, (prefix.len() + label.len()) as u8];
    // RFC 5869, section 2.3: T(1) = HMAC(PRK, info | 0x01).
    let info: [&[u8]; 6] = [
        &lengths,
        prefix,
        label,
        &[context.len() as u8],
        context,
        &[1],
    ];
    HmacKey::new(secret).mac(&info)
}

/// Runs a step of the handshake, and then overwrites the stack on which it moved secrets about.
/// That is less than the KEM has used anyway.
#[inline(always)]
pub(crate) fn wiping_stack<T>(step: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn in_own_frame<T>(step: impl FnOnce() -> T) -> T {
        step()
    }

    let outcome = in_own_frame(step);
    zeroize::zeroize_stack::<2560>();
    // As a tail call, the wipe would start higher up than the step did.
    zeroize::optimization_barrier(&outcome);
    outcome
}

/// A `*_traffic_secret`, from which one direction's record keys come.
pub(crate) struct TrafficSecret(pub(crate) Secret);

impl TrafficSecret {
    /// Section 7.2.
    pub(crate) fn next(&self, protocol: Protocol) -> Self {
        Self(expand_label(protocol, &self.0, b"traffic upd", &[], 32))
    }
}

pub(crate) struct TrafficSecrets {
    pub(crate) client: TrafficSecret,
    pub(crate) server: TrafficSecret,
}

/// The column of the schedule's diagram. Each stage overwrites the one before.
pub(crate) struct Schedule {
    protocol: Protocol,
    /// The early secret, and then the master secret.
    stage: Secret,
    client_finished: Secret,
    server_finished: Secret,
}

impl Schedule {
    /// Holds nothing.
    pub(crate) const fn empty(protocol: Protocol) -> Self {
        Self {
            protocol,
            stage: Secret::ZERO,
            client_finished: Secret::ZERO,
            server_finished: Secret::ZERO,
        }
    }

    /// The early secret. With no PSK, zeros stand in for it.
    pub(crate) fn start(&mut self, psk: Option<&[u8]>) {
        self.stage = HmacKey::new(&[0; 32]).mac(&[psk.unwrap_or(&[0; 32])]);
    }

    /// The binder of an external PSK (section 4.2.11.2).
    pub(crate) fn binder(&self, truncated_hello: &Digest) -> [u8; 32] {
        let key = self.derive(b"ext binder", &RunningHash::new().digest());
        *HmacKey::new(&self.finished_key(&key)).mac(&[truncated_hello])
    }

    /// Mixes in the key exchange. `transcript` ends with the ServerHello.
    pub(crate) fn handshake(&mut self, shared: &[&[u8]], transcript: &Digest) -> TrafficSecrets {
        self.extract(shared);
        let secrets = self.traffic(b"c hs traffic", b"s hs traffic", transcript);
        self.client_finished = self.finished_key(&secrets.client.0);
        self.server_finished = self.finished_key(&secrets.server.0);
        self.extract(&[&[0; 32]]);
        secrets
    }

    /// Checks the server's `verify_data` in constant time (section 4.4.4).
    pub(crate) fn verifies_server(&self, transcript: &Digest, verify_data: &[u8; 32]) -> bool {
        let expected = HmacKey::new(&self.server_finished).mac(&[transcript]);
        expected.ct_eq(verify_data).into()
    }

    pub(crate) fn client_verify_data(&self, transcript: &Digest) -> [u8; 32] {
        *HmacKey::new(&self.client_finished).mac(&[transcript])
    }

    /// The first application secrets. `transcript` ends with the server's Finished.
    pub(crate) fn application(&self, transcript: &Digest) -> TrafficSecrets {
        self.traffic(b"c ap traffic", b"s ap traffic", transcript)
    }

    fn extract(&mut self, input: &[&[u8]]) {
        let salt = self.derive(b"derived", &RunningHash::new().digest());
        self.stage = HmacKey::new(&salt).mac(input);
    }

    fn traffic(&self, client: &[u8], server: &[u8], transcript: &Digest) -> TrafficSecrets {
        TrafficSecrets {
            client: TrafficSecret(self.derive(client, transcript)),
            server: TrafficSecret(self.derive(server, transcript)),
        }
    }

    /// `Derive-Secret`.
    fn derive(&self, label: &[u8], transcript: &Digest) -> Secret {
        expand_label(self.protocol, &self.stage, label, transcript, 32)
    }

    fn finished_key(&self, base: &[u8; 32]) -> Secret {
        expand_label(self.protocol, base, b"finished", &[], 32)
    }
}

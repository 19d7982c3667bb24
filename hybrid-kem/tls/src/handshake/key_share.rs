//! The key exchange: ML-KEM alone (draft-ietf-tls-mlkem), or with X25519 (RFC 10024).
//!
//! In both shares, and in the shared secret, the ML-KEM part comes first.

use subtle::ConstantTimeEq;

use crate::error::require;
use crate::provider::{Curve, Group, KemBackend, Provider, Secret};
use crate::schedule::expand_label;
use crate::wire::{Protocol, copy};
use crate::{Error, Misbehaviour};

const ILLEGAL: Error = Error::Misbehaved(Misbehaviour::IllegalParameter);

/// The private half of the client's share. Dropping it wipes all that could recompute the secret.
pub(super) struct KeyShare<P: Provider> {
    /// Drawn once. Each group derives keys of its own from it, so a retry needs no generator.
    seed: Secret,
    kem_key: Option<<P::Kem as KemBackend>::Secret>,
    shared: [Secret; 2],
}

impl<P: Provider> KeyShare<P> {
    pub(super) const fn empty() -> Self {
        Self {
            seed: Secret::ZERO,
            kem_key: None,
            shared: [Secret::ZERO; 2],
        }
    }

    pub(super) fn take_seed(&mut self, from: &mut [u8; 32]) {
        copy(&mut *self.seed, from);
        zeroize::Zeroize::zeroize(from);
    }

    /// Writes the ML-KEM part of `share`. This is a costly operation.
    #[inline(never)]
    pub(super) fn generate_kem(
        &mut self,
        provider: &mut P,
        group: Group,
        share: &mut [u8],
    ) -> Result<(), Error> {
        let public = share.get_mut(..group.kem().public_key_len());
        let public = public.ok_or(Error::HandshakeBuffer)?;
        let mut seed = Secret::<64>::ZERO;
        copy(&mut seed[..32], &*self.derive(b"d", group));
        copy(&mut seed[32..], &*self.derive(b"z", group));
        // A back end may have a single slot, which the key of a refused share must leave first.
        self.kem_key = None;
        self.kem_key = Some(provider.kem().generate(group.kem(), &seed, public)?);
        Ok(())
    }

    /// Writes the X25519 part of `share`. This is a costly operation.
    #[inline(never)]
    pub(super) fn generate_curve(
        &self,
        provider: &mut P,
        group: Group,
        share: &mut [u8],
    ) -> Result<(), Error> {
        let public = share.get_mut(group.kem().public_key_len()..);
        let public = public.and_then(<[u8]>::first_chunk_mut);
        let public = public.ok_or(Error::HandshakeBuffer)?;
        Ok(provider
            .curve()
            .public_key(&self.derive(b"x", group), public)?)
    }

    /// Decapsulates, and returns the server's X25519 key if the group has one. This is a costly
    /// operation.
    #[inline(never)]
    pub(super) fn decapsulate(
        &mut self,
        provider: &mut P,
        group: Group,
        ours: &[u8],
        theirs: &[u8],
    ) -> Result<Option<[u8; 32]>, Error> {
        let kem = group.kem();
        let (ciphertext, point) = theirs
            .split_at_checked(kem.ciphertext_len())
            .ok_or(ILLEGAL)?;
        require(point.len() == group.curve_len(), ILLEGAL)?;
        let public = ours.get(..kem.public_key_len()).ok_or(ILLEGAL)?;
        let key = self.kem_key.as_ref().ok_or(ILLEGAL)?;
        (provider.kem()).decapsulate(key, public, ciphertext, &mut self.shared[0])?;
        Ok(point.first_chunk().copied())
    }

    /// X25519 with the server's key. This is a costly operation.
    #[inline(never)]
    pub(super) fn agree(
        &mut self,
        provider: &mut P,
        group: Group,
        point: &[u8; 32],
    ) -> Result<(), Error> {
        let scalar = self.derive(b"x", group);
        provider
            .curve()
            .agree(&scalar, point, &mut self.shared[1])?;
        // RFC 8446, section 7.4.2: a point of small order gives zeros.
        require(!bool::from(self.shared[1].ct_eq(&[0; 32])), ILLEGAL)
    }

    /// The shared secret, in its two parts.
    pub(super) fn shared(&self, group: Group) -> [&[u8]; 2] {
        let curve = self.shared[1].get(..group.curve_len());
        [&*self.shared[0], curve.unwrap_or_default()]
    }

    fn derive(&self, label: &[u8], group: Group) -> Secret {
        let group = group.code().to_be_bytes();
        expand_label(Protocol::Tls, &self.seed, label, &group, 32)
    }
}

//! Signing credentials and revocation lists.

use core::fmt;

use ml_dsa::{ExpandedSigningKey, MlDsa44};
use rand_core::TryCryptoRng;
use zeroize::Zeroizing;

use super::{
    CREDENTIAL_LEN, Claims, ISSUER_KEY_LEN, IssuerId, RevocationList, SIGNATURE_LEN, credential,
    revocation,
};
use crate::error::reasons;
use crate::{NodeId, bytes, is_blank};

reasons! {
    /// Why nothing was signed.
    IssueError {
        BadPublicKey = "the public key is malformed or blank, or is for another KEM",
        BlankSeed = "the issuer's seed is all zeros, or has a run of 0xFF bytes as erased flash has",
        NotAscending = "the serials and ids must be ascending, without repeats",
        BufferTooSmall = "the buffer is too small for the list",
        Random = "the random generator failed",
    }
}

/// An issuer's ML-DSA-44 key pair. It belongs on a host, and is stored as its seed.
pub struct IssuerKey {
    secret: ExpandedSigningKey<MlDsa44>,
    public: [u8; ISSUER_KEY_LEN],
    blank: bool,
}

impl IssuerKey {
    /// Derives the pair from 32 random bytes (FIPS 204, algorithm 6). A key from a
    /// [blank](is_blank) seed signs nothing.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let secret = ExpandedSigningKey::from_seed(seed.into());
        Self {
            public: secret.verifying_key().encode().into(),
            secret,
            blank: is_blank(seed),
        }
    }

    /// The key that nodes trust.
    pub const fn public_key(&self) -> &[u8; ISSUER_KEY_LEN] {
        &self.public
    }

    /// The id that its credentials and lists carry.
    pub fn id(&self) -> IssuerId {
        IssuerId::of(&self.public)
    }

    /// Signs `claims` for a node's static key.
    ///
    /// # Errors
    /// If the key fails the FIPS 203 check for the claimed KEM, or the generator fails.
    pub fn issue(
        &self,
        claims: &Claims,
        static_key: &[u8],
        rng: &mut impl TryCryptoRng,
    ) -> Result<[u8; CREDENTIAL_LEN], IssueError> {
        if !claims.kem().is_valid_public_key(static_key) || is_blank(static_key) {
            return Err(IssueError::BadPublicKey);
        }
        let header = claims.encode(self.id());
        let signature = self.sign(credential::CONTEXT, [&header, static_key], rng)?;
        Ok(bytes::join![header, signature])
    }

    /// Writes a signed list of [`RevocationList::encoded_len`] bytes, and returns that length.
    ///
    /// # Errors
    /// If the entries are not ascending, `out` is too small, or the generator fails.
    pub fn revoke(
        &self,
        version: u64,
        min_generation: u32,
        serials: &[u32],
        ids: &[NodeId],
        out: &mut [u8],
        rng: &mut impl TryCryptoRng,
    ) -> Result<usize, IssueError> {
        if !serials.is_sorted_by(|a, b| a < b) || !ids.is_sorted_by(|a, b| a < b) {
            return Err(IssueError::NotAscending);
        }
        let count = |len| u32::try_from(len).map_err(|_| IssueError::BufferTooSmall);
        let len = RevocationList::encoded_len(serials.len(), ids.len());
        let (signed, signature) = (out.get_mut(..len))
            .and_then(|out| out.split_last_chunk_mut())
            .ok_or(IssueError::BufferTooSmall)?;
        let mut at = bytes::write(
            signed,
            &[
                &[revocation::FORMAT],
                &self.id().to_bytes(),
                &version.to_be_bytes(),
                &min_generation.to_be_bytes(),
                &count(serials.len())?.to_be_bytes(),
                &count(ids.len())?.to_be_bytes(),
            ],
        );
        for serial in serials {
            at += bytes::write(&mut signed[at..], &[&serial.to_be_bytes()]);
        }
        for id in ids {
            at += bytes::write(&mut signed[at..], &[&id.to_bytes()]);
        }
        *signature = self.sign(revocation::CONTEXT, [signed, &[]], rng)?;
        Ok(len)
    }

    /// Hedged `ML-DSA.Sign` (FIPS 204, algorithm 2), over a message in two parts.
    fn sign(
        &self,
        context: &[u8],
        [first, second]: [&[u8]; 2],
        rng: &mut impl TryCryptoRng,
    ) -> Result<[u8; SIGNATURE_LEN], IssueError> {
        if self.blank {
            return Err(IssueError::BlankSeed);
        }
        let mut rnd = Zeroizing::new([0; 32]);
        rng.try_fill_bytes(&mut *rnd)
            .map_err(|_| IssueError::Random)?;
        let message = [&[0, context.len() as u8], context, first, second];
        Ok(self
            .secret
            .sign_internal(&message, (&*rnd).into())
            .encode()
            .into())
    }
}

impl fmt::Debug for IssuerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IssuerKey")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}

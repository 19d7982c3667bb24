//! Signing manifests, on the vendor's host.

use alloc::vec::Vec;
use core::fmt;

use hybrid_kem::ConfigError;
use hybrid_kem::provider::{Dsa, Secret};
use hybrid_kem_crypto::sha256;
use ml_dsa::{ExpandedSigningKey, MlDsa44, MlDsa65, MlDsa87, MlDsaParams};
use rand_core::TryCryptoRng;

use super::cbor::{Major, head};
use super::{ALG, ALGORITHMS, COSE_SIGN1, Change, KID, KeyId, LABEL, Manifest, to_be_signed};
use crate::Error;

/// The vendor's key pair, kept as its seed. It belongs on no gateway and no device.
pub struct UpdateKey {
    seed: Secret,
    public: Vec<u8>,
    algorithm: Dsa,
    sign: Sign,
}

/// From a seed, a message in parts and fresh randomness to a signature.
type Sign = fn(&[u8; 32], &[&[u8]], &[u8; 32]) -> Vec<u8>;

impl UpdateKey {
    /// Derives the pair from 32 random bytes (FIPS 204, algorithm 6).
    ///
    /// # Errors
    /// If the seed [is blank](hybrid_kem::is_blank).
    pub fn from_seed(algorithm: Dsa, seed: &[u8; 32]) -> Result<Self, Error> {
        match algorithm {
            _ if hybrid_kem::is_blank(seed) => Err(ConfigError::BlankSeed.into()),
            Dsa::MlDsa44 => Ok(Self::derive::<MlDsa44>(algorithm, seed)),
            Dsa::MlDsa65 => Ok(Self::derive::<MlDsa65>(algorithm, seed)),
            Dsa::MlDsa87 => Ok(Self::derive::<MlDsa87>(algorithm, seed)),
            _ => Err(ConfigError::Unsupported.into()),
        }
    }

    /// Not inlined, so that no frame holds the expanded keys of several sets.
    #[inline(never)]
    fn derive<P: MlDsaParams>(algorithm: Dsa, seed: &[u8; 32]) -> Self {
        let key = ExpandedSigningKey::<P>::from_seed(seed.into());
        Self {
            seed: seed.into(),
            public: key.verifying_key().encode().to_vec(),
            algorithm,
            sign: |seed, message, random| {
                // FIPS 204, algorithm 2, hedged, with the empty context that RFC 9964 asks for.
                let message = [&[&[0, 0][..]], message].concat();
                let key = ExpandedSigningKey::<P>::from_seed(seed.into());
                let signature = key.sign_internal(&message, random.into());
                signature.encode().to_vec()
            },
        }
    }

    /// The key that devices trust.
    pub fn public_key(&self) -> &[u8] {
        &self.public
    }

    /// The id that its manifests carry.
    pub fn id(&self) -> KeyId {
        KeyId::of(&self.public)
    }

    /// The manifest of an image. The update file is these bytes and then the image, which may be empty
    /// if there are changes.
    ///
    /// # Errors
    /// [`Error::BadProduct`]; [`Error::TooLarge`] from 4 GiB on; [`Error::Malformed`] if there is
    /// nothing to update, a key is no key, or there are more than
    /// [`MAX_CHANGES`](super::MAX_CHANGES); or if the generator fails.
    pub fn sign<G: TryCryptoRng + ?Sized>(
        &self,
        product: &str,
        version: u64,
        image: &[u8],
        changes: &[Change<'_>],
        rng: &mut G,
    ) -> Result<Vec<u8>, Error> {
        super::product(product.as_bytes()).ok_or(Error::BadProduct)?;
        let size = u32::try_from(image.len()).map_err(|_| Error::TooLarge)?;
        let code = ALGORITHMS.iter().find(|it| it.0 == self.algorithm);

        let mut protected = Items::default();
        protected.head(Major::Map, 2).head(Major::Unsigned, ALG);
        protected.head(Major::Negative, code.ok_or(Error::Malformed)?.1);
        protected.head(Major::Unsigned, KID).bytes(&self.id().0);

        let mut payload = Items::default();
        payload.head(Major::Array, 6).string(Major::Text, LABEL);
        payload.string(Major::Text, product.as_bytes());
        payload.head(Major::Unsigned, version);
        payload.head(Major::Unsigned, size.into());
        payload.bytes(&sha256(&[image]));
        payload.head(Major::Array, changes.len() as u64);
        for change in changes {
            let (kind, bytes): (_, &[u8]) = match change {
                Change::AddIssuer(key) => (1, key),
                Change::RetireIssuer(id) => (2, &id.to_bytes()),
                Change::AddUpdateKey(key) => (3, key),
                Change::RetireUpdateKey(id) => (4, &id.0),
            };
            payload.head(Major::Array, 2).head(Major::Unsigned, kind);
            payload.bytes(bytes);
        }

        let mut random = Secret::ZERO;
        rng.try_fill_bytes(&mut *random)
            .map_err(|_| Error::Random)?;
        let signature = to_be_signed(&protected.0, &payload.0, |message| {
            (self.sign)(&self.seed, message, &random)
        });
        let mut manifest = Items::default();
        manifest.head(Major::Tag, COSE_SIGN1).head(Major::Array, 4);
        manifest.bytes(&protected.0).head(Major::Map, 0);
        manifest.bytes(&payload.0).bytes(&signature);
        // What a device would refuse is never handed out.
        Manifest::parse(&manifest.0)?.verify(&self.public)?;
        Ok(manifest.0)
    }
}

#[derive(Default)]
struct Items(Vec<u8>);

impl Items {
    fn head(&mut self, major: Major, argument: u64) -> &mut Self {
        self.0.extend(head(major, argument));
        self
    }

    fn string(&mut self, major: Major, bytes: &[u8]) -> &mut Self {
        self.head(major, bytes.len() as u64).0.extend(bytes);
        self
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.string(Major::Bytes, bytes)
    }
}

impl fmt::Debug for UpdateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpdateKey")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}

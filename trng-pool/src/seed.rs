//! A seed carried across boots.

use core::fmt;

use subtle::{Choice, ConstantTimeEq};
use zeroize::Zeroizing;

use crate::health::fingerprint;
use crate::profile::{self, Profile};
use crate::{Error, Pool, Sources};

const HEADER: [u8; 4] = [1, 0, 0, 0];
const CHECKED_LEN: usize = 36;

/// A secret to keep in flash from one boot to the next. It serves either profile.
///
/// Stored, it is the version byte 1, three zeros, 32 secret bytes and a 32-bit checksum against
/// blank pages and torn writes. The checksum does not stop someone who can write the flash.
pub struct Seed(Zeroizing<[u8; Self::LEN]>);

impl Seed {
    /// The length of a stored seed.
    pub const LEN: usize = 40;

    /// A seed to provision, from 32 random bytes that no other device has.
    ///
    /// One that is all zeros, or has eight 0xFF bytes in a row as erased flash has, is refused
    /// wherever it is used.
    pub fn from_secret(secret: &[u8; 32]) -> Self {
        let mut bytes = Zeroizing::new([0; Self::LEN]);
        bytes[..HEADER.len()].copy_from_slice(&HEADER);
        bytes[HEADER.len()..CHECKED_LEN].copy_from_slice(secret);
        let sum = bytes[..CHECKED_LEN]
            .iter()
            .fold(0, |sum, &byte| fingerprint(sum, byte));
        bytes[CHECKED_LEN..].copy_from_slice(&sum.to_le_bytes());
        Self(bytes)
    }

    /// Reads a stored seed.
    ///
    /// # Errors
    /// [`Error::BadSeed`] for a wrong length, version or checksum, or a blank secret.
    pub fn from_bytes(stored: &[u8]) -> Result<Self, Error> {
        let secret = stored.get(HEADER.len()..).and_then(<[u8]>::first_chunk);
        secret
            .map(Self::from_secret)
            .filter(|seed| seed.0.as_slice().ct_eq(stored).into())
            .filter(|seed| !seed.is_blank())
            .ok_or(Error::BadSeed)
    }

    /// The bytes to store.
    pub fn as_bytes(&self) -> &[u8; Self::LEN] {
        &self.0
    }

    fn is_blank(&self) -> bool {
        let secret = &self.0[HEADER.len()..CHECKED_LEN];
        // Flash whose write was cut short is erased in part.
        let runs = secret.windows(8).map(|run| run.ct_eq(&[0xff; 8]));
        is_blank(secret) | bool::from(runs.fold(0.into(), |any: Choice, run| any | run))
    }
}

/// Whether the bytes are all zeros or all 0xFF, as memory that was never written is. The time taken
/// does not depend on them.
pub(crate) fn is_blank(bytes: &[u8]) -> bool {
    let fold = |(any, all), byte| (any | byte, all & byte);
    let (any, all): (u8, u8) = bytes.iter().fold((0, 0xff), fold);
    (any.ct_eq(&0) | all.ct_eq(&0xff)).into()
}

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Seed").finish_non_exhaustive()
    }
}

impl<S: Sources, P: Profile> Pool<S, P> {
    /// Draws a seed to store for the next boot.
    ///
    /// # Errors
    /// As for [`Self::fill`].
    pub fn next_seed(&mut self) -> Result<Seed, Error> {
        let mut secret = Zeroizing::new([0; 32]);
        self.fill(&mut *secret)?;
        Ok(Seed::from_secret(&secret))
    }

    /// Replaces a stored seed and only then mixes it in, without credit.
    ///
    /// `store` must overwrite the old seed with the one that it is given, and return `Ok` only once
    /// that would survive a power cut. So no two boots use the same seed, wherever one is cut short.
    ///
    /// # Errors
    /// [`Error::BadSeed`] if the seed is blank, [`Error::SeedNotReplaced`] if `store` fails, or the
    /// pool's final failure.
    pub fn restore_seed<E>(
        &mut self,
        seed: Seed,
        store: impl FnOnce(&Seed) -> Result<(), E>,
    ) -> Result<(), Error> {
        self.check()?;
        if seed.is_blank() {
            return Err(Error::BadSeed);
        }
        let mut fresh = Zeroizing::new([0; 32]);
        if self.is_ready() {
            self.fill(&mut *fresh)?;
        }
        let next = profile::hash::<P>(&[b"tp1 next boot", seed.as_bytes(), &*fresh]);
        store(&Seed::from_secret(&next)).map_err(|_| Error::SeedNotReplaced)?;
        self.add_entropy(&*profile::hash::<P>(&[b"tp1 this boot", seed.as_bytes()]));
        Ok(())
    }

    /// As [`Self::restore_seed`], but the seed alone makes the pool ready for one reseed interval.
    ///
    /// For a device with no credited source, whose flash nobody else can read, copy or roll back.
    /// Its output is then as secret as the stored seed, and is not fresh entropy.
    ///
    /// # Errors
    /// As for [`Self::restore_seed`].
    pub fn restore_trusted_seed<E>(
        &mut self,
        seed: Seed,
        store: impl FnOnce(&Seed) -> Result<(), E>,
    ) -> Result<(), Error> {
        let secret = profile::hash::<P>(&[b"tp1 trusted", seed.as_bytes()]);
        self.restore_seed(seed, store)?;
        // Whatever the sources have ready helps to tell cloned devices apart.
        self.read_round()?;
        // Twice, for a generator that starts from a nonce and an entropy input.
        for block in 0..2 {
            self.absorb(&[block]);
            self.absorb(&*secret);
            self.seed()?;
        }
        Ok(())
    }
}

//! The pool: credit, seeds and output.

use core::fmt;

use subtle::ConstantTimeEq;
use zeroize::Zeroize;

use crate::health::State;
use crate::profile::{self, Blake2sLean, Block, Hash, MAX_REQUEST, Profile, Sha256Drbg};
use crate::{Error, Noise, Source, Sources, seed, sources};

/// A 256-bit block has full entropy when 64 bits more than that went into it (SP 800-90C).
const SEED_MILLIBITS: u32 = (256 + 64) * 1000;
const DEFAULT_RESEED_INTERVAL: u32 = 1024;

/// A generator seeded from health-tested sources.
///
/// Most programs call [`start`](Self::start) once and then [`fill`](Self::fill), which reads the
/// sources whenever a seed is due. One that may not wait calls [`new`](Self::new), and then
/// [`poll`](Self::poll) or [`feed`](Self::feed) until the pool [`is_ready`](Self::is_ready).
///
/// The pool serves while any credited source lives. When the last one fails for good it wipes its
/// state, and every later call returns that source's error.
///
/// A pool must not be duplicated: after a `fork` or a restored snapshot, call
/// [`reseed`](Self::reseed).
pub struct Pool<S, P: Profile = Sha256Drbg> {
    pub(crate) sources: S,
    /// All input since the last seed.
    input: Option<P::Hash>,
    generator: P,
    /// Millibits from trusted bytes since the last seed.
    credit: u32,
    /// Requests that the present seed may still serve.
    allowance: u32,
    reseed_interval: u32,
    seeds: u32,
    /// A one-way image of the last seed.
    last_seed: [u8; 8],
    self_tested: bool,
    failure: Option<Error>,
}

/// A pool on BLAKE2s, made by [`Pool::start_lean`] or [`Pool::new_lean`].
pub type LeanPool<S> = Pool<S, Blake2sLean>;

impl<S: Sources> Pool<S, Sha256Drbg> {
    /// An unseeded pool on SHA-256 and HMAC_DRBG. It reads nothing yet.
    pub const fn new(sources: S) -> Self {
        Self::with_profile(sources)
    }

    /// A pool on SHA-256 and HMAC_DRBG that has passed its self-test and is seeded from sources
    /// that passed their start-up tests.
    ///
    /// # Errors
    /// As for [`Self::reseed`]. To look at the sources after an error, use [`Self::new`] and that.
    pub fn start(sources: S) -> Result<Self, Error> {
        let mut pool = Self::new(sources);
        pool.reseed()?;
        Ok(pool)
    }
}

impl<S: Sources> Pool<S, Blake2sLean> {
    /// As [`Pool::new`], on BLAKE2s.
    pub const fn new_lean(sources: S) -> Self {
        Self::with_profile(sources)
    }

    /// As [`Pool::start`], on BLAKE2s.
    ///
    /// # Errors
    /// As for [`Self::reseed`].
    pub fn start_lean(sources: S) -> Result<Self, Error> {
        let mut pool = Self::new_lean(sources);
        pool.reseed()?;
        Ok(pool)
    }
}

impl<S: Sources, P: Profile> Pool<S, P> {
    /// As [`Pool::new`], for code that is generic over the profile.
    pub const fn with_profile(sources: S) -> Self {
        Self {
            sources,
            input: None,
            generator: P::UNSEEDED,
            credit: 0,
            allowance: 0,
            reseed_interval: DEFAULT_RESEED_INTERVAL,
            seeds: 0,
            last_seed: [0; 8],
            self_tested: false,
            failure: None,
        }
    }

    /// Sets how many requests one seed serves: 1024 by default, and at least 1. A call for more
    /// than 64 KiB counts once for each 64 KiB.
    #[must_use]
    pub const fn with_reseed_interval(mut self, requests: u32) -> Self {
        self.reseed_interval = if requests == 0 { 1 } else { requests };
        if self.allowance > self.reseed_interval {
            self.allowance = self.reseed_interval;
        }
        self
    }

    /// Fills `out` with random bytes, first reading the sources if a seed is due.
    ///
    /// # Errors
    /// As for [`Self::reseed`]; `out` is then all zeros.
    pub fn fill(&mut self, out: &mut [u8]) -> Result<(), Error> {
        let result = self.check().and_then(|()| {
            out.chunks_mut(MAX_REQUEST).try_for_each(|request| {
                while self.allowance == 0 {
                    self.step()?;
                }
                self.allowance -= 1;
                self.generator.generate(request);
                Ok(())
            })
        });
        if result.is_err() {
            out.zeroize();
        }
        result
    }

    /// [`Self::fill`] with prediction resistance: the bytes rest on samples read during this call.
    ///
    /// # Errors
    /// As for [`Self::reseed`]; `out` is then all zeros.
    pub fn fill_fresh(&mut self, out: &mut [u8]) -> Result<(), Error> {
        self.expire();
        self.fill(out)
    }

    /// Seeds the generator from samples read during this call. The old seed serves no more
    /// requests, even if this fails.
    ///
    /// # Errors
    /// The self-test failed, or every credited source has stalled or failed, or there is none to
    /// read. [`Error::is_final`] tells whether to try again.
    pub fn reseed(&mut self) -> Result<(), Error> {
        self.expire();
        while self.allowance == 0 {
            self.step()?;
        }
        Ok(())
    }

    /// The on-demand test (SP 800-90B 4.3): the known-answer test, the start-up test of every
    /// source, and a new seed. [`Source::status`] then tells how each source did.
    ///
    /// # Errors
    /// As for [`Self::reseed`].
    pub fn self_test(&mut self) -> Result<(), Error> {
        self.self_tested = false;
        sources::for_each(&mut self.sources, |source| {
            source.repeat_start_up();
            source.renew_patience();
        });
        self.reseed()?;
        for index in 0..self.sources.count() {
            while self.source(index).is_some_and(|source| {
                source.monitor.state() == State::StartUp && source.obstacle().is_none()
            }) {
                self.step()?;
            }
        }
        Ok(())
    }

    /// Works towards the next seed without waiting, and returns [`Self::is_ready`].
    ///
    /// It reads at most one window from each source, and nothing while more than half of the
    /// reseed interval is left. Called from an idle loop, it keeps [`Self::fill`] from waiting.
    ///
    /// # Errors
    /// As for [`Self::reseed`], once the pool cannot serve. Each poll uses up one read of a
    /// source's patience.
    pub fn poll(&mut self) -> Result<bool, Error> {
        self.check()?;
        if self.is_half_spent() {
            let result = self.step();
            if !self.is_ready() {
                result?;
            }
        }
        Ok(self.is_ready())
    }

    /// Whether the next request would be served without reading a source.
    pub fn is_ready(&self) -> bool {
        self.allowance > 0 && self.failure().is_none()
    }

    /// Whether half of the reseed interval is used up, so that it is time to feed the pool. One
    /// that has failed for good wants nothing.
    pub fn wants_entropy(&self) -> bool {
        self.is_half_spent() && self.failure().is_none()
    }

    fn is_half_spent(&self) -> bool {
        self.allowance <= self.reseed_interval / 2
    }

    /// Why the pool has stopped for good, if it has.
    pub fn failure(&self) -> Option<Error> {
        self.failure
            .or_else(|| sources::common_error(&self.sources, |source| source.monitor.failure()))
    }

    /// How many times the generator has been seeded, wrapping at 2^32.
    pub fn seeds(&self) -> u32 {
        self.seeds
    }

    /// Tests and absorbs raw samples of source `index`, usually a [`Source::fed`], and reseeds
    /// whenever their credit allows. Samples may come in pieces of any length.
    ///
    /// Fed sources are not compared with each other, since they do not advance in step.
    ///
    /// # Errors
    /// There is no such source, it has failed for good, or the pool has.
    pub fn feed(&mut self, index: usize, mut samples: &[u8]) -> Result<(), Error> {
        loop {
            self.check()?;
            let source = self.sources.at_mut(index).ok_or(Error::NoSuchSource)?;
            if let Some(why) = source.monitor.failure() {
                return Err(why);
            }
            if samples.is_empty() {
                return Ok(());
            }
            let (piece, rest) = samples.split_at(samples.len().min(source.monitor.room()));
            samples = rest;
            self.input.get_or_insert_with(Hash::new).update(piece);
            source.push(piece);
            if source.monitor.room() == 0 {
                source.credit_window();
                self.seed_if_credited()?;
            }
        }
    }

    /// Mixes in bytes that earn no credit: from an entropy server, a serial number, a radio. They
    /// affect all later output, and cannot weaken it even if an attacker chose them.
    pub fn add_entropy(&mut self, bytes: &[u8]) {
        if self.check().is_err() {
            return;
        }
        if self.generator.is_seeded() {
            bytes
                .chunks(MAX_REQUEST)
                .for_each(|part| self.generator.stir(part));
        } else {
            self.absorb(bytes);
        }
    }

    /// Mixes in secret, fresh bytes and credits them, **untested**, with `bits` of entropy: at most
    /// eight a byte, spread evenly. Whoever supplies them can seed the pool alone.
    ///
    /// Each 320 bits make a seed; a [`Sha256Drbg`] pool needs two before its first output. The bytes
    /// reach the output only in a whole seed: someone who knew the state could otherwise guess them
    /// from it a few at a time, and their credit would be false.
    ///
    /// # Errors
    /// The pool has failed for good, or these bytes repeat the last seed's, or they are eight or
    /// more and all zeros or all 0xFF ([`Error::BadSeed`]).
    pub fn add_trusted_entropy(&mut self, bytes: &[u8], bits: u32) -> Result<(), Error> {
        self.check()?;
        // Fewer bytes could be blank by chance.
        if bytes.len() >= 8 && seed::is_blank(bytes) {
            return Err(Error::BadSeed);
        }
        let len = u32::try_from(bytes.len()).unwrap_or(u32::MAX).max(1);
        let per_byte = (bits.saturating_mul(1000) / len).min(8000);
        // In pieces, so that a long input can make several seeds.
        for piece in bytes.chunks(8) {
            self.absorb(piece);
            self.credit += per_byte * piece.len() as u32;
            self.seed_if_credited()?;
        }
        Ok(())
    }

    /// Source `index`, for its status and watermarks.
    pub fn source(&self, index: usize) -> Option<&Source<dyn Noise + '_>> {
        self.sources.at(index)
    }

    /// The sources, as they were given.
    pub fn sources(&self) -> &S {
        &self.sources
    }

    /// The sources, for their drivers, watermarks and raw taps.
    pub fn sources_mut(&mut self) -> &mut S {
        &mut self.sources
    }

    /// Wipes the pool and gives the sources back.
    pub fn into_sources(mut self) -> S {
        self.expire();
        self.sources
    }

    /// Runs the self-test if it is due, and latches any final failure.
    pub(crate) fn check(&mut self) -> Result<(), Error> {
        if !self.self_tested {
            self.self_tested = true;
            // Credit that a source brings along is for samples that this pool never saw.
            self.expire();
            if !profile::self_test::<P>() {
                self.failure.get_or_insert(Error::SelfTest);
            }
        }
        let Some(why) = self.failure() else {
            return Ok(());
        };
        (self.failure, self.allowance) = (Some(why), 0);
        (self.input, self.generator) = (None, P::UNSEEDED);
        Err(why)
    }

    /// Makes a seed due, and one that owes none of its credit to earlier input.
    fn expire(&mut self) {
        (self.allowance, self.credit) = (0, 0);
        sources::for_each(&mut self.sources, |source| source.spend());
    }

    /// One round of the sources. Returns whether it brought any samples.
    pub(crate) fn step(&mut self) -> Result<bool, Error> {
        let progress = self.read_round()?;
        if self.seed_if_credited()? {
            return Ok(true);
        }
        let obstacle = if sources::iter(&self.sources).any(|source| source.credited) {
            sources::common_error(&self.sources, |source| source.obstacle())
        } else {
            Some(Error::NeedsEntropy)
        };
        match obstacle {
            None => Ok(progress),
            Some(why) => {
                sources::for_each(&mut self.sources, |source| source.renew_patience());
                Err(why)
            }
        }
    }

    pub(crate) fn read_round(&mut self) -> Result<bool, Error> {
        self.check()?;
        let input = self.input.get_or_insert_with(Hash::new);
        let progress = sources::round(&mut self.sources, &mut |samples| input.update(samples));
        self.check().map(|()| progress)
    }

    pub(crate) fn absorb(&mut self, bytes: &[u8]) {
        self.input.get_or_insert_with(Hash::new).update(bytes);
    }

    fn seed_if_credited(&mut self) -> Result<bool, Error> {
        let credit = sources::iter(&self.sources)
            .fold(self.credit, |sum, source| sum.saturating_add(source.credit));
        if credit < SEED_MILLIBITS {
            return Ok(false);
        }
        self.seed().map(|()| true)
    }

    /// Conditions all input into one block and gives it to the generator.
    pub(crate) fn seed(&mut self) -> Result<(), Error> {
        let mut block = Block::default();
        self.input.get_or_insert_with(Hash::new).finish(&mut block);
        self.input = None;
        self.credit = 0;
        sources::for_each(&mut self.sources, |source| source.spend());

        // The last level of testing: on what leaves the conditioner.
        let image = profile::hash::<P>(&[b"tp1 last seed", &*block]);
        if image[..8].ct_eq(&self.last_seed).into() {
            return Err(Error::RepeatedSeed);
        }
        self.last_seed.copy_from_slice(&image[..8]);

        self.generator.reseed(&block);
        if self.generator.is_seeded() {
            self.allowance = self.reseed_interval;
            self.seeds = self.seeds.wrapping_add(1);
        }
        Ok(())
    }
}

impl<S: Sources, P: Profile> fmt::Debug for Pool<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("ready", &self.is_ready())
            .field("seeds", &self.seeds)
            .field("failure", &self.failure())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::sealed::Generator;

    /// A generator that has lost its reseed.
    struct Deaf(Blake2sLean);

    impl Profile for Deaf {}

    impl Generator for Deaf {
        type Hash = <Blake2sLean as Generator>::Hash;
        const UNSEEDED: Self = Self(Blake2sLean::UNSEEDED);
        const KNOWN_ANSWER: [u8; 32] = Blake2sLean::KNOWN_ANSWER;

        fn is_seeded(&self) -> bool {
            true
        }

        fn reseed(&mut self, _: &[u8; 32]) {}

        fn stir(&mut self, bytes: &[u8]) {
            self.0.stir(bytes);
        }

        fn generate(&mut self, out: &mut [u8]) {
            self.0.generate(out);
        }
    }

    #[test]
    fn a_broken_generator_never_serves() {
        let mut pool = Pool::<_, Deaf>::with_profile(());
        assert_eq!(
            pool.add_trusted_entropy(&[1; 40], 320),
            Err(Error::SelfTest)
        );
        assert_eq!(pool.self_test(), Err(Error::SelfTest));
        assert_eq!(pool.fill(&mut [0; 1]), Err(Error::SelfTest));
    }
}

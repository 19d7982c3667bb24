//! What the network does to datagrams.

use core::time::Duration;

use rand_core::Rng;

use crate::time::millis;

/// The chances and delays that every datagram meets. The default is a clean 5 ms path.
#[derive(Clone, Copy, Debug)]
pub struct Faults {
    loss: f64,
    duplication: f64,
    corruption: f64,
    latency: u64,
    jitter: u64,
    mtu: usize,
}

impl Faults {
    /// A clean path with 5 ms of latency.
    pub const fn new() -> Self {
        Self {
            loss: 0.0,
            duplication: 0.0,
            corruption: 0.0,
            latency: 5,
            jitter: 0,
            mtu: usize::MAX,
        }
    }

    /// The chance that a datagram is lost or, on a medium that splits it, each of its frames.
    #[must_use]
    pub const fn with_loss(self, loss: f64) -> Self {
        Self { loss, ..self }
    }

    /// The chance that a datagram arrives twice.
    #[must_use]
    pub const fn with_duplication(self, duplication: f64) -> Self {
        Self {
            duplication,
            ..self
        }
    }

    /// The chance that one bit of a datagram is flipped.
    #[must_use]
    pub const fn with_corruption(self, corruption: f64) -> Self {
        Self { corruption, ..self }
    }

    /// The least time that a datagram takes.
    #[must_use]
    pub const fn with_latency(self, latency: Duration) -> Self {
        Self {
            latency: millis(latency),
            ..self
        }
    }

    /// Each datagram takes up to this much longer, which reorders them.
    #[must_use]
    pub const fn with_jitter(self, jitter: Duration) -> Self {
        Self {
            jitter: millis(jitter),
            ..self
        }
    }

    /// Longer datagrams are discarded without notice.
    #[must_use]
    pub const fn with_mtu(self, mtu: usize) -> Self {
        Self { mtu, ..self }
    }

    /// How many copies of a datagram of this length arrive, if it travels in so many frames.
    pub(super) fn copies(&self, len: usize, frames: usize, rng: &mut impl Rng) -> usize {
        if len > self.mtu || (0..frames).any(|_| happens(self.loss, rng)) {
            0
        } else {
            1 + usize::from(happens(self.duplication, rng))
        }
    }

    /// Perhaps damages one copy, and returns its delay in milliseconds.
    pub(super) fn carry(&self, bytes: &mut [u8], rng: &mut impl Rng) -> u64 {
        if !bytes.is_empty() && happens(self.corruption, rng) {
            let bit = rng.next_u32() as usize % (8 * bytes.len());
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
        self.latency
            .saturating_add(rng.next_u64() % self.jitter.saturating_add(1))
    }
}

impl Default for Faults {
    fn default() -> Self {
        Self::new()
    }
}

fn happens(chance: f64, rng: &mut impl Rng) -> bool {
    chance > 0.0 && f64::from(rng.next_u32()) < chance * 4_294_967_296.0
}

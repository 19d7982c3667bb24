//! Rotating keys sooner than the limits demand.

use core::time::Duration;

use crate::{Instant, NodeId, RekeyReason};

/// The bytes in which a policy sleeps.
pub(crate) const BLOCK_LEN: usize = 512;

/// Decides when the key of one link should be rotated. The link's own limits hold whatever it says.
///
/// Times are the caller's own readings, so they step back if that clock does.
///
/// `()` never asks. With the `fa-kyber` feature, `fa_kyber::Policy` is one.
pub trait RekeyPolicy: Sized {
    /// A policy like this one for a fleet member that has just come up.
    #[must_use]
    fn for_peer(&self, peer: NodeId) -> Self;

    /// A session came up or changed its epoch, whoever asked. A policy that is given to a running
    /// session is told first when its key was derived.
    fn key_changed(&mut self, now: Instant);

    /// Something happened on the link. Returns why a rekey is due, if it is.
    fn observe(&mut self, now: Instant, observation: Observation) -> Option<RekeyReason>;

    /// When to observe a [`Observation::Tick`] if nothing else happens.
    fn next_deadline(&self) -> Option<Instant>;

    /// The longest that this policy keeps a key. It takes the place of the default soft age, up to
    /// half the hard age, and the link holds to it across sleep.
    fn max_age(&self) -> Option<Duration> {
        None
    }

    /// The link has resumed after a sleep, under a key of this age.
    fn resumed(&mut self, now: Instant, _key_age: Duration) {
        self.key_changed(now);
    }

    /// The link is suspending, and has been [given a block](crate::Retained::with_policy) for this state.
    fn save(&mut self, _now: Instant, _block: &mut [u8; BLOCK_LEN]) {}

    /// The link is waking, with or without its session. The block may hold anything, as at power-on.
    fn restore(&mut self, _now: Instant, _block: &[u8; BLOCK_LEN], _slept: Duration) {}
}

/// What a link tells its policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Observation {
    /// A data record of this many bytes, overhead included, was sealed or delivered.
    Record(usize),
    /// A record was dropped because its counter was not new.
    Replay,
    /// A record was dropped because its tag was wrong.
    BadTag,
    /// Only time has passed.
    Tick,
}

impl RekeyPolicy for () {
    fn for_peer(&self, _: NodeId) {}

    fn key_changed(&mut self, _: Instant) {}

    #[inline]
    fn observe(&mut self, _: Instant, _: Observation) -> Option<RekeyReason> {
        None
    }

    #[inline]
    fn next_deadline(&self) -> Option<Instant> {
        None
    }
}

#[cfg(feature = "fa-kyber")]
mod flow_adaptive {
    use fa_kyber::{Counts, Policy, Reason};

    use super::{BLOCK_LEN, Duration, Instant, NodeId, Observation, RekeyPolicy, RekeyReason};

    impl RekeyPolicy for Policy {
        /// Seeds the jitter with the id, so that a fleet does not rotate in lockstep.
        fn for_peer(&self, peer: NodeId) -> Self {
            self.clone().with_seed(peer.into())
        }

        fn key_changed(&mut self, now: Instant) {
            self.rotated(now.into());
        }

        #[inline]
        fn observe(&mut self, now: Instant, observation: Observation) -> Option<RekeyReason> {
            let now = now.into();
            let reason = match observation {
                Observation::Record(bytes) if !self.count_bytes(now, bytes as u64) => None,
                Observation::Record(_) | Observation::Tick => self.poll(now),
                Observation::Replay => self.count(now, Counts::new().with_replays(1)),
                Observation::BadTag => self.count(now, Counts::new().with_bad_tags(1)),
            };
            reason.map(|reason| match reason {
                Reason::Age | Reason::Clock => RekeyReason::Age,
                Reason::Volume => RekeyReason::Volume,
                Reason::Congestion => RekeyReason::Congestion,
                _ => RekeyReason::Anomaly,
            })
        }

        #[inline]
        fn next_deadline(&self) -> Option<Instant> {
            Policy::next_deadline(self).map(Into::into)
        }

        fn max_age(&self) -> Option<Duration> {
            Some(self.config().max_age())
        }

        fn resumed(&mut self, now: Instant, key_age: Duration) {
            self.set_key_age(now.into(), key_age);
        }

        fn save(&mut self, now: Instant, block: &mut [u8; BLOCK_LEN]) {
            self.suspend(now.into(), block);
        }

        /// Without a usable block the policy learns afresh, and the link still tells it the key's age.
        fn restore(&mut self, now: Instant, block: &[u8; BLOCK_LEN], slept: Duration) {
            _ = self.resume(now.into(), block, Some(slept));
        }
    }
}

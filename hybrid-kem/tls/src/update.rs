//! When to send a KeyUpdate (RFC 8446, section 4.6.3).

/// What a connection has carried and refused. The counts wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Stats {
    /// Application data sealed and delivered, in bytes.
    pub bytes: u64,
    /// Authentic records dropped because they had come before. DTLS only.
    pub replays: u32,
    /// Records dropped because they were not authentic. DTLS only.
    pub bad_tags: u32,
    /// How often this client has changed its sending keys.
    pub updates_sent: u32,
    /// How often the server has changed its own.
    pub updates_received: u32,
}

/// The KeyUpdates that are due.
#[derive(Default)]
pub(crate) struct Updates {
    /// The server asked for one.
    reply: bool,
    /// This side wants one.
    own: bool,
    /// The server has been asked and has not answered, so it is not asked again.
    asked: bool,
}

impl Updates {
    pub(crate) fn start(&mut self) {
        self.own = true;
    }

    pub(crate) fn received(&mut self, requested: bool) {
        self.asked = false;
        self.reply |= requested;
    }

    pub(crate) fn is_due(&self) -> bool {
        self.reply || self.own
    }

    /// The `request_update` of the message to send now. A reply never requests another.
    pub(crate) fn take(&mut self) -> Option<bool> {
        if core::mem::take(&mut self.reply) {
            return Some(false);
        }
        core::mem::take(&mut self.own).then(|| !core::mem::replace(&mut self.asked, true))
    }
}

/// Lets a [`fa_kyber::Policy`] say when to update a connection's keys.
///
/// A KeyUpdate derives the new keys from the old. It limits what one key protects, and a theft of
/// the new keys opens no earlier traffic; but unlike the link's rekey it locks no thief out.
///
/// ```
/// # use hybrid_kem_tls::{Instant, Rotation, dtls, provider::Provider};
/// # fn tick(client: &mut dtls::Client<'_, impl Provider>, rotation: &mut Rotation, now: Instant) {
/// if rotation.is_due(now, client.stats()) {
///     client.update_keys();
/// }
/// # }
/// ```
#[cfg(feature = "fa-kyber")]
#[derive(Debug)]
pub struct Rotation {
    policy: fa_kyber::Policy,
    seen: Stats,
}

#[cfg(feature = "fa-kyber")]
impl Rotation {
    /// For a client that has just connected or resumed.
    pub fn new(now: crate::Instant, mut policy: fa_kyber::Policy) -> Self {
        policy.rotated(fa_kyber::Instant::from_millis(now.as_millis()));
        let seen = Stats::default();
        Self { policy, seen }
    }

    /// Tells the policy what has happened since the last call. Call it after sending and
    /// receiving, and at [`next_deadline`](Self::next_deadline).
    pub fn is_due(&mut self, now: crate::Instant, stats: Stats) -> bool {
        let now = fa_kyber::Instant::from_millis(now.as_millis());
        let seen = core::mem::replace(&mut self.seen, stats);
        if stats.updates_sent != seen.updates_sent {
            self.policy.rotated(now);
        }
        let counts = fa_kyber::Counts::new()
            .with_key_bytes(stats.bytes.wrapping_sub(seen.bytes))
            .with_replays(stats.replays.wrapping_sub(seen.replays).into())
            .with_bad_tags(stats.bad_tags.wrapping_sub(seen.bad_tags).into());
        let due = self.policy.count(now, counts).is_some();
        if due {
            // A DTLS update takes a round trip, during which the policy must not ask again.
            self.policy.rotated(now);
        }
        due
    }

    /// When the policy wants to be asked even if nothing happens.
    pub fn next_deadline(&self) -> Option<crate::Instant> {
        let deadline = self.policy.next_deadline()?;
        Some(crate::Instant::from_millis(deadline.as_millis()))
    }
}

//! When to ask for which address.

use core::net::Ipv4Addr;
use core::time::Duration;

use crate::Instant;
use crate::time::millis;

/// A schedule that sweeps the subnet, one ARP request at a time.
///
/// Each node starts just above its own address, so that nodes switched on together do not all ask
/// for the same one. It never bursts to catch up after a sleep.
#[derive(Clone, Debug)]
pub struct Scan {
    own: u32,
    /// The host part of an address.
    mask: u32,
    /// How far above our own address the last request was.
    offset: u32,
    gap: u32,
    rest: u32,
    next: Instant,
}

impl Scan {
    /// Sweeps the subnet of `own`, with 20 ms between requests and a minute between sweeps.
    ///
    /// A subnet wider than a /16 is swept only in the /16 around `own`.
    pub const fn new(own: Ipv4Addr, prefix_len: u8) -> Self {
        Self {
            own: own.to_bits(),
            mask: match prefix_len {
                ..=16 => 0xffff,
                17..32 => u32::MAX >> prefix_len,
                32.. => 0,
            },
            offset: 0,
            gap: 20,
            rest: 60_000,
            next: Instant::from_millis(0),
        }
    }

    /// Sets the time between requests, and between the end of one sweep and the next.
    #[must_use]
    pub const fn with_pace(mut self, gap: Duration, rest: Duration) -> Self {
        (self.gap, self.rest) = (millis(gap), millis(rest));
        self
    }

    /// The address to ask for now, if it is time.
    pub fn poll(&mut self, now: Instant) -> Option<Ipv4Addr> {
        if now < self.next {
            return None;
        }
        // This runs at most three times: two addresses are not hosts.
        while self.offset < self.mask {
            self.offset += 1;
            let host = self.own.wrapping_add(self.offset) & self.mask;
            // A /31 has no network or broadcast address (RFC 3021).
            if self.mask == 1 || (host != 0 && host != self.mask) {
                self.next = now.plus(self.gap.max(1));
                return Some(Ipv4Addr::from_bits(self.own & !self.mask | host));
            }
        }
        self.offset = 0;
        self.next = now.plus(self.rest.max(1));
        None
    }

    /// When to [`poll`](Self::poll) next.
    pub const fn next_deadline(&self) -> Instant {
        self.next
    }
}

//! One node's use of a medium: its airtime, its queue and its duty cycle.

use core::time::Duration;

use crate::{Instant, MIN_MTU, Medium};

/// What a node has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The datagrams that went out, whether or not they arrived.
    pub datagrams: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Their time on air.
    pub airtime: Duration,
    /// The datagrams that the medium did not take: too long, or against its duty cycle.
    pub refused: u64,
}

#[derive(Default)]
pub(super) struct Transmitter {
    /// When the last datagram is out, and when the silence after it ends. Both are measured from
    /// the network's origin, more finely than its clock.
    on_air_until: Duration,
    silent_until: Duration,
    usage: Usage,
}

/// A datagram that the transmitter has taken.
pub(super) struct OnAir {
    pub(super) until: Instant,
    pub(super) frames: usize,
}

impl Transmitter {
    pub(super) fn usage(&self) -> Usage {
        self.usage
    }

    pub(super) fn send(
        &mut self,
        medium: Option<Medium>,
        now: Instant,
        len: usize,
    ) -> Option<OnAir> {
        let too_long = medium.is_some_and(|medium| len > medium.mtu().into());
        let medium = medium.unwrap_or_default();
        let start = (now - Instant::ZERO).max(self.on_air_until);
        // A node's clock cannot tell where in its millisecond the silence ends.
        if too_long || start + Duration::from_millis(1) <= self.silent_until {
            self.usage.refused += 1;
            return None;
        }
        let (start, airtime) = (start.max(self.silent_until), medium.airtime(len));
        self.on_air_until = start + airtime;
        self.silent_until = start + medium.interval(len);
        self.usage.datagrams += 1;
        self.usage.bytes += len as u64;
        self.usage.airtime += airtime;
        Some(OnAir {
            until: Instant::ZERO + (self.on_air_until + Duration::from_nanos(999_999)),
            frames: match medium.frame_size() {
                size @ 2..MIN_MTU => len.div_ceil(usize::from(size) - 1),
                _ => 1,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A millisecond a byte.
    const SLOW: Medium = Medium::ETHERNET.with_bit_rate(8000);

    fn send(transmitter: &mut Transmitter, medium: Medium, at: u64, len: usize) -> Option<u64> {
        let on_air = transmitter.send(Some(medium), Instant::from_millis(at), len);
        on_air.map(|on_air| on_air.until.as_millis())
    }

    #[test]
    fn datagrams_queue_behind_each_other() {
        let mut transmitter = Transmitter::default();
        let ends = [(0, 100), (10, 50), (500, 1200), (5000, 1201)]
            .map(|(at, len)| send(&mut transmitter, SLOW, at, len));
        assert_eq!(ends, [Some(100), Some(150), Some(1700), None]);
        assert_eq!(transmitter.usage().airtime.as_millis(), 1350);
    }

    #[test]
    fn what_breaks_the_duty_cycle_is_refused_and_counted() {
        let (mut transmitter, radio) = (Transmitter::default(), SLOW.with_duty_cycle(10));
        let ends = [0, 0, 9999, 10_000].map(|at| send(&mut transmitter, radio, at, 100));
        assert_eq!(ends, [Some(100), None, None, Some(10_100)]);
        let usage = transmitter.usage();
        assert_eq!((usage.datagrams, usage.bytes, usage.refused), (2, 200, 2));
    }

    #[test]
    fn a_split_datagram_pays_for_each_frame() {
        let medium = Some(SLOW.with_frame_size(20));
        let on_air = Transmitter::default()
            .send(medium, Instant::ZERO, 96)
            .unwrap();
        assert_eq!((on_air.frames, on_air.until.as_millis()), (6, 102));
    }
}

//! The devices that an update is offered to.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use hybrid_kem::NodeId;
use sha2::{Digest, Sha256};

use crate::spelled::Id;

/// The listed devices, and a share of all the others.
#[derive(Clone)]
pub(super) struct Audience {
    ids: BTreeSet<NodeId>,
    percent: f64,
}

impl Audience {
    /// With neither setting, it is every device.
    pub(super) fn new(ids: Option<&[Id]>, percent: Option<f64>) -> Result<Self> {
        let percent = percent.unwrap_or(if ids.is_some() { 0.0 } else { 100.0 });
        ensure!((0.0..=100.0).contains(&percent), "`percent` is 0 to 100");
        let ids = ids.unwrap_or_default().iter().map(|id| id.0).collect();
        Ok(Self { ids, percent })
    }

    pub(super) fn includes(&self, id: NodeId) -> bool {
        self.ids.contains(&id) || rank(id) < self.percent
    }
}

/// A device's place in the queue, from 0 up to but not including 100. It follows from the id alone,
/// so that all gateways agree, and raising a percentage only adds devices. The hash spreads ids
/// that a production line gave out in sequence.
fn rank(id: NodeId) -> f64 {
    let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(id.to_bytes()).into();
    100.0 * f64::from(u32::from_be_bytes([a, b, c, d])) / (f64::from(u32::MAX) + 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(ids: Option<&[Id]>, percent: Option<f64>) -> BTreeSet<u64> {
        let audience = Audience::new(ids, percent).unwrap();
        (0..10_000)
            .filter(|&id| audience.includes(id.into()))
            .collect()
    }

    #[test]
    fn a_percentage_is_that_share_and_only_grows() {
        let mut earlier = BTreeSet::new();
        for percent in [0.0, 0.5, 10.0, 50.0, 99.0, 100.0] {
            let (chosen, share) = (members(None, Some(percent)), percent / 100.0);
            let deviation = f64::sqrt(10_000.0 * share * (1.0 - share));
            assert!((chosen.len() as f64 - 10_000.0 * share).abs() <= 4.0 * deviation);
            assert!(chosen.is_superset(&earlier));
            earlier = chosen;
        }
    }

    #[test]
    fn listed_ids_are_added_to_the_share() {
        let listed = [Id(7.into())];
        assert_eq!(members(None, None).len(), 10_000);
        assert_eq!(members(Some(&[]), None).len(), 0);
        assert_eq!(members(Some(&listed), None), [7].into());
        let share = members(None, Some(1.0));
        assert!(!share.contains(&7));
        assert_eq!(members(Some(&listed), Some(1.0)), &share | &[7].into());
        for percent in [-1.0, 100.5, f64::NAN] {
            assert!(Audience::new(None, Some(percent)).is_err());
        }
    }

    /// Gateways of different releases must choose the same devices.
    #[test]
    fn the_rank_is_the_start_of_the_ids_hash() {
        // SHA-256 of eight zero bytes begins af5570f5.
        assert_eq!(rank(0.into()), 100.0 * 2_941_612_277.0 / 4_294_967_296.0);
    }
}

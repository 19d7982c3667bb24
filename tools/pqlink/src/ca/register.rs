//! The record of what an issuer has signed, and of what it has withdrawn.

use std::collections::BTreeSet;

use hybrid_kem::NodeId;
use hybrid_kem::fleet::RevocationList;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::batch::Role;
use crate::spelled;

/// The status of a credential that nodes accept.
pub(super) const VALID: &str = "valid";
pub(super) const EXPIRED: &str = "expired";

/// `register.json`. It is version 2 if it has a field that version 1 lacks, which are the optional
/// ones.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Register {
    pub(super) version: u8,
    /// The version of the last revocation list, so that restoring an older one is noticed.
    pub(super) list_version: u64,
    /// The ids on the list that may be enrolled again. Any others there are denied for good.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) barred: BTreeSet<spelled::Spelled<NodeId>>,
    /// After a restore: credentials of this generation and earlier may be missing below.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) incomplete_through: Option<u32>,
    /// After a restore: where the serials go on, in place of after the last credential's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) next_serial: Option<u32>,
    pub(super) credentials: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) serial: u32,
    #[serde(with = "spelled")]
    pub(super) id: NodeId,
    #[serde(with = "spelled")]
    pub(super) role: Role,
    #[serde(with = "spelled")]
    pub(super) kem: hybrid_kem::Kem,
    pub(super) fingerprint: String,
    pub(super) generation: u32,
    pub(super) not_after: Option<u64>,
    pub(super) recovery_id: Option<spelled::Spelled<NodeId>>,
    pub(super) name: String,
}

/// The contents of a revocation list.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Withdrawn {
    pub(super) version: u64,
    pub(super) min_generation: u32,
    pub(super) serials: BTreeSet<u32>,
    pub(super) ids: BTreeSet<NodeId>,
}

impl From<RevocationList<'_>> for Withdrawn {
    fn from(list: RevocationList<'_>) -> Self {
        Self {
            version: list.version(),
            min_generation: list.min_generation(),
            serials: list.serials().collect(),
            ids: list.ids().collect(),
        }
    }
}

impl Register {
    pub(super) const LATEST_VERSION: u8 = 2;

    /// The oldest version that holds it, so that earlier releases can read it for as long as possible.
    pub(super) fn least_version(&self) -> u8 {
        let restored = self.incomplete_through.or(self.next_serial).is_some();
        if restored || !self.barred.is_empty() {
            2
        } else {
            1
        }
    }
}

impl Entry {
    pub(super) fn status(&self, withdrawn: &Withdrawn) -> &'static str {
        let now = Timestamp::now().as_second().unsigned_abs();
        if withdrawn.serials.contains(&self.serial) || withdrawn.ids.contains(&self.id) {
            "revoked"
        } else if self.generation < withdrawn.min_generation {
            "withdrawn"
        } else if self.not_after.is_some_and(|last| now > last) {
            EXPIRED
        } else {
            VALID
        }
    }
}

//! Keeping the indexes in step with the rows.

use crate::Instant;
use crate::storage::{Index, Kind};

/// The index entries that a row has, apart from the one under its peer's id.
#[derive(Clone, Copy)]
pub(super) struct Filing {
    pub(super) sids: [Option<u32>; 2],
    pub(super) deadline: Instant,
    pub(super) transmit: bool,
    /// The row's place in the queue for KEM work.
    pub(super) work: Option<Instant>,
}

impl Filing {
    pub(super) const NONE: Self = Self {
        sids: [None; 2],
        deadline: Instant::NEVER,
        transmit: false,
        work: None,
    };

    fn entries(&self) -> [(Kind, Option<u64>); 5] {
        [
            (Kind::Sid, self.sids[0].map(u64::from)),
            (Kind::Sid, self.sids[1].map(u64::from)),
            (
                Kind::Timer,
                (self.deadline != Instant::NEVER).then_some(self.deadline.as_millis()),
            ),
            (Kind::Transmit, self.transmit.then_some(0)),
            (Kind::Work, self.work.map(Instant::as_millis)),
        ]
    }

    #[inline(never)]
    pub(super) fn update(&mut self, index: &mut impl Index, row: u32, new: Self) {
        let (old_entries, new_entries) = (self.entries(), new.entries());
        // All removals come first, since a replaced session's id moves from one place to the other.
        for (from, to, present) in [
            (&old_entries, &new_entries, false),
            (&new_entries, &old_entries, true),
        ] {
            for (entry, other) in from.iter().zip(to) {
                if let (&(kind, Some(key)), true) = (entry, entry != other) {
                    index.set(kind, key, row, present);
                }
            }
        }
        *self = new;
    }
}

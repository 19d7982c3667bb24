//! What a store holds, and the records in which that is written. This is version 1 of the format.

use core::ops::Range;

use hybrid_kem::fleet::IssuerId;
use hybrid_kem::messages::{ChannelId, Mark, Name};

use crate::codec::{CRC, Fields};
use crate::manifest::UpdateId;
use crate::wire::Stage;
use crate::{MAX_ISSUERS, MAX_UPDATE_KEYS, WRITE_UNIT};

pub(super) const VERSION: u8 = 1;
/// `trng_pool::Seed::LEN`.
pub(super) const SEED_LEN: usize = 40;

/// Bytes in the flash that never change once they are written. An empty span is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Span {
    pub(crate) at: u32,
    pub(crate) len: u32,
}

/// The kinds of record. The last of each kind in the log is the one that counts. Each has four bits set, so
/// a byte that is programmed in part never reads as another kind.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// All that must change together. It is also a half's first record, which makes the half valid.
    State = b'V' as isize,
    Mark = b'M' as isize,
    Seed = b'S' as isize,
    Outbox = b'N' as isize,
}

#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub(crate) state: State,
    /// What has been taken of the gateway's messages.
    pub(crate) mark: Option<Mark>,
    pub(crate) outbox: Outbox,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct State {
    pub(crate) version: u8,
    /// Counts the changes of half.
    pub(crate) epoch: u32,
    /// The KEM's byte, the 64-byte seed and the public key.
    pub(crate) identity: Span,
    pub(crate) root: Span,
    pub(crate) credential: Span,
    /// A renewal that has yet to bring a session up.
    pub(crate) next_credential: Span,
    /// Boots without retained memory since that came, by which it and the credential take turns.
    pub(crate) renewal_boots: u8,
    /// Without gaps, the oldest first.
    pub(crate) issuers: [Issuer; MAX_ISSUERS],
    pub(crate) update_keys: [Span; MAX_UPDATE_KEYS],
    pub(crate) update: Update,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Issuer {
    pub(super) id: [u8; 8],
    pub(crate) key: Span,
    pub(crate) list: Span,
    /// Of the key and the list, as they were when the list verified.
    pub(super) checksum: u32,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Update {
    pub(crate) stage: Stage,
    /// In [`Stage::Ready`], whether the bootloader has been told.
    pub(crate) is_activated: bool,
    pub(crate) manifest: Span,
    pub(crate) id: UpdateId,
    pub(crate) size: u32,
    /// The slot has the image up to this page boundary.
    pub(crate) checkpoint: u32,
    /// The highest versions that have been installed and rolled back.
    pub(crate) installed: u64,
    pub(crate) rolled_back: u64,
}

/// Messages that wait in flash. Each is `earlier:4 | len:4 | data`, where `earlier` is the place of
/// the one before it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outbox {
    pub(super) newest: u32,
    pub(crate) count: u32,
    /// The flash that they take.
    pub(super) bytes: u32,
    /// The oldest one's name, once it may have been sent.
    pub(crate) name: Option<Name>,
}

impl Span {
    pub(crate) const NONE: Self = Self { at: 0, len: 0 };

    pub(crate) fn is_some(self) -> bool {
        self.len > 0
    }

    pub(super) fn range(self) -> Range<usize> {
        self.at as usize..self.at.saturating_add(self.len) as usize
    }

    /// The flash that it takes.
    pub(super) fn footprint(self) -> usize {
        (self.len as usize).next_multiple_of(WRITE_UNIT)
    }

    pub(crate) fn walk(&mut self, fields: &mut Fields<'_>) {
        fields.u32(&mut self.at);
        fields.u32(&mut self.len);
    }
}

impl Issuer {
    pub(crate) fn new(id: IssuerId, key: Span) -> Self {
        let (id, list) = (id.to_bytes(), Span::NONE);
        Self {
            id,
            key,
            list,
            checksum: 0,
        }
    }

    /// Takes a list that has verified.
    pub(super) fn set_list(&mut self, list: Span, flash: &[u8]) {
        self.list = list;
        self.checksum = self.checksum_in(flash);
    }

    pub(super) fn checksum_in(&self, flash: &[u8]) -> u32 {
        let mut digest = CRC.digest();
        for span in [self.key, self.list] {
            digest.update(flash.get(span.range()).unwrap_or_default());
        }
        digest.finalize()
    }

    pub(crate) fn id(&self) -> IssuerId {
        IssuerId::new(self.id)
    }
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::State, Self::Mark, Self::Seed, Self::Outbox];
    pub(super) const MAX_LEN: usize = Self::State.len();

    pub(super) const fn len(self) -> usize {
        WRITE_UNIT
            * match self {
                Self::State => 6,
                Self::Seed => 2,
                Self::Mark | Self::Outbox => 1,
            }
    }
}

impl State {
    pub(crate) fn issuers(&self) -> impl Iterator<Item = &Issuer> + Clone {
        self.issuers.iter().filter(|it| it.key.is_some())
    }

    pub(crate) fn issuer_mut(&mut self, id: IssuerId) -> Option<&mut Issuer> {
        (self.issuers.iter_mut()).find(|it| it.key.is_some() && it.id() == id)
    }

    pub(super) fn spans(&mut self) -> impl Iterator<Item = &mut Span> {
        let own = [
            &mut self.identity,
            &mut self.root,
            &mut self.credential,
            &mut self.next_credential,
        ];
        let issuers = self
            .issuers
            .iter_mut()
            .flat_map(|it| [&mut it.key, &mut it.list]);
        let updates = self
            .update_keys
            .iter_mut()
            .chain([&mut self.update.manifest]);
        own.into_iter().chain(issuers).chain(updates)
    }

    fn walk(&mut self, fields: &mut Fields<'_>) {
        fields.u8(&mut self.version);
        fields.u32(&mut self.epoch);
        self.spans().for_each(|span| span.walk(fields));
        self.issuers
            .iter_mut()
            .for_each(|it| fields.bytes(&mut it.id));
        fields.u8(&mut self.renewal_boots);
        let (mut stage, update) = (self.update.stage as u8, &mut self.update);
        fields.u8(&mut stage);
        update.stage = Stage::ALL
            .get(usize::from(stage))
            .copied()
            .unwrap_or_default();
        fields.flag(&mut update.is_activated);
        fields.u64(&mut update.id.version);
        fields.bytes(&mut update.id.image);
        fields.u32(&mut update.size);
        fields.u32(&mut update.checkpoint);
        fields.u64(&mut update.installed);
        fields.u64(&mut update.rolled_back);
        (self.issuers.iter_mut()).for_each(|it| fields.u32(&mut it.checksum));
    }
}

impl Contents {
    /// A record is its kind, these fields, zeros and a checksum. A flow of zero is none.
    pub(super) fn walk(&mut self, kind: Kind, seed: &mut [u8; SEED_LEN], fields: &mut Fields<'_>) {
        fields.u8(&mut { kind as u8 });
        match kind {
            Kind::State => self.state.walk(fields),
            Kind::Seed => fields.bytes(seed),
            Kind::Mark => {
                let mut mark = self.mark.unwrap_or(Mark {
                    flow: 0,
                    since: 0,
                    next: 0,
                });
                fields.u64(&mut mark.flow);
                fields.u32(&mut mark.since);
                fields.u32(&mut mark.next);
                self.mark = (mark.flow != 0).then_some(mark);
            }
            Kind::Outbox => {
                let Outbox {
                    newest,
                    count,
                    bytes,
                    name,
                } = &mut self.outbox;
                let (mut flow, mut number) = name.map_or((0, 0), |it| (it.flow, it.number));
                [newest, count, bytes]
                    .into_iter()
                    .for_each(|it| fields.u32(it));
                fields.u64(&mut flow);
                fields.u32(&mut number);
                let channel = ChannelId::APPLICATION;
                *name = (flow != 0).then_some(Name {
                    flow,
                    channel,
                    number,
                });
            }
        }
    }
}

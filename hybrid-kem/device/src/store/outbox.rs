//! The messages that wait in flash.

use hybrid_kem::messages::Name;

use super::contents::Outbox;
use super::{Contents, Kind, Span, Store};
use crate::codec::Reader;
use crate::flash::Chunk;
use crate::{Error, Flash, WRITE_UNIT};

const HEADER_LEN: u32 = 8;

impl<F: Flash> Store<F> {
    /// How many messages wait in flash.
    pub fn waiting(&self) -> u32 {
        self.contents.outbox.count
    }

    /// They may take an eighth of a half, which leaves room for lists and updates.
    pub(crate) fn push(&mut self, data: &[u8]) -> Result<(), Error> {
        let len = (data.len() as u32).saturating_add(HEADER_LEN);
        let footprint = Span { at: 0, len }.footprint();
        if self.contents.outbox.bytes as usize + footprint > self.flash.bytes().len() / 16 {
            return Err(hybrid_kem::messages::Error::Full.into());
        }
        // Reserving may move the earlier ones.
        let entry = self.reserve(len)?;
        let mut outbox = self.contents.outbox;
        let header = [outbox.newest, len].map(u32::to_be_bytes);
        self.program_parts(entry.at as usize, &[header.as_flattened(), data])?;
        (outbox.newest, outbox.count) = (entry.at, outbox.count + 1);
        outbox.bytes += footprint as u32;
        self.set_outbox(outbox)
    }

    /// The oldest message, with its name if it has one.
    pub(crate) fn front(&self) -> Option<(&[u8], Option<Name>)> {
        let data = self.bytes(self.oldest()?).get(HEADER_LEN as usize..)?;
        Some((data, self.contents.outbox.name))
    }

    pub(crate) fn name_front(&mut self, name: Name) -> Result<(), Error> {
        let name = Some(name);
        self.set_outbox(Outbox {
            name,
            ..self.contents.outbox
        })
    }

    pub(crate) fn pop(&mut self) -> Result<(), Error> {
        let (oldest, outbox) = (self.oldest().ok_or(Error::Damaged)?, self.contents.outbox);
        self.set_outbox(Outbox {
            count: outbox.count - 1,
            bytes: outbox.bytes.saturating_sub(oldest.footprint() as u32),
            name: None,
            ..outbox
        })
    }

    fn set_outbox(&mut self, outbox: Outbox) -> Result<(), Error> {
        self.commit(
            Kind::Outbox,
            Contents {
                outbox,
                ..self.contents
            },
        )
    }

    /// The message at this place, and the place of the one before it, which is higher.
    fn entry(&self, at: u32) -> Option<(Span, u32)> {
        let mut header = Reader(self.bytes(Span {
            at,
            len: HEADER_LEN,
        }));
        let (earlier, len) = (header.u32()?, header.u32()?);
        let entry = Span { at, len };
        (len >= HEADER_LEN && entry.range().end <= self.half.end).then_some((entry, earlier))
    }

    fn oldest(&self) -> Option<Span> {
        let Outbox { newest, count, .. } = self.contents.outbox;
        let earlier = |at, _| {
            self.entry(at)
                .map(|it| it.1)
                .filter(|&earlier| earlier > at)
        };
        Some(
            self.entry((0..count.checked_sub(1)?).try_fold(newest, earlier)?)?
                .0,
        )
    }

    /// Copies the messages to below `floor` in the other half, and returns the new floor.
    pub(super) fn move_outbox(
        &mut self,
        outbox: &mut Outbox,
        floor: usize,
    ) -> Result<usize, Error> {
        let lowest = floor - outbox.bytes as usize;
        let (mut from, mut to) = (
            core::mem::replace(&mut outbox.newest, lowest as u32),
            lowest,
        );
        for _ in 0..outbox.count {
            let entry = self.entry(from).filter(|it| to + it.0.footprint() <= floor);
            let (entry, earlier) = entry.ok_or(Error::Damaged)?;
            let next = to + entry.footprint();
            let mut first = Chunk::of(self.bytes(entry));
            let unit = first.units(WRITE_UNIT);
            unit[..4].copy_from_slice(&(next as u32).to_be_bytes());
            self.write_units(to, unit)?;
            let rest = Span {
                at: from + WRITE_UNIT as u32,
                len: entry.len.saturating_sub(WRITE_UNIT as u32),
            };
            self.copy(rest, to + WRITE_UNIT)?;
            (from, to) = (earlier, next);
        }
        Ok(lowest)
    }
}

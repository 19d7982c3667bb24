//! A device's flash: two halves, of which one is in use.
//!
//! ```text
//! | State | record | record | ...  erased  ... | blob | blob | blob |
//! ```
//!
//! Small records are appended from the start, and blobs (keys, credentials, lists) from the end. A
//! blob counts only once a record names it, so one can arrive in pieces, be verified where it lies and
//! be dropped, and any change is one record. When the two meet, what is live moves to the other half,
//! whose first record is written last. A power cut therefore leaves the contents from before a change
//! or from after it.
//!
//! `sequential-storage` would not do: its items are shorter than a page, and cannot be used in place.

mod contents;
mod identity;
mod outbox;

use core::fmt;
use core::ops::Range;

use hybrid_kem::Shared;
use hybrid_kem::messages::Mark;
use zeroize::Zeroizing;

pub(crate) use self::contents::{Contents, Issuer, Kind, Span, State, Update};
use self::contents::{SEED_LEN, VERSION};
use crate::codec::{Fields, checked};
use crate::flash::Chunk;
use crate::{Error, Flash, WRITE_UNIT};

/// In less, a device that trusted a second issuer would have no room for the update that retires the first.
const HALF_LENS: Range<usize> = 20 << 10..(16 << 20) + 1;
/// What stays erased after the log, so that a scan never runs into a blob, whose bytes a hostile
/// gateway may have chosen, even past a record whose length a power cut has garbled.
const GUARD: usize = Kind::MAX_LEN + WRITE_UNIT;
/// The room for records that a blob must leave, or each record would cost an erasure.
const HEADROOM: usize = 1024;
/// Where a half's first record is repeated. Without that, one decayed bit in it would bring back the other
/// half, with its older lists and keys.
const COPY_AT: usize = 10 * WRITE_UNIT;
/// The records that begin a half.
const FIRST_RECORDS: usize = COPY_AT + Kind::State.len();

/// What a device keeps in flash. It is safe against a power cut at any write or erasure.
///
/// A half of 32 KiB holds two issuers, three update keys and a list of 1,000 serials, while a second
/// such list arrives. The secrets in it are as private as the flash is.
pub struct Store<F> {
    flash: F,
    contents: Contents,
    seed: Zeroizing<[u8; SEED_LEN]>,
    /// The half in use. It is empty while neither is valid.
    half: Range<usize>,
    /// Where the next record goes.
    end: usize,
    /// The lowest blob, once it has been looked for.
    floor: Option<usize>,
    /// The log may end in a torn record, and only the last may be one.
    is_torn: bool,
}

impl<F: Flash> Store<F> {
    /// Reads the flash, and writes nothing. Flash that holds no store opens as an empty one.
    ///
    /// # Errors
    /// [`Error::Layout`], [`Error::UnknownFormat`] or [`Error::Damaged`].
    pub fn open(flash: F) -> Result<Self, Error> {
        let len = flash.bytes().len() / 2;
        if !HALF_LENS.contains(&len) || !flash.bytes().len().is_multiple_of(2 * Chunk::LEN) {
            return Err(Error::Layout);
        }
        let mut store = Self {
            flash,
            contents: Contents::default(),
            seed: [0; _].into(),
            half: 0..0,
            end: 0,
            floor: None,
            is_torn: true,
        };
        let mut epoch = 0;
        for start in [0, len] {
            let is_valid =
                store.load(Kind::State, start) || store.load(Kind::State, start + COPY_AT);
            let state = is_valid.then_some(&store.contents.state);
            match state {
                Some(state) if state.version != VERSION => return Err(Error::UnknownFormat),
                Some(state) if state.epoch > epoch => {
                    (store.half, epoch) = (start..start + len, state.epoch)
                }
                _ => {}
            }
        }
        if epoch == 0 {
            return Ok(store);
        }
        store.replay()?;
        // Otherwise the next half would not count as the newer, and a reset would undo the change.
        if store.epoch() != epoch || epoch == u32::MAX {
            return Err(Error::Damaged);
        }
        Ok(store)
    }

    /// Finds the last record of each kind, and loads it.
    fn replay(&mut self) -> Result<(), Error> {
        let log = self
            .flash
            .bytes()
            .get(..self.half.end - GUARD)
            .ok_or(Error::Layout)?;
        // The first record is passed over unread, since it may be the one that has decayed.
        let (mut places, mut last) = ([Some(self.half.start), None, None, None], None);
        let mut at = self.half.start + Kind::State.len();
        while let Some(index) = Kind::ALL
            .iter()
            .position(|&it| Some(&(it as u8)) == log.get(at))
        {
            last = Some((index, at, places[index].replace(at)));
            at += Kind::ALL[index].len();
        }
        (self.end, self.is_torn) = (at, !self.is_erased(at..at + GUARD));
        if let Some((index, start, earlier)) = last
            && log.get(start..at).and_then(checked).is_none()
        {
            (places[index], self.is_torn) = (earlier, true);
        }
        for (kind, place) in Kind::ALL.into_iter().zip(places) {
            if place.is_some_and(|at| !self.load(kind, at)) {
                return Err(Error::Damaged);
            }
        }
        let half = self.half.clone();
        let is_inside = |it: &mut Span| {
            !it.is_some() || half.start < it.range().start && it.range().end <= half.end
        };
        self.contents
            .state
            .spans()
            .all(is_inside)
            .then_some(())
            .ok_or(Error::Damaged)
    }

    fn load(&mut self, kind: Kind, at: usize) -> bool {
        let stored = self.flash.bytes().get(at..at + kind.len());
        let Some(stored) = stored.filter(|it| it.first() == Some(&(kind as u8))) else {
            return false;
        };
        let mut buffer = Zeroizing::new([0; Kind::MAX_LEN]);
        let record = &mut buffer[..kind.len()];
        record.copy_from_slice(stored);
        Fields::load(record, |fields| {
            self.contents.walk(kind, &mut self.seed, fields)
        })
    }

    /// Whether the flash holds no store.
    pub fn is_empty(&self) -> bool {
        self.half.is_empty()
    }

    /// What has been taken of the gateway's messages.
    pub fn mark(&self) -> Option<Mark> {
        self.contents.mark
    }

    /// Mixes the stored seed into the pool, having replaced it, so that no two boots use one seed
    /// however they end and whatever is reflashed. The first call stores one that the pool draws.
    ///
    /// The seed earns no credit. Each call writes 64 bytes, so make it at cold boots only.
    ///
    /// # Errors
    /// [`Error::Random`] or [`Error::Flash`].
    #[cfg(feature = "trng-pool")]
    pub fn seed<S: trng_pool::Sources, P: trng_pool::profile::Profile>(
        &mut self,
        pool: &mut trng_pool::Pool<S, P>,
    ) -> Result<(), Error> {
        let stored = trng_pool::Seed::from_bytes(&*self.seed);
        let mut replace = |next: &trng_pool::Seed| {
            *self.seed = *next.as_bytes();
            self.commit(Kind::Seed, self.contents.clone())
        };
        match stored {
            Ok(seed) => pool
                .restore_seed(seed, replace)
                .map_err(|error| match error {
                    trng_pool::Error::SeedNotReplaced => Error::Flash,
                    _ => Error::Random,
                }),
            Err(_) => replace(&pool.next_seed().map_err(|_| Error::Random)?),
        }
    }

    pub(crate) fn state(&self) -> &State {
        &self.contents.state
    }

    /// Changes when the blobs have moved, and one that no record names has been dropped.
    pub(crate) fn epoch(&self) -> u32 {
        self.contents.state.epoch
    }

    pub(crate) fn bytes(&self, span: Span) -> &[u8] {
        self.flash.bytes().get(span.range()).unwrap_or_default()
    }

    /// The span of bytes that came from [`bytes`](Self::bytes).
    pub(crate) fn span_of(&self, part: &[u8]) -> Span {
        let at = part
            .as_ptr()
            .addr()
            .wrapping_sub(self.flash.bytes().as_ptr().addr());
        Span {
            at: at as u32,
            len: part.len() as u32,
        }
    }

    /// The caller gives the link new copies whenever the [`epoch`](Self::epoch) has changed.
    #[allow(unsafe_code, reason = "the link reads its keys in place")]
    pub(crate) fn lend(&self, span: Span) -> Shared<'static, [u8]> {
        // SAFETY: a half is erased only at the second change of epoch after it was in use.
        unsafe { self.flash.lend(span.range()) }
    }

    pub(crate) fn set_state(&mut self, state: State) -> Result<(), Error> {
        self.commit(
            Kind::State,
            Contents {
                state,
                ..self.contents
            },
        )
    }

    pub(crate) fn set_mark(&mut self, mark: Mark) -> Result<(), Error> {
        let mark = Some(mark);
        self.commit(
            Kind::Mark,
            Contents {
                mark,
                ..self.contents
            },
        )
    }

    /// Makes `contents` the store's. They differ from the present ones only in this kind of record.
    fn commit(&mut self, kind: Kind, mut contents: Contents) -> Result<(), Error> {
        if self.is_torn || self.end + kind.len() + GUARD > self.floor() {
            return self.change_half(contents);
        }
        self.is_torn = true;
        self.write_record(kind, &mut contents, self.end)?;
        (self.contents, self.end, self.is_torn) = (contents, self.end + kind.len(), false);
        Ok(())
    }

    /// The blobs that it names must be in the flash first.
    fn write_record(
        &mut self,
        kind: Kind,
        contents: &mut Contents,
        at: usize,
    ) -> Result<(), Error> {
        let mut buffer = Zeroizing::new([0; Kind::MAX_LEN]);
        let record = &mut buffer[..kind.len()];
        Fields::save(record, |fields| contents.walk(kind, &mut self.seed, fields));
        self.flash.sync()?;
        self.program(at, record)?;
        self.flash.sync()
    }

    fn change_half(&mut self, mut contents: Contents) -> Result<(), Error> {
        let len = self.flash.bytes().len() / 2;
        let half = if self.half.end == len {
            len..2 * len
        } else {
            0..len
        };
        if footprint(&mut contents) + GUARD > len {
            return Err(Error::NoRoom);
        }
        // If this fails, the other half may have become the valid one all the same.
        self.is_torn = true;
        self.flash.erase(half.clone())?;
        if !self.is_erased(half.clone()) {
            return Err(Error::Flash);
        }
        let mut floor = half.end;
        for span in contents.state.spans().filter(|it| it.is_some()) {
            floor -= span.footprint();
            self.copy(*span, floor)?;
            span.at = floor as u32;
        }
        floor = self.move_outbox(&mut contents.outbox, floor)?;
        (contents.state.version, contents.state.epoch) = (VERSION, self.epoch() + 1);
        let mut end = half.start + Kind::State.len();
        for kind in [Kind::Mark, Kind::Seed, Kind::Outbox] {
            self.write_record(kind, &mut contents, end)?;
            end += kind.len();
        }
        self.write_record(Kind::State, &mut contents, half.start)?;
        // The change is made, whether or not its copy can be written.
        self.is_torn = self.write_record(Kind::State, &mut contents, end).is_err();
        (self.contents, self.half, self.floor) = (contents, half, Some(floor));
        self.end = end + Kind::State.len();
        Ok(())
    }

    /// Makes room for a blob. It is lost at the next change of [`epoch`](Self::epoch), unless a record
    /// names it by then.
    pub(crate) fn reserve(&mut self, len: u32) -> Result<Span, Error> {
        let half_len = self.flash.bytes().len() / 2;
        let needed = Span {
            at: 0,
            len: len.min(half_len as u32),
        }
        .footprint();
        if footprint(&mut self.contents) + HEADROOM + needed > half_len {
            return Err(Error::NoRoom);
        } else if self.is_torn || self.end + HEADROOM + needed > self.floor() {
            self.change_half(self.contents.clone())?;
        }
        let at = self.floor() - needed;
        self.floor = Some(at);
        Ok(Span { at: at as u32, len })
    }

    /// Writes part of a reserved blob, which is whole [units](WRITE_UNIT) unless it is the last.
    pub(crate) fn fill(&mut self, blob: Span, offset: u32, bytes: &[u8]) -> Result<(), Error> {
        let fits = (offset as usize).saturating_add(bytes.len()) <= blob.len as usize;
        fits.then_some(()).ok_or(Error::Malformed)?;
        self.program((blob.at + offset) as usize, bytes)
    }

    /// Writes the concatenation of `parts` as a new blob.
    pub(crate) fn add(&mut self, parts: &[&[u8]]) -> Result<Span, Error> {
        let len = parts.iter().map(|part| part.len()).sum::<usize>();
        let blob = self.reserve(len.try_into().map_err(|_| Error::NoRoom)?)?;
        self.program_parts(blob.at as usize, parts)?;
        Ok(blob)
    }

    fn program_parts(&mut self, at: usize, parts: &[&[u8]]) -> Result<(), Error> {
        let mut bytes = parts.iter().copied().flatten();
        for at in (at..).step_by(Chunk::LEN) {
            let mut chunk = Chunk::erased();
            let len = (chunk.units(Chunk::LEN).iter_mut().zip(&mut bytes))
                .map(|(to, from)| *to = *from)
                .count();
            if len == 0 {
                break;
            }
            self.write_units(at, chunk.units(len))?;
        }
        Ok(())
    }

    fn program(&mut self, at: usize, bytes: &[u8]) -> Result<(), Error> {
        self.program_parts(at, &[bytes])
    }

    fn copy(&mut self, from: Span, to: usize) -> Result<(), Error> {
        for offset in (0..from.len as usize).step_by(Chunk::LEN) {
            let rest = self.bytes(from).get(offset..).ok_or(Error::Damaged)?;
            let (mut chunk, len) = (Chunk::of(rest), rest.len());
            self.write_units(to + offset, chunk.units(len))?;
        }
        Ok(())
    }

    fn write_units(&mut self, at: usize, units: &[u8]) -> Result<(), Error> {
        let place = at..at + units.len();
        let written = match self.is_erased(place.clone()) {
            // Left unwritten, a unit that looks erased after a reset really is.
            true if units.iter().fold(0xff, |all, byte| all & byte) == 0xff => Ok(()),
            true => self.flash.write(at, units),
            false => Err(Error::Flash),
        };
        let stored = self.flash.bytes().get(place).ok_or(Error::Flash)?;
        let differences = stored
            .iter()
            .zip(units)
            .fold(0, |any, (a, b)| any | (a ^ b));
        let outcome = written.and((differences == 0).then_some(()).ok_or(Error::Flash));
        self.is_torn |= outcome.is_err();
        outcome
    }

    fn is_erased(&self, range: Range<usize>) -> bool {
        let bytes = self.flash.bytes().get(range);
        bytes.is_some_and(|it| it.iter().fold(0xff, |all, byte| all & byte) == 0xff)
    }

    /// It is below any blob that was being written when the power failed, and any that a record names.
    fn floor(&mut self) -> usize {
        if let Some(floor) = self.floor {
            return floor;
        }
        let named = self
            .contents
            .state
            .spans()
            .filter(|it| it.is_some())
            .map(|it| it.at as usize)
            .min();
        let top = named.map_or(self.half.end, |at| at - at % WRITE_UNIT);
        let mut units = (self.end..top).step_by(WRITE_UNIT);
        let floor = units.find(|&at| !self.is_erased(at..at + WRITE_UNIT));
        *self.floor.insert(floor.unwrap_or(top))
    }
}

/// What these contents take of a fresh half.
fn footprint(contents: &mut Contents) -> usize {
    let blobs = contents
        .state
        .spans()
        .map(|span| span.footprint())
        .sum::<usize>();
    FIRST_RECORDS + blobs + contents.outbox.bytes as usize
}

impl<F> fmt::Debug for Store<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("half", &self.half)
            .finish_non_exhaustive()
    }
}

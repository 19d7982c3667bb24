//! A session at rest in retained RAM. `docs/internals/tls.md` gives the layout.

use core::fmt;
use core::time::Duration;

use subtle::ConstantTimeEq;
use zeroize::Zeroize;

use super::Client;
use super::epoch::{ReadEpoch, WriteEpoch};
use super::record::FIRST_APPLICATION_EPOCH;
use super::replay::Window;
use crate::config::Trust;
use crate::error::require;
use crate::handshake::{ConnectionId, suite};
use crate::name::Name;
use crate::provider::{Provider, RunningHash, Secret};
use crate::schedule::TrafficSecret;
use crate::time::millis;
use crate::wire::{Reader, Writer};
use crate::{Calendar, Config, Error, Instant, Misbehaviour, ResumeError, SuspendError};

const VERSION: u8 = 1;
const DAMAGED: Error = Error::Misbehaved(Misbehaviour::Malformed);

/// The RAM that holds a session through deep sleep: RTC memory, backup SRAM, a `.noinit` section.
///
/// A snapshot exists only inside this memory. Suspending moves the session in, and resuming erases
/// it before any record is sent or accepted. So a reset at any point leaves at most one copy, and
/// no nonce repeats.
///
/// **Never copy the bytes, and never give it flash or anything else that can be rolled back.** They
/// are the session's keys, in the clear.
pub struct Retained<'m> {
    memory: &'m mut [u8; Retained::LEN],
    flush: fn(&[u8]),
}

impl<'m> Retained<'m> {
    /// The bytes of memory needed, with room for later formats.
    pub const LEN: usize = 384;

    /// Takes over memory that no write-back cache stands before. Any contents are safe.
    pub const fn uncached(memory: &'m mut [u8; Retained::LEN]) -> Self {
        Self::with_flush(memory, |_| {})
    }

    /// The same for cached memory. `flush` must not return until the bytes have reached the RAM.
    pub const fn with_flush(memory: &'m mut [u8; Retained::LEN], flush: fn(&[u8])) -> Self {
        Self { memory, flush }
    }

    /// Destroys any snapshot. Call it after a sleep whose length is not known.
    pub fn erase(&mut self) {
        self.memory.zeroize();
        self.commit();
    }

    fn commit(&mut self) {
        zeroize::optimization_barrier(self.memory);
        core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
        (self.flush)(self.memory);
    }
}

impl fmt::Debug for Retained<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retained").finish_non_exhaustive()
    }
}

impl<'a, P: Provider> Client<'a, P> {
    /// Moves the session into `retained`, once [`is_idle`](Self::is_idle). The server is not told,
    /// and this client fails from then on with [`Error::Suspended`].
    pub fn suspend(
        &mut self,
        now: Instant,
        retained: &mut Retained<'_>,
    ) -> Result<(), SuspendError> {
        let is_open = self.closure.check_writable().is_ok() && !self.closure.is_read_closed();
        require(
            is_open && self.handshake.is_established(),
            SuspendError::NotConnected,
        )?;
        require(self.is_idle(), SuspendError::Busy)?;
        retained.erase();
        if let Some((body, tag)) = retained.memory.split_last_chunk_mut() {
            Writer::window(body, 0, &|out| self.store(now, out));
            *tag = checksum(self.handshake.config(), body);
        }
        self.fail(Error::Suspended);
        retained.commit();
        Ok(())
    }

    /// Takes the session out of `retained`, which is erased whatever the outcome. `config` must
    /// trust and name the same server as before, and `slept` is the time since
    /// [`suspend`](Self::suspend). The clock may have begun again.
    ///
    /// The server may have forgotten the session, and DTLS cannot say so: if no answer comes, start
    /// a new client. Without a connection id, the session also needs its old address and port.
    ///
    /// The client is returned with its keys in it, so each move of it can leave a copy of them.
    pub fn resume(
        provider: P,
        config: Config<'a>,
        buffer: &'a mut [u8],
        now: Instant,
        retained: &mut Retained<'_>,
        slept: Duration,
    ) -> Result<Self, ResumeError> {
        let mut client = Self::idle(provider, config, buffer);
        let age = match retained.memory.split_last_chunk() {
            Some((body, tag)) if checksum(&config, body).ct_eq(tag as &[u8; 32]).into() => {
                client.load(Reader::new(body))
            }
            _ => Err(DAMAGED),
        };
        retained.erase();
        let age = age.map_err(|error| match error {
            Error::Backend(_) => ResumeError::Backend,
            _ => ResumeError::NoSnapshot,
        })?;
        let age = age.saturating_add(millis(slept));
        require(age <= config.resumable_ms, ResumeError::TooOld)?;
        client.age_offset = age.wrapping_sub(now.as_millis());
        client.handshake.resume();
        Ok(client)
    }

    fn store(&self, now: Instant, out: &mut Writer<'_>) {
        let terms = &self.handshake.terms;
        out.u8(VERSION);
        out.u64(now.as_millis().wrapping_add(self.age_offset));
        let numbers = [
            terms.group.code(),
            suite(terms.aead),
            terms.alpn.map_or(0, |index| u16::from(index) + 1),
            terms.send_limit,
            terms.receive_limit,
            self.next_message_seq,
            self.position.message_seq,
        ];
        numbers.iter().for_each(|&number| out.u16(number));
        out.u8(terms.takes_ids.into());
        out.opaque(1, terms.connection_id.as_bytes());
        out.opaque(1, terms.spare_id.as_bytes());
        if let Some(keys) = &self.writing.keys {
            out.number(4, self.writing.number as usize);
            out.bytes(&*keys.secret().0);
            out.number(4, self.writing.next as usize);
        }
        let epochs = self.reading.iter().chain(&self.reading_before);
        for epoch in epochs.filter(|it| it.number >= FIRST_APPLICATION_EPOCH) {
            out.number(4, epoch.number as usize);
            out.bytes(&*epoch.keys.secret().0);
            out.u64(epoch.window.next);
            out.u64(epoch.window.seen);
            out.number(4, epoch.forgeries as usize);
        }
    }

    /// Returns the session's age when it was suspended.
    fn load(&mut self, mut body: Reader<'_>) -> Result<u64, Error> {
        let Config {
            groups, ciphers, ..
        } = *self.handshake.config();
        let terms = &mut self.handshake.terms;
        require(body.u8()? == VERSION, DAMAGED)?;
        let (age, group, cipher) = (body.u64()?, body.u16()?, body.u16()?);
        terms.group = *groups.iter().find(|it| it.code() == group).ok_or(DAMAGED)?;
        terms.aead = *ciphers
            .iter()
            .find(|&&it| suite(it) == cipher)
            .ok_or(DAMAGED)?;
        terms.alpn = (body.u16()? as u8).checked_sub(1);
        (terms.send_limit, terms.receive_limit) = (body.u16()?, body.u16()?);
        (self.next_message_seq, self.position.message_seq) = (body.u16()?, body.u16()?);
        terms.takes_ids = body.u8()? != 0;
        terms.connection_id = ConnectionId::new(body.vector(1)?.rest())?;
        terms.spare_id = ConnectionId::new(body.vector(1)?.rest())?;

        let (cipher, aead) = (self.provider.cipher(), terms.aead);
        let secret = |body: &mut Reader<'_>| body.array().map(Secret::from).map(TrafficSecret);
        self.writing = WriteEpoch::new(cipher, aead, body.number(4)? as u32, secret(&mut body)?)?;
        self.writing.next = body.number(4)? as u32;
        for slot in [&mut self.reading, &mut self.reading_before] {
            // The zeros that fill the memory end the list.
            let number @ 1.. = body.number(4)? as u32 else {
                break;
            };
            let epoch = slot.insert(ReadEpoch::new(cipher, aead, number, secret(&mut body)?)?);
            let (next, seen) = (body.u64()?, body.u64()?);
            (epoch.window, epoch.forgeries) = (Window { next, seen }, body.number(4)? as u32);
        }
        Ok(age)
    }
}

/// Finds decayed memory, and a change in whom the client trusts. It is no defence against one who
/// can write to the memory.
#[inline(never)]
fn checksum(config: &Config<'_>, body: &[u8]) -> [u8; 32] {
    let mut hash = RunningHash::new();
    Writer::hash(&mut hash, usize::MAX, &|out| {
        let list = |out: &mut Writer<'_>, tag, items: &[&[u8]]| {
            out.u8(tag);
            out.number(4, items.len());
            items.iter().for_each(|item| out.opaque(4, item));
        };
        match config.trust {
            Trust::Psk { identity, key } => list(out, 0, &[identity, key]),
            Trust::Pins(pins) => list(out, 1, &[pins.as_flattened()]),
            Trust::Anchors(anchors, Calendar::UnixTime(_)) => list(out, 2, anchors),
            Trust::Anchors(anchors, Calendar::DangerIgnoreDates) => list(out, 3, anchors),
        }
        match config.name.map(|name| name.0) {
            None => list(out, 0, &[]),
            Some(Name::Host(name)) => list(out, 1, &[name]),
            Some(Name::Address(core::net::IpAddr::V4(it))) => list(out, 2, &[&it.octets()]),
            Some(Name::Address(core::net::IpAddr::V6(it))) => list(out, 2, &[&it.octets()]),
        }
        list(out, 0, config.alpn);
        out.bytes(body);
    });
    hash.digest()
}

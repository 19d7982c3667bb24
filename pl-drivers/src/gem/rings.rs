//! The two descriptor rings. Slots are numbered through the receive ring, then the transmit ring,
//! and each has one descriptor and one buffer. Two parked descriptors follow.

use core::mem::ManuallyDrop;
use core::ops::Range;
use core::ptr::NonNull;

use super::map::*;
use super::{Config, MAX_FRAME, MIN_FRAME};
use crate::memory::{self, CACHE_LINE, Coherent, StaticMemory, barrier};
use crate::{DmaMemory, Error};

/// Whole cache lines, and enough for any frame that the GEM lets through.
pub(super) const BUFFER: usize = 1536;

pub(super) struct Rings<M> {
    descriptors: StaticMemory<Coherent>,
    buffers: ManuallyDrop<M>,
    receive: Ring,
    transmit: Ring,
    /// A failed cache operation. It stops both rings.
    fault: Option<Error>,
}

struct Ring {
    slots: Range<usize>,
    next: usize,
}

impl Ring {
    fn new(slots: Range<usize>) -> Self {
        let next = slots.start;
        Self { slots, next }
    }

    /// Steps on, and returns the slot left behind with `wrap` if it is the last.
    fn step(&mut self, wrap: u32) -> (usize, u32) {
        let slot = self.next;
        let last = slot + 1 == self.slots.end;
        self.next = if last { self.slots.start } else { slot + 1 };
        (slot, if last { wrap } else { 0 })
    }
}

fn fits(memory: &impl DmaMemory, len: usize) -> bool {
    let (bytes, bus) = (memory.bytes(), memory.bus_address());
    bytes.len() >= len
        && bytes.addr().get().is_multiple_of(CACHE_LINE)
        && bus.is_multiple_of(CACHE_LINE as u64)
        && bus.saturating_add(len as u64) <= 1 << 32
}

fn buffer(slot: usize, len: usize) -> Range<usize> {
    slot * BUFFER..slot * BUFFER + len
}

impl<M: DmaMemory> Rings<M> {
    pub(super) fn new(
        descriptors: StaticMemory<Coherent>,
        buffers: M,
        config: &Config,
    ) -> Result<Self, Error> {
        if config.receive.min(config.transmit) < 2
            || !fits(&descriptors, config.rings_len())
            || !fits(&buffers, config.buffers_len())
        {
            return Err(Error::Config);
        }
        Ok(Self {
            descriptors,
            buffers: ManuallyDrop::new(buffers),
            receive: Ring::new(0..config.receive.into()),
            transmit: Ring::new(config.receive.into()..config.frames()),
            fault: None,
        })
    }

    /// Empties both rings while the GEM is off. Returns the bus addresses of the receive and the
    /// transmit ring, and then of their parked twins.
    pub(super) fn reset(&mut self) -> [u32; 4] {
        self.fault = None;
        self.receive.next = self.receive.slots.start;
        self.transmit.next = self.transmit.slots.start;
        for _ in self.receive.slots.clone() {
            self.release();
        }
        for _ in self.transmit.slots.clone() {
            let (slot, wrap) = self.transmit.step(TX_WRAP);
            self.set_word(slot, 1, TX_USED | wrap);
        }
        let parked = self.transmit.slots.end;
        self.set_word(parked, 0, RX_FILLED | RX_WRAP);
        self.set_word(parked + 1, 1, TX_USED | TX_WRAP);
        barrier();
        [0, self.transmit.slots.start, parked, parked + 1]
            .map(|slot| self.descriptors.bus_address() as u32 + (slot * DESCRIPTOR) as u32)
    }

    pub(super) fn fault(&self) -> Option<Error> {
        self.fault
    }

    /// If the next receive buffer is ours: its frame, or `None` if it holds no whole one. The frame
    /// may be read until [`release`](Self::release).
    pub(super) fn filled(&mut self) -> Option<Option<NonNull<[u8]>>> {
        let slot = self.receive.next;
        if self.fault.is_some() || self.word(slot, 0) & RX_FILLED == 0 {
            return None;
        }
        barrier();
        let status = self.word(slot, 1);
        let len = (status & RX_LEN) as usize;
        if status & RX_WHOLE != RX_WHOLE || !(MIN_FRAME..=MAX_FRAME).contains(&len) {
            return Some(None);
        }
        self.fault = self.buffers.sync_for_cpu(buffer(slot, len)).err();
        let frame = memory::part(self.buffers.bytes(), buffer(slot, len));
        self.fault.is_none().then_some(Some(frame))
    }

    /// Gives the next receive buffer to the GEM.
    pub(super) fn release(&mut self) {
        let (slot, wrap) = self.receive.step(RX_WRAP);
        let synced = self.buffers.sync_for_device(buffer(slot, BUFFER));
        self.fault = self.fault.or(synced.err());
        self.set_word(slot, 1, 0);
        barrier();
        self.set_word(slot, 0, self.address(slot) | wrap);
        barrier();
    }

    pub(super) fn can_send(&self) -> bool {
        self.fault.is_none() && self.word(self.transmit.next, 1) & TX_USED != 0
    }

    /// Once `fill` has run this succeeds; a cache fault after that loses the frame, and is latched.
    pub(super) fn send<T>(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T, Error> {
        if !(MIN_FRAME..=MAX_FRAME).contains(&len) {
            return Err(Error::Length);
        } else if !self.can_send() {
            return Err(self.fault.unwrap_or(Error::Busy));
        }
        // SAFETY: `can_send` held, and `self` is borrowed until the frame is sent.
        #[allow(unsafe_code)]
        let result = fill(unsafe { self.free_buffer(len).as_mut() });
        self.send_filled(len);
        Ok(result)
    }

    /// The next frame's buffer. It is the CPU's from when [`can_send`](Self::can_send) holds until
    /// [`send_filled`](Self::send_filled).
    pub(super) fn free_buffer(&self, len: usize) -> NonNull<[u8]> {
        assert!(len <= MAX_FRAME, "the frame exceeds the MTU");
        barrier();
        memory::part(self.buffers.bytes(), buffer(self.transmit.next, len))
    }

    pub(super) fn send_filled(&mut self, len: usize) {
        let range = buffer(self.transmit.next, len);
        self.fault = self.fault.or(self.buffers.sync_for_device(range).err());
        if self.fault.is_none() {
            let (slot, wrap) = self.transmit.step(TX_WRAP);
            self.set_word(slot, 0, self.address(slot));
            barrier();
            self.set_word(slot, 1, len as u32 | TX_LAST | wrap);
            barrier();
        }
    }

    fn address(&self, slot: usize) -> u32 {
        self.buffers.bus_address() as u32 + (slot * BUFFER) as u32
    }

    fn word(&self, slot: usize, word: usize) -> u32 {
        memory::read_word(&self.descriptors, slot * DESCRIPTOR + 4 * word)
    }

    fn set_word(&mut self, slot: usize, word: usize, value: u32) {
        memory::write_word(&mut self.descriptors, slot * DESCRIPTOR + 4 * word, value);
    }
}

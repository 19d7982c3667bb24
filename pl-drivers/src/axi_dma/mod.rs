//! AMD's AXI DMA engine, as a queue of packets to a stream core and a queue of packets from it.

mod config;
mod map;
mod queue;

use core::fmt;
use core::time::Duration;

pub use config::Config;
use map::descriptor;
use queue::{Buffer, Queue};

use crate::memory::{self, DmaMemory};
use crate::wait::poll_until;
use crate::{Error, Registers, Wait};

/// A reset waits only for the bursts in progress.
const RESET_TIMEOUT: Duration = Duration::from_millis(1);
/// `Drop` has no [`Wait`]. A register read takes some 100 ns, so this is about as long.
const DROP_POLLS: usize = 10_000;

/// Both channels of one engine, in simple or scatter-gather mode, whichever it was built with.
///
/// A scatter-gather engine works through the queues by itself. A simple one holds one packet a
/// channel, and gets the next at the next call of [`send`](Self::send) or
/// [`receive`](Self::receive). Neither call blocks.
///
/// After an error of the device every call repeats that error until [`reset`](Self::reset).
///
/// The driver owns its memory and lends a buffer only inside a closure, while the engine is not
/// using it. It wipes each buffer after use. A buffer cannot escape:
///
/// ```compile_fail,E0521
/// # use pl_drivers::{DmaMemory, Registers, axi_dma::AxiDma};
/// fn keep(dma: &mut AxiDma<impl Registers, impl DmaMemory>) {
///     let mut kept = None;
///     dma.send(4, |packet| kept = Some(packet));
/// }
/// ```
pub struct AxiDma<R: Registers, M: DmaMemory> {
    regs: R,
    /// `None` only in `drop`.
    memory: Option<M>,
    config: Config,
    scatter_gather: bool,
    tx: Queue,
    rx: Queue,
    fault: Option<Error>,
}

/// A received packet that has not been read; see [`AxiDma::take`].
pub(crate) struct Packet(Buffer);

impl<R: Registers, M: DmaMemory> AxiDma<R, M> {
    /// Resets the engine and starts both channels.
    ///
    /// # Errors
    /// [`Error::Config`] if `config` is out of range or `memory` does not suit it, and those of
    /// [`reset`](Self::reset).
    pub fn new(regs: R, memory: M, config: Config, wait: &mut impl Wait) -> Result<Self, Error> {
        config.check(&memory)?;
        let mut dma = Self {
            regs,
            memory: Some(memory),
            config,
            scatter_gather: false,
            tx: Queue::new(0, config.slots),
            rx: Queue::new(config.slots, config.slots),
            fault: None,
        };
        dma.reset(wait)?;
        Ok(dma)
    }

    /// How many packets each queue holds.
    pub fn slots(&self) -> usize {
        self.config.slots
    }

    /// The longest packet, in either direction.
    pub fn max_packet(&self) -> usize {
        self.config.max_packet
    }

    /// Whether the engine was built with scatter-gather.
    pub fn is_scatter_gather(&self) -> bool {
        self.scatter_gather
    }

    /// Queues a packet of `len` bytes, which `fill` writes into a zeroed buffer.
    ///
    /// # Errors
    /// [`Error::Length`] for an empty or oversize packet and [`Error::Busy`] for a full queue,
    /// which both leave the engine running; or the engine's fault.
    pub fn send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Error> {
        if len == 0 || len > self.config.max_packet {
            return Err(Error::Length);
        }
        if self.unsent()? == self.config.slots {
            return Err(Error::Busy);
        }
        self.guarded(|dma| {
            // Packets leave in order, so each descriptor keeps the buffer beside it.
            let slot = dma.tx.next_descriptor();
            dma.lend(slot, len, fill)?;
            dma.enqueue(map::MM2S, Buffer { slot, len })
        })
    }

    /// Retires the packets that have left, and returns how many have not.
    ///
    /// # Errors
    /// The engine's fault.
    pub fn unsent(&mut self) -> Result<usize, Error> {
        self.guarded(|dma| {
            let mut flagged = dma.acknowledge(map::MM2S)?;
            while let Some((descriptor, buffer)) = dma.tx.oldest() {
                let sent = match dma.scatter_gather {
                    true => dma.completed(descriptor)?.is_some(),
                    false => core::mem::take(&mut flagged),
                };
                if !sent {
                    break;
                }
                dma.dequeue(map::MM2S)?;
                dma.lend(buffer.slot, buffer.len, |packet| packet.fill(0))?;
            }
            Ok(dma.tx.len())
        })
    }

    /// Lends the next packet from the core to `read`, if one has arrived.
    ///
    /// # Errors
    /// The engine's fault. A packet longer than [`max_packet`](Self::max_packet) is
    /// [`Error::Device`].
    pub fn receive<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>, Error> {
        let packet = self.take()?;
        // If we were interrupted, its request may have left since `take` looked. That must be wiped
        // now, as the caller has no reason to poll again.
        if packet.is_some() && self.tx.len() > 0 {
            self.unsent()?;
        }
        packet.map(|packet| self.release(packet, read)).transpose()
    }

    /// Takes the next packet off the queue, to be read later and in any order. Its buffer receives
    /// nothing more until it is released. A reset voids it.
    pub(crate) fn take(&mut self) -> Result<Option<Packet>, Error> {
        self.unsent()?;
        self.guarded(|dma| {
            let flagged = dma.acknowledge(map::S2MM)?;
            let Some((descriptor, Buffer { slot, .. })) = dma.rx.oldest() else {
                return Ok(None);
            };
            let Some(len) = dma.arrived(descriptor, flagged)? else {
                return Ok(None);
            };
            dma.dequeue(map::S2MM)?;
            Ok(Some(Packet(Buffer { slot, len })))
        })
    }

    /// Lends a taken packet to `read`, wipes it, and gives its buffer back to the engine.
    pub(crate) fn release<T>(
        &mut self,
        Packet(Buffer { slot, len }): Packet,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        self.guarded(|dma| {
            let buffer = dma.config.buffer(slot, len);
            dma.memory().sync_for_cpu(buffer)?;
            let value = dma.lend(slot, len, |packet| {
                let value = read(packet);
                packet.fill(0);
                value
            })?;
            let len = dma.config.max_packet;
            dma.enqueue(map::S2MM, Buffer { slot, len })?;
            Ok(value)
        })
    }

    /// Stops both channels, drops and wipes every queued packet, and starts afresh. The stream
    /// core is not reset, and may be in the middle of a packet: hold it in reset across this call.
    ///
    /// # Errors
    /// [`Error::Timeout`] if the engine does not stop or start, and [`Error::NotFound`] if the
    /// registers are not an AXI DMA's. The call may be repeated.
    pub fn reset(&mut self, wait: &mut impl Wait) -> Result<(), Error> {
        self.fault = None;
        self.guarded(|dma| {
            // Resetting either channel resets both.
            dma.regs.write(map::MM2S + map::CONTROL, map::RESET);
            poll_until(wait, RESET_TIMEOUT, || dma.stopped())?;
            dma.scatter_gather = dma.status(map::MM2S)? & map::SCATTER_GATHER != 0;
            dma.wipe()?;

            let (slots, len) = (dma.config.slots, dma.config.max_packet);
            (dma.tx, dma.rx) = (Queue::new(0, slots), Queue::new(slots, slots));
            for (channel, first) in [(map::MM2S, 0), (map::S2MM, slots)] {
                if dma.scatter_gather {
                    dma.link_ring(first)?;
                    dma.write_address(channel + map::CURRENT, dma.config.descriptor(first).start);
                }
                let run = map::RUN | map::IRQ_DONE | map::IRQ_ERROR | map::THRESHOLD_ONE;
                dma.regs.write(channel + map::CONTROL, run);
                poll_until(wait, RESET_TIMEOUT, || {
                    Ok((dma.status(channel)? & map::HALTED == 0).then_some(()))
                })?;
            }
            (slots..2 * slots).try_for_each(|slot| dma.enqueue(map::S2MM, Buffer { slot, len }))
        })
    }

    /// Runs a step that leaves the queues in doubt if it fails or unwinds.
    fn guarded<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if let Some(fault) = self.fault {
            return Err(fault);
        }
        self.fault = Some(Error::Device);
        let result = step(self);
        self.fault = result.as_ref().err().copied();
        result
    }

    fn memory(&mut self) -> &mut M {
        self.memory.as_mut().expect("present until dropped")
    }

    fn bus_address(&mut self, offset: usize) -> u64 {
        self.memory().bus_address() + offset as u64
    }

    /// Lends the buffer of a slot that the engine does not own, and then cleans it from the cache.
    #[allow(unsafe_code)]
    fn lend<T>(
        &mut self,
        slot: usize,
        len: usize,
        user: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T, Error> {
        let buffer = self.config.buffer(slot, len);
        // SAFETY: each caller names a slot that it has not started or has seen complete.
        let value = user(unsafe { memory::lend(self.memory(), buffer.clone()) });
        self.memory().sync_for_device(buffer)?;
        Ok(value)
    }

    #[allow(unsafe_code)]
    fn wipe(&mut self) -> Result<(), Error> {
        let all = 0..self.config.memory_len();
        // SAFETY: both callers have seen the engine stop.
        unsafe { memory::lend(self.memory(), all.clone()) }.fill(0);
        self.memory().sync_for_device(all)
    }

    fn link_ring(&mut self, first: usize) -> Result<(), Error> {
        let config = self.config;
        for index in 0..config.slots {
            let this = config.descriptor(first + index);
            let next = config.descriptor(first + (index + 1) % config.slots);
            self.point(this.start + descriptor::NEXT, next.start);
            self.memory().sync_for_device(this)?;
        }
        Ok(())
    }

    /// Stores the bus address of `target` in the descriptor field at `field`.
    fn point(&mut self, field: usize, target: usize) {
        let address = self.bus_address(target);
        memory::write_word(self.memory(), field, address as u32);
        memory::write_word(self.memory(), field + 4, (address >> 32) as u32);
    }

    fn queue(&mut self, channel: usize) -> &mut Queue {
        match channel {
            map::MM2S => &mut self.tx,
            _ => &mut self.rx,
        }
    }

    fn enqueue(&mut self, channel: usize, buffer: Buffer) -> Result<(), Error> {
        let descriptor = self.queue(channel).push(buffer);
        if self.scatter_gather || self.queue(channel).len() == 1 {
            self.start(channel, descriptor, buffer)?;
        }
        Ok(())
    }

    fn dequeue(&mut self, channel: usize) -> Result<(), Error> {
        self.queue(channel).pop();
        match self.queue(channel).oldest() {
            Some((descriptor, next)) if !self.scatter_gather => {
                self.start(channel, descriptor, next)
            }
            _ => Ok(()),
        }
    }

    /// Hands a buffer to the engine.
    fn start(&mut self, channel: usize, descriptor: usize, buffer: Buffer) -> Result<(), Error> {
        let (start, len) = (self.config.buffer(buffer.slot, 0).start, buffer.len as u32);
        if !self.scatter_gather {
            self.write_address(channel + map::ADDRESS, start);
            self.regs.write(channel + map::LENGTH, len);
            return Ok(());
        }
        let flags = match channel {
            map::MM2S => descriptor::WHOLE_PACKET,
            _ => 0,
        };
        let this = self.config.descriptor(descriptor);
        let at = this.start;
        self.point(at + descriptor::BUFFER, start);
        memory::write_word(self.memory(), at + descriptor::CONTROL, len | flags);
        // Fetching a descriptor that is still marked complete is an error.
        memory::write_word(self.memory(), at + descriptor::STATUS, 0);
        self.memory().sync_for_device(this)?;
        self.write_address(channel + map::TAIL, at);
        Ok(())
    }

    /// The high word goes last: in a 64-bit engine it is the one that starts the fetch.
    fn write_address(&mut self, register: usize, offset: usize) {
        let address = self.bus_address(offset);
        self.regs.write(register, address as u32);
        if self.config.wide {
            self.regs.write(register + 4, (address >> 32) as u32);
        }
    }

    /// The length of the oldest packet from the core, once it is all there.
    fn arrived(&mut self, slot: usize, flagged: bool) -> Result<Option<usize>, Error> {
        let len = if self.scatter_gather {
            match self.completed(slot)? {
                None => return Ok(None),
                Some(status) if !status & descriptor::WHOLE_PACKET != 0 => 0,
                Some(status) => status & descriptor::BYTES,
            }
        } else if flagged {
            self.regs.read(map::S2MM + map::LENGTH)
        } else {
            return Ok(None);
        } as usize;
        if len == 0 || len > self.config.max_packet {
            return Err(Error::Device);
        }
        Ok(Some(len))
    }

    /// The status word of a descriptor that the engine has given back.
    fn completed(&mut self, slot: usize) -> Result<Option<u32>, Error> {
        let this = self.config.descriptor(slot);
        self.memory().sync_for_cpu(this.clone())?;
        match memory::read_word(self.memory(), this.start + descriptor::STATUS) {
            status if status & descriptor::BUS_ERRORS != 0 => Err(Error::Bus),
            status if status & descriptor::INTERNAL_ERROR != 0 => Err(Error::Device),
            status => Ok((status & descriptor::COMPLETE != 0).then_some(status)),
        }
    }

    /// Checks a running channel, and lowers its done flag. Returns whether that was up.
    fn acknowledge(&mut self, channel: usize) -> Result<bool, Error> {
        match self.status(channel)? {
            status if status & map::BUS_ERRORS != 0 => Err(Error::Bus),
            status if status & map::INTERNAL_ERRORS != 0 => Err(Error::Device),
            status if status & map::HALTED != 0 => Err(Error::Reset),
            status if status & map::IRQ_DONE == 0 => Ok(false),
            _ => {
                self.regs.write(channel + map::STATUS, map::IRQ_DONE);
                Ok(true)
            }
        }
    }

    fn status(&self, channel: usize) -> Result<u32, Error> {
        match self.regs.read(channel + map::STATUS) {
            u32::MAX => Err(Error::NotFound),
            status => Ok(status),
        }
    }

    /// Whether a reset has finished. Registers that read zero must not pass for a stopped engine.
    fn stopped(&self) -> Result<Option<()>, Error> {
        let resetting = self.regs.read(map::MM2S + map::CONTROL) & map::RESET != 0;
        let halted = self.status(map::MM2S)? & self.status(map::S2MM)? & map::HALTED != 0;
        match (resetting, halted) {
            (true, _) => Ok(None),
            (false, true) => Ok(Some(())),
            (false, false) => Err(Error::NotFound),
        }
    }
}

impl<R: Registers, M: DmaMemory> Drop for AxiDma<R, M> {
    /// Stops the engine and wipes the memory. If the engine cannot be seen to stop, the memory is
    /// leaked: freed, it could be reused while the engine still writes to it.
    fn drop(&mut self) {
        self.regs.write(map::MM2S + map::CONTROL, map::RESET);
        let outcome = (0..DROP_POLLS).find_map(|_| self.stopped().transpose());
        if outcome == Some(Ok(())) {
            // The zeros are written even if the cache cannot be cleaned, and there is no one to tell.
            let _ = self.wipe();
        } else {
            core::mem::forget(self.memory.take());
        }
    }
}

impl<R: Registers, M: DmaMemory> fmt::Debug for AxiDma<R, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AxiDma")
            .field("config", &self.config)
            .field("scatter_gather", &self.scatter_gather)
            .field("fault", &self.fault)
            .finish_non_exhaustive()
    }
}

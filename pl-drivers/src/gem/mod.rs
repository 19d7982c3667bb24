//! The Ethernet controller (the Cadence GEM) of the Zynq-7000 and the Zynq UltraScale+, polled, on
//! bare metal.
//!
//! With the `smoltcp` feature a [`Gem`] is a `phy::Device`, and with `fa-kyber` a `CounterSource`.
//! Pins, the PHY's reset and RGMII delays, and the transmit clock belong to the board.
//!
//! Under Linux, never map the GEM: a read clears its counters, so this driver and the kernel's
//! would each see a part of them. Use `fa_kyber::linux` there.
//!
//! ```no_run
//! use pl_drivers::gem::{Config, Gem};
//! use pl_drivers::memory::{Coherent, StaticMemory};
//! use pl_drivers::{DmaMemory, Error, Registers, Wait};
//!
//! fn listen(
//!     regs: impl Registers,
//!     rings: StaticMemory<Coherent>,
//!     buffers: impl DmaMemory,
//!     wait: &mut impl Wait,
//! ) -> Result<(), Error> {
//!     let mut gem = Gem::new(regs, rings, buffers, Config::new([2, 0, 0, 0, 0, 1]))?;
//!     let phy = gem.find_phy(wait)?;
//!     if let Some(speed) = gem.link_speed(phy, wait)? {
//!         gem.set_speed(speed);
//!     }
//!     while let Some(len) = gem.receive(|frame| frame.len()) {
//!         println!("a frame of {len} bytes");
//!     }
//!     println!("{} frames had a bad checksum", gem.statistics().crc_errors);
//!     gem.check()
//! }
//! ```

mod map;
mod phy;
mod rings;
#[cfg(feature = "smoltcp")]
mod smoltcp;
mod statistics;

use core::cell::RefCell;
use core::fmt;

use self::map::*;
pub use self::phy::Speed;
use self::rings::{BUFFER, Rings};
#[cfg(feature = "smoltcp")]
pub use self::smoltcp::{RxToken, TxToken};
use self::statistics::Counters;
pub use self::statistics::Statistics;
use crate::memory::{Coherent, StaticMemory};
use crate::{DmaMemory, Error, Registers};

/// The longest frame, from its destination address to the byte before its checksum.
pub const MAX_FRAME: usize = 1514;
/// The shortest: a bare header. The GEM pads it.
const MIN_FRAME: usize = 14;

/// What stands behind the registers. No register tells the two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Mode {
    /// The chip: a read clears a counter, and a full counter sticks.
    Silicon,
    /// QEMU's model: counters run on and wrap, the halves of the octet counters are swapped, errors
    /// are never counted, and a receiver that ran out of buffers must be prodded.
    Qemu,
}

/// The address, ring lengths and [`Mode`] of a [`Gem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Config {
    mac: [u8; 6],
    receive: u8,
    transmit: u8,
    mode: Mode,
}

impl Config {
    /// Silicon, with room for 16 frames in and 8 out. Frames to `mac` and broadcasts are received.
    pub const fn new(mac: [u8; 6]) -> Self {
        Self {
            mac,
            receive: 16,
            transmit: 8,
            mode: Mode::Silicon,
        }
    }

    /// Sets how many frames can wait in each direction: at least two.
    pub const fn with_rings(mut self, receive: u8, transmit: u8) -> Self {
        (self.receive, self.transmit) = (receive, transmit);
        self
    }

    /// Says what stands behind the registers.
    pub const fn with_mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// The bytes of memory that the descriptors need.
    pub const fn rings_len(&self) -> usize {
        (self.frames() + 2) * DESCRIPTOR
    }

    /// The bytes of memory that the frames need.
    pub const fn buffers_len(&self) -> usize {
        self.frames() * BUFFER
    }

    const fn frames(&self) -> usize {
        self.receive as usize + self.transmit as usize
    }
}

/// One GEM, at full duplex. Only MDIO ever waits.
///
/// Dropping it stops the controller and leaks the memory, since no register says when the last
/// DMA burst has landed.
pub struct Gem<R: Registers, M: DmaMemory> {
    regs: R,
    config: Config,
    zynq_7000: bool,
    speed: Speed,
    /// Shared by the two tokens that `smoltcp` holds at once.
    rings: RefCell<Rings<M>>,
    counters: Counters,
}

impl<R: Registers, M: DmaMemory> Gem<R, M> {
    /// Starts the controller at 1 Gbit/s, with its counters at zero.
    ///
    /// Eight descriptors share a cache line, so `rings` must be uncached or snooped; `buffers` may
    /// be cached. Both start on a cache line and lie below 4 GiB.
    ///
    /// # Errors
    /// [`Error::NotFound`] if this is no GEM; [`Error::Config`] if the memory does not fit.
    pub fn new(
        regs: R,
        rings: StaticMemory<Coherent>,
        buffers: M,
        config: Config,
    ) -> Result<Self, Error> {
        let module = regs.read(MODULE_ID) >> 16 & 0xfff;
        if !(MODULE_ZYNQ_7000..0xfff).contains(&module) {
            return Err(Error::NotFound);
        }
        let mut gem = Self {
            regs,
            config,
            zynq_7000: module == MODULE_ZYNQ_7000,
            speed: Speed::Mbit1000,
            rings: Rings::new(rings, buffers, &config)?.into(),
            counters: Counters::default(),
        };
        gem.statistics();
        gem.recover()?;
        Ok(gem)
    }

    /// Drops the frames in both rings and starts again, as is needed after [`check`](Self::check)
    /// fails. The speed and the counters are kept.
    ///
    /// # Errors
    /// As for [`check`](Self::check).
    pub fn recover(&mut self) -> Result<(), Error> {
        self.regs.write(NWCTRL, 0);
        let [receive, transmit, parked_receive, parked_transmit] = self.rings.get_mut().reset();
        let [a, b, c, d, e, f] = self.config.mac;
        self.set_speed(self.speed);
        if !self.zynq_7000 {
            self.regs.write(RXQBASE_HIGH, 0);
            self.regs.write(TXQBASE_HIGH, 0);
            // The priority queue cannot be turned off, and would fetch from address zero.
            self.regs.write(RXQ1BASE, parked_receive);
            self.regs.write(TXQ1BASE, parked_transmit);
        }
        for (register, value) in [
            (IDR, !0),
            (TXSR, !0),
            (RXSR, !0),
            // The second of these writes arms the filter.
            (LADDR1L, u32::from_le_bytes([a, b, c, d])),
            (LADDR1H, u32::from_le_bytes([e, f, 0, 0])),
            (DMACFG, DMA | (BUFFER as u32 / 64) << 16),
            (RXQBASE, receive),
            (TXQBASE, transmit),
            (NWCTRL, RUNNING),
        ] {
            self.regs.write(register, value);
        }
        self.check()
    }

    /// Looks for the faults that stop the controller. Call it now and then.
    ///
    /// # Errors
    /// [`Error::Reset`], [`Error::Bus`], [`Error::Device`] for a transmit underrun, or the error of
    /// a failed cache operation.
    pub fn check(&mut self) -> Result<(), Error> {
        let status = self.regs.read(TXSR);
        if self.regs.read(NWCTRL) & RUNNING != RUNNING {
            Err(Error::Reset)
        } else if status & TXSR_BUS_ERRORS != 0 || self.regs.read(RXSR) & RXSR_BUS_ERROR != 0 {
            Err(Error::Bus)
        } else if status & TXSR_UNDERRUN != 0 {
            Err(Error::Device)
        } else {
            self.rings.get_mut().fault().map_or(Ok(()), Err)
        }
    }

    /// Sets the speed that the PHY has negotiated. The board sets the transmit clock to match.
    pub fn set_speed(&mut self, speed: Speed) {
        self.speed = speed;
        let bus = if self.zynq_7000 { 0 } else { BUS_64 };
        self.regs.write(NWCFG, NETWORK | bus | speed.bits());
    }

    /// Whether [`send`](Self::send) has a free buffer.
    pub fn can_send(&self) -> bool {
        self.rings.borrow().can_send()
    }

    /// Sends a frame of `len` bytes, which `fill` writes in place.
    ///
    /// # Errors
    /// [`Error::Length`] outside 14 to [`MAX_FRAME`]; [`Error::Busy`] if the ring is full.
    pub fn send<T>(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> T) -> Result<T, Error> {
        let result = self.rings.get_mut().send(len, fill)?;
        self.control(START_TX);
        Ok(result)
    }

    /// The next frame, which stays in the ring: for watching ARP on its way to an IP stack.
    pub fn peek(&mut self) -> Option<&[u8]> {
        let frame = self.next_frame()?;
        // SAFETY: the exclusive borrow keeps the buffer from being given back.
        #[allow(unsafe_code)]
        Some(unsafe { frame.as_ref() })
    }

    /// Lends the next frame to `read`, if one has arrived.
    pub fn receive<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let result = read(self.peek()?);
        self.release();
        Some(result)
    }

    /// What has been counted since the previous call. On silicon the error counters have ten bits,
    /// which a flood fills in under a millisecond; see [`Statistics::saturated`].
    pub fn statistics(&mut self) -> Statistics {
        self.counters.read(&self.regs, self.config.mode)
    }

    /// Skips buffers that hold no whole frame, one lap at most.
    fn next_frame(&mut self) -> Option<core::ptr::NonNull<[u8]>> {
        for _ in 0..self.config.receive {
            match self.rings.get_mut().filled() {
                Some(Some(frame)) => return Some(frame),
                Some(None) => self.release(),
                None => break,
            }
        }
        self.wake_receiver();
        None
    }

    /// The Zynq-7000's receiver can stop for good once it has run out of buffers.
    /// Turning it off and on starts it again, at the same descriptor.
    fn wake_receiver(&self) {
        if self.zynq_7000 && self.regs.read(RXSR) & RXSR_NO_BUFFER != 0 {
            self.regs.write(RXSR, RXSR_NO_BUFFER);
            let enables = self.regs.read(NWCTRL) & RUNNING;
            self.regs.write(NWCTRL, enables & !RX_ON);
            self.regs.write(NWCTRL, enables);
        }
    }

    fn release(&self) {
        self.rings.borrow_mut().release();
        if self.config.mode == Mode::Qemu {
            self.control(0);
        }
    }

    /// Keeps the enables as they are: a controller that was reset has lost its ring addresses, and
    /// must stay off until [`recover`](Self::recover).
    fn control(&self, command: u32) {
        let enables = self.regs.read(NWCTRL) & RUNNING;
        self.regs.write(NWCTRL, enables | command);
    }
}

impl<R: Registers, M: DmaMemory> Drop for Gem<R, M> {
    fn drop(&mut self) {
        self.regs.write(NWCTRL, 0);
    }
}

impl<R: Registers, M: DmaMemory> fmt::Debug for Gem<R, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gem")
            .field("config", &self.config)
            .field("speed", &self.speed)
            .finish_non_exhaustive()
    }
}

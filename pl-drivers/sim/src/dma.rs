//! A register model of AXI DMA with 64-bit addresses and a 23-bit length register, after PG021.
//!
//! It shares no constant with the driver. What the manual leaves undefined is a panic.

use crate::Beat;
use crate::ram::Ram;

/// How the engine was built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One buffer at a time, through registers.
    Simple,
    /// Rings of descriptors.
    ScatterGather,
}

/// A kind of bus access by the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Data for the core.
    Read,
    /// Data from the core.
    Write,
    /// A descriptor fetch.
    Descriptor,
}

/// Idle cycles before each packet, standing for the descriptor fetch and the RAM's latency.
const START_CYCLES: u32 = 16;
const RESET_CYCLES: u32 = 40;
const LENGTH_MASK: u32 = (1 << 23) - 1;

const INTERNAL: u32 = 1 << 4;
const SLAVE: u32 = 1 << 5;
const DECODE: u32 = 1 << 6;
const DONE_FLAG: u32 = 1 << 12;
const ERROR_FLAG: u32 = 1 << 14;

#[derive(Clone, Copy)]
struct Transfer {
    address: u64,
    len: usize,
    moved: usize,
    delay: u32,
    ends_packet: bool,
}

#[derive(Default)]
struct Channel {
    control: u32,
    /// Errors and interrupt flags.
    flags: u32,
    idle: bool,
    current: u64,
    tail: u64,
    tail_low: u32,
    /// The tail was written and has not been reached.
    fetching: bool,
    /// `current` has been completed, so the next fetch follows its link.
    follow: bool,
    address: u64,
    length: u32,
    transfer: Option<Transfer>,
    /// S2MM only: the last buffer ended before its packet did.
    mid_packet: bool,
}

impl Channel {
    fn running(&self) -> bool {
        self.control & 1 != 0
    }

    fn fail(&mut self, error: u32) {
        self.flags |= error | ERROR_FLAG;
        self.control &= !1;
        (self.transfer, self.fetching) = (None, false);
    }

    fn begin(&mut self, address: u64, len: u32, ends_packet: bool) {
        assert!(address.is_multiple_of(16), "no realignment engine");
        self.idle = false;
        self.transfer = Some(Transfer {
            address,
            len: len as usize,
            moved: 0,
            delay: START_CYCLES,
            ends_packet,
        });
    }

    fn fetch(&mut self, ram: &mut Ram) -> Result<(), u32> {
        let mut field = |descriptor: u64, offset: u64| {
            assert!(descriptor.is_multiple_of(64), "misaligned descriptor");
            let bytes = ram.at(descriptor + offset, 8).ok_or(DECODE)?;
            Ok::<_, u32>(u64::from_le_bytes(bytes.try_into().expect("eight bytes")))
        };
        if std::mem::take(&mut self.follow) {
            self.current = field(self.current, 0x00)?;
        }
        let (address, both) = (field(self.current, 0x08)?, field(self.current, 0x18)?);
        let (control, status) = (both as u32, (both >> 32) as u32);
        if status >> 31 != 0 || control & LENGTH_MASK == 0 {
            return Err(INTERNAL);
        }
        self.begin(address, control & LENGTH_MASK, control >> 26 & 1 != 0);
        Ok(())
    }

    fn finish(&mut self, mode: Mode, ram: &mut Ram, status: u32) {
        self.transfer = None;
        self.flags |= DONE_FLAG;
        if mode == Mode::Simple {
            self.length = status & LENGTH_MASK;
        } else {
            let field = ram.at(self.current + 0x1C, 4).expect("it was fetched");
            field.copy_from_slice(&(status | 1 << 31).to_le_bytes());
            (self.follow, self.fetching) = (true, self.current != self.tail);
        }
        self.idle = !self.fetching;
    }
}

pub(crate) struct Engine {
    mode: Mode,
    width: usize,
    /// MM2S, then S2MM.
    channels: [Channel; 2],
    resetting: u32,
    /// The beat on offer to the core, which must stay until it is taken.
    offer: Beat,
    /// The access that draws a slave error, and how many of its kind succeed first.
    pub(crate) bus_error: Option<(Access, usize)>,
    /// The bus answers nothing, so that not even a reset can finish.
    pub(crate) hung: bool,
}

impl Engine {
    pub(crate) fn new(mode: Mode, width: usize) -> Self {
        Self {
            mode,
            width,
            channels: Default::default(),
            resetting: 0,
            offer: Beat::default(),
            bus_error: None,
            hung: false,
        }
    }

    pub(crate) fn reset(&mut self) {
        (self.channels, self.offer, self.resetting) = Default::default();
    }

    pub(crate) fn irq(&self) -> bool {
        let raised = |channel: &Channel| channel.flags & channel.control & 0x7000 != 0;
        self.channels.iter().any(raised)
    }

    pub(crate) fn read(&self, offset: usize) -> u32 {
        let channel = &self.channels[offset / 0x30];
        match offset % 0x30 {
            0x00 => channel.control | 1 << 1 | u32::from(self.resetting > 0) << 2,
            0x04 => {
                u32::from(!channel.running())
                    | u32::from(channel.running() && channel.idle) << 1
                    | u32::from(self.mode == Mode::ScatterGather) << 3
                    | channel.flags
            }
            0x28 => channel.length,
            _ => panic!("read of DMA register {offset:#x}, which is not modelled"),
        }
    }

    pub(crate) fn write(&mut self, offset: usize, value: u32) {
        let channel = &mut self.channels[offset / 0x30];
        let set_half = |register: &mut u64| {
            let shift = offset % 8 * 8;
            *register = *register & !(0xFFFF_FFFF << shift) | u64::from(value) << shift;
        };
        match (offset % 0x30, self.mode) {
            (0x00, _) if value & 1 << 2 != 0 => self.resetting = RESET_CYCLES,
            _ if self.resetting > 0 => {}
            // Only a reset clears an error.
            (0x00, _) => channel.control = value & !u32::from(channel.flags & 0x770 != 0),
            (0x04, _) => channel.flags &= !(value & 0x7000),
            (0x08 | 0x0C, Mode::ScatterGather) => {
                assert!(
                    !channel.running(),
                    "current descriptor written while running"
                );
                set_half(&mut channel.current);
            }
            // The new tail takes effect when its high half is written.
            (0x10, Mode::ScatterGather) => channel.tail_low = value,
            (0x14, Mode::ScatterGather) => {
                channel.tail = u64::from(value) << 32 | u64::from(channel.tail_low);
                channel.fetching = channel.running();
            }
            (0x18 | 0x1C, Mode::Simple) => set_half(&mut channel.address),
            (0x28, Mode::Simple) => {
                assert!(
                    channel.transfer.is_none(),
                    "length written during a transfer"
                );
                channel.length = value & LENGTH_MASK;
                if channel.running() && channel.length != 0 {
                    channel.begin(channel.address, channel.length, true);
                }
            }
            _ => panic!("write of DMA register {offset:#x} in {:?} mode", self.mode),
        }
    }

    fn refused(&mut self, access: Access) -> bool {
        match &mut self.bus_error {
            Some((kind, 0)) if *kind == access => self.bus_error.take().is_some(),
            Some((kind, left)) if *kind == access => {
                *left -= 1;
                false
            }
            _ => false,
        }
    }

    /// The first half of a cycle: the beat to the core, and whether one from it would be taken.
    pub(crate) fn drive(&mut self, ram: &mut Ram, stall: [bool; 2]) -> (Beat, bool) {
        if self.hung {
            return (self.offer, false);
        }
        if self.resetting > 0 {
            self.resetting -= 1;
            if self.resetting == 0 {
                self.reset();
            }
        }
        let mut moving = [false; 2];
        for index in 0..2 {
            if self.channels[index].fetching && self.channels[index].transfer.is_none() {
                let refused = self.refused(Access::Descriptor);
                let channel = &mut self.channels[index];
                if let Err(error) = if refused {
                    Err(SLAVE)
                } else {
                    channel.fetch(ram)
                } {
                    channel.fail(error << 4);
                }
            }
            if let Some(transfer) = &mut self.channels[index].transfer {
                moving[index] = transfer.delay == 0 && !stall[index];
                transfer.delay = transfer.delay.saturating_sub(1);
            }
        }
        if moving[0] && !self.offer.valid {
            self.load(ram);
        }
        (self.offer, moving[1])
    }

    fn load(&mut self, ram: &mut Ram) {
        let refused = self.refused(Access::Read);
        let channel = &mut self.channels[0];
        let transfer = channel.transfer.as_mut().expect("the channel is moving");
        let len = self.width.min(transfer.len - transfer.moved);
        match ram.at(transfer.address + transfer.moved as u64, len) {
            None => channel.fail(DECODE),
            Some(_) if refused => channel.fail(SLAVE),
            Some(bytes) => {
                transfer.moved += len;
                self.offer = Beat {
                    data: [0xEE; 16],
                    keep: ((1u32 << len) - 1) as u16,
                    last: transfer.ends_packet && transfer.moved == transfer.len,
                    valid: true,
                };
                self.offer.data[..len].copy_from_slice(bytes);
            }
        }
    }

    /// The core took the beat on offer.
    pub(crate) fn taken(&mut self, ram: &mut Ram) {
        self.offer.valid = false;
        let channel = &mut self.channels[0];
        if let Some(transfer) = channel.transfer.filter(|t| t.moved == t.len) {
            channel.finish(self.mode, ram, transfer.len as u32);
        }
    }

    /// The core gave a beat while `drive` said that one would be taken.
    pub(crate) fn store(&mut self, ram: &mut Ram, beat: &Beat) {
        let len = beat.keep.count_ones() as usize;
        let packed = u32::from(beat.keep) + 1 == 1 << len && (beat.last || len == self.width);
        assert!(packed, "TKEEP has a gap");
        let refused = self.refused(Access::Write);
        let channel = &mut self.channels[1];
        let transfer = channel.transfer.as_mut().expect("the channel is moving");
        if transfer.moved + len > transfer.len {
            return channel.fail(INTERNAL);
        }
        match ram.at(transfer.address + transfer.moved as u64, len) {
            None => return channel.fail(DECODE),
            Some(_) if refused => return channel.fail(SLAVE),
            Some(bytes) => bytes.copy_from_slice(&beat.data[..len]),
        }
        transfer.moved += len;
        if beat.last || self.mode == Mode::ScatterGather && transfer.moved == transfer.len {
            let flags = u32::from(!channel.mid_packet) << 27 | u32::from(beat.last) << 26;
            let status = transfer.moved as u32 | flags;
            channel.mid_packet = !beat.last;
            channel.finish(self.mode, ram, status);
        }
    }
}

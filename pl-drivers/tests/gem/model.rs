//! The GEM as its manual describes it, behind a write-back cache. It shares no constant with the
//! driver, and panics where the chip would misbehave.
#![allow(unsafe_code)]

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;

use pl_drivers::gem::{Config, Gem, Mode};
use pl_drivers::memory::{Aligned, Coherent, StaticMemory};
use pl_drivers::{DmaMemory, Error, Registers};

const RINGS: usize = 0x1000;
const BUFFERS: usize = 0x10_0000;
const MEMORY: usize = 1 << 16;
const ZYNQ_7000: u32 = 0x0002_0118;

#[derive(Clone)]
pub(crate) struct Model(Rc<RefCell<Chip>>);

pub(crate) struct Chip {
    qemu: bool,
    /// The Zynq-7000's receiver, after it has run out of buffers.
    hung: bool,
    pub(crate) registers: BTreeMap<usize, u32>,
    counters: BTreeMap<usize, u64>,
    rings: NonNull<[u8]>,
    /// The buffers as the device sees them.
    ram: Vec<u8>,
    next_rx: usize,
    next_tx: usize,
    /// QEMU holds frames back while the ring is full.
    held: Vec<Vec<u8>>,
    pub(crate) sent: Vec<Vec<u8>>,
    pub(crate) stalled: bool,
    pub(crate) cache_fails: bool,
    pub(crate) phy: [u16; 32],
    pub(crate) link_dropped: bool,
    /// Reads of the status register until MDIO is idle.
    pub(crate) mdio_busy: u32,
}

/// The buffers as the CPU sees them.
pub(crate) struct Cached {
    bytes: NonNull<[u8]>,
    pub(crate) bus_address: u64,
    model: Model,
}

fn leak() -> NonNull<[u8]> {
    NonNull::from(&mut Box::leak(Box::new(Aligned([0xa5; MEMORY]))).0[..])
}

impl Model {
    pub(crate) fn new(mode: Mode) -> Self {
        Self(Rc::new(RefCell::new(Chip {
            qemu: mode == Mode::Qemu,
            hung: false,
            registers: [(0xfc, 0x5007_0106)].into(),
            counters: BTreeMap::new(),
            rings: leak(),
            ram: vec![0x5a; MEMORY],
            next_rx: 0,
            next_tx: 0,
            held: Vec::new(),
            sent: Vec::new(),
            stalled: false,
            cache_fails: false,
            phy: [0; 32],
            link_dropped: false,
            mdio_busy: 0,
        })))
    }

    pub(crate) fn zynq_7000() -> Self {
        let model = Self::new(Mode::Silicon);
        model.chip().registers.insert(0xfc, ZYNQ_7000);
        model
    }

    pub(crate) fn chip(&self) -> RefMut<'_, Chip> {
        self.0.borrow_mut()
    }

    pub(crate) fn buffers(&self) -> Cached {
        Cached {
            bytes: leak(),
            bus_address: BUFFERS as u64,
            model: self.clone(),
        }
    }

    pub(crate) fn open(&self, buffers: Cached, config: Config) -> Result<Gem<Self, Cached>, Error> {
        let bytes = Box::leak(Box::new(Aligned([0xa5; MEMORY])));
        // SAFETY: the model reaches these bytes at `RINGS`, through the driver's own pointer.
        let rings = unsafe { StaticMemory::new(&mut bytes.0, RINGS as u64, Coherent) };
        self.chip().rings = rings.bytes();
        Gem::new(self.clone(), rings, buffers, config)
    }
}

impl Chip {
    fn register(&self, offset: usize) -> u32 {
        self.registers.get(&offset).copied().unwrap_or(0)
    }

    fn is_zynq_7000(&self) -> bool {
        self.register(0xfc) == ZYNQ_7000
    }

    fn word(&self, address: usize) -> NonNull<u32> {
        assert!((RINGS..RINGS + MEMORY).contains(&address), "stray DMA");
        // SAFETY: inside the region.
        unsafe { self.rings.cast::<u8>().add(address - RINGS).cast() }
    }

    fn descriptor(&self, address: usize) -> [u32; 2] {
        // SAFETY: `word` checks the bounds.
        [0, 4].map(|at| unsafe { self.word(address + at).read() })
    }

    fn store(&mut self, address: usize, value: u32) {
        // SAFETY: `word` checks the bounds.
        unsafe { self.word(address).write(value) }
    }

    pub(crate) fn count(&mut self, offset: usize, more: u64) {
        let bits = match offset {
            0x100 | 0x150 => 48,
            0x108 | 0x158 => 32,
            0x1a0 => 18,
            _ => 10,
        };
        let counter = self.counters.entry(offset).or_default();
        *counter = match self.qemu {
            true => (*counter + more) % (1 << bits),
            false => (*counter + more).min((1 << bits) - 1),
        };
    }

    fn read_counter(&mut self, offset: usize) -> u32 {
        let wide = matches!(offset & !4, 0x100 | 0x150);
        let high = wide && (offset & 4 != 0) != self.qemu;
        let shift = if high { 32 } else { 0 };
        let counter = self.counters.entry(offset & if wide { !4 } else { !0 });
        let counter = counter.or_default();
        let value = (*counter >> shift) as u32;
        if !self.qemu {
            *counter &= !(0xffff_ffff << shift);
        }
        value
    }

    /// A good frame comes off the wire.
    pub(crate) fn arrive(&mut self, frame: &[u8]) {
        let own = [0x88, 0x8c].map(|at| self.register(at).to_le_bytes());
        if frame[..6] == own.as_flattened()[..6] || frame[..6] == [0xff; 6] {
            let fcs = if self.register(4) & 1 << 17 == 0 {
                4
            } else {
                0
            };
            self.deposit(frame, 3 << 14 | (frame.len() + fcs) as u32);
        }
    }

    /// Fills the next descriptor, with any status at all.
    pub(crate) fn deposit(&mut self, frame: &[u8], status: u32) {
        if self.register(0) & 1 << 2 == 0 || self.hung {
            return;
        } else if !self.is_zynq_7000() {
            let parked = self.descriptor(self.register(0x480) as usize)[0];
            assert_eq!(parked & 3, 3, "receive queue 1 is not parked");
        }
        let [word, _] = self.descriptor(self.next_rx);
        if self.qemu && (word & 1 != 0 || !self.held.is_empty()) {
            return self.held.push(frame.to_vec());
        } else if word & 1 != 0 {
            *self.registers.entry(0x20).or_default() |= 1;
            self.hung = self.is_zynq_7000();
            return self.count(0x1a0, 1);
        }
        assert!(frame.len() <= 64 * (self.register(0x10) >> 16 & 0xff) as usize);
        self.ram[(word & !3) as usize - BUFFERS..][..frame.len()].copy_from_slice(frame);
        self.store(self.next_rx + 4, status);
        self.store(self.next_rx, word | 1);
        self.next_rx = match word & 2 {
            0 => self.next_rx + 8,
            _ => self.register(0x18) as usize,
        };
        self.count(0x150, frame.len() as u64 + 4);
        self.count(0x158, 1);
    }

    pub(crate) fn transmit(&mut self) {
        if !self.is_zynq_7000() {
            let parked = self.descriptor(self.register(0x440) as usize)[1];
            assert_eq!(parked >> 30, 3, "transmit queue 1 is not parked");
        }
        let wide = u32::from(!self.is_zynq_7000());
        assert_eq!(self.register(4) >> 21 & 3, wide, "the wrong bus width");
        while let [address, word] = self.descriptor(self.next_tx)
            && word >> 31 == 0
            && !self.stalled
        {
            assert_ne!(word & 1 << 15, 0, "a frame without its last buffer");
            let frame = self.ram[address as usize - BUFFERS..][..word as usize & 0x3fff].to_vec();
            self.count(0x100, frame.len().max(60) as u64 + 4);
            self.count(0x108, 1);
            self.sent.push(frame);
            self.store(self.next_tx + 4, word | 1 << 31);
            self.next_tx = match word & 1 << 30 {
                0 => self.next_tx + 8,
                _ => self.register(0x1c) as usize,
            };
        }
    }

    fn control(&mut self, value: u32) {
        let turned_on = value & !self.register(0);
        self.registers.insert(0, value & 0x1f);
        if turned_on & 1 << 2 != 0 {
            self.hung = false;
        }
        if turned_on & 1 << 3 != 0 {
            self.next_tx = self.register(0x1c) as usize;
        }
        if value & 1 << 9 != 0 && value & 1 << 3 != 0 {
            self.transmit();
        }
        for frame in std::mem::take(&mut self.held) {
            self.arrive(&frame);
        }
    }

    /// One PHY, at address 7.
    fn mdio(&mut self, frame: u32) {
        assert_eq!(self.mdio_busy, 0, "a frame on top of another");
        assert_ne!(self.register(0) & 1 << 4, 0, "MDIO is off");
        assert_eq!(frame & 0xc003_0000, 0x4002_0000);
        let register = (frame >> 18 & 31) as usize;
        let data = match (frame >> 23 & 31, frame >> 28 & 3) {
            (7, 1) => std::mem::replace(&mut self.phy[register], frame as u16),
            (7, 2) if register == 1 && std::mem::take(&mut self.link_dropped) => self.phy[1] & !4,
            (7, 2) => self.phy[register],
            _ => 0xffff,
        };
        self.registers.insert(0x34, data.into());
        self.mdio_busy = 3;
    }
}

impl Registers for Model {
    fn read(&self, offset: usize) -> u32 {
        let mut chip = self.chip();
        match offset {
            0x08 if chip.mdio_busy == 0 => 4,
            0x08 => {
                chip.mdio_busy -= 1;
                0
            }
            0x34 if chip.mdio_busy > 0 => 0xdead,
            0x100..0x1b4 => chip.read_counter(offset),
            _ => chip.register(offset),
        }
    }

    fn write(&self, offset: usize, value: u32) {
        let mut chip = self.chip();
        match offset {
            0x00 => chip.control(value),
            0x14 | 0x20 => *chip.registers.entry(offset).or_default() &= !value,
            0x34 => chip.mdio(value),
            0x18 | 0x1c if chip.register(0) & 0xc != 0 => panic!("a ring moved while running"),
            0x18 => {
                chip.next_rx = value as usize;
                chip.registers.insert(offset, value);
            }
            0x400.. if chip.is_zynq_7000() => panic!("no such register"),
            _ => drop(chip.registers.insert(offset, value)),
        }
    }
}

impl Cached {
    fn sync(&mut self, range: Range<usize>, copy: fn(&mut [u8], &mut [u8])) -> Result<(), Error> {
        let lines = range.start / 64 * 64..range.end.next_multiple_of(64);
        let mut chip = self.model.chip();
        let ram = &mut chip.ram[lines.clone()];
        // SAFETY: `ram` is as long as the region, and the driver lends no line that it syncs.
        let cache = unsafe {
            let start = self.bytes.cast::<u8>().add(lines.start);
            NonNull::slice_from_raw_parts(start, lines.len()).as_mut()
        };
        copy(cache, ram);
        (!chip.cache_fails).then_some(()).ok_or(Error::Os)
    }
}

// SAFETY: the bytes are leaked, and only this value points to them.
unsafe impl DmaMemory for Cached {
    fn bytes(&self) -> NonNull<[u8]> {
        self.bytes
    }

    fn bus_address(&self) -> u64 {
        self.bus_address
    }

    fn sync_for_device(&mut self, range: Range<usize>) -> Result<(), Error> {
        self.sync(range, |cache, ram| ram.copy_from_slice(cache))
    }

    fn sync_for_cpu(&mut self, range: Range<usize>) -> Result<(), Error> {
        self.sync(range, |cache, ram| cache.copy_from_slice(ram))
    }
}

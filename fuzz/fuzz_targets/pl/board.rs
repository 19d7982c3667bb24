//! A core, its DMA engine and their memory, all seen through a liar.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::NonNull;
use std::time::Duration;

use pl_drivers::memory::Aligned;
use pl_drivers::{DmaMemory, Error, Registers, Wait};

use super::dma::Engine;

pub(crate) type Lie = [u8; 6];
pub(crate) const MEMORY_LEN: usize = 8192;

thread_local! {
    // A driver leaks its memory when the engine cannot be seen to stop, so that must own nothing.
    static DEVICES: RefCell<Option<Devices>> = const { RefCell::new(None) };
    static BUFFER: Cell<Aligned<MEMORY_LEN>> = const { Cell::new(Aligned([0; MEMORY_LEN])) };
}

#[derive(Default)]
pub(crate) struct Liar {
    lies: VecDeque<Lie>,
    stuck: Option<u32>,
    has_lied: bool,
}

impl Liar {
    fn tell(&mut self, truth: u32) -> u32 {
        let lie = match self.lies.front_mut() {
            Some([0, ..]) => self.lies.pop_front(),
            Some([patience, ..]) => {
                *patience -= 1;
                None
            }
            None => None,
        };
        let Some([_, kind, value @ ..]) = lie else {
            return self.stuck.unwrap_or(truth);
        };
        let value = u32::from_le_bytes(value);
        self.has_lied |= kind % 4 != 0;
        self.stuck = (kind % 4 == 3).then_some(value);
        [truth, truth ^ 1 << (value % 32), value, value][usize::from(kind % 4)]
    }
}

/// The last value written to each register of a block.
pub(crate) struct Written(Box<[u32; 0x400]>);

impl Written {
    pub(crate) fn new() -> Self {
        Self(Box::new([0; 0x400]))
    }

    pub(crate) fn at(&self, offset: usize) -> u32 {
        self.0[offset / 4]
    }

    pub(crate) fn set(&mut self, offset: usize, value: u32) {
        assert!(offset.is_multiple_of(4));
        self.0[offset / 4] = value;
    }
}

/// An honest core.
pub(crate) trait Core {
    fn read(&mut self, offset: usize, written: &Written) -> u32;

    fn write(&mut self, _offset: usize, _value: u32) {}

    /// The packet that it streams back.
    fn answer(&mut self, _request: &[u8]) -> Vec<u8> {
        unreachable!("this core has no stream")
    }
}

struct Devices {
    liar: Liar,
    core: Box<dyn Core>,
    written: Written,
    engine: Engine,
}

fn with_devices<T>(lend: impl FnOnce(&mut Devices) -> T) -> T {
    DEVICES.with_borrow_mut(|devices| lend(devices.as_mut().unwrap()))
}

/// Stands for this thread's one set of devices.
pub(crate) struct Board(());

impl Board {
    pub(crate) fn new(core: impl Core + 'static, scatter_gather: bool) -> Self {
        DEVICES.set(Some(Devices {
            liar: Liar::default(),
            core: Box::new(core),
            written: Written::new(),
            engine: Engine::new(scatter_gather),
        }));
        Self(())
    }

    pub(crate) fn lie(&self, lies: &[Lie]) {
        with_devices(|it| it.liar.lies.extend(lies));
    }

    /// Returns whether it had told a lie.
    pub(crate) fn turn_honest(&self) -> bool {
        with_devices(|it| std::mem::take(&mut it.liar).has_lied)
    }

    pub(crate) fn core(&self) -> Port {
        Port::Core
    }

    pub(crate) fn dma(&self) -> Port {
        Port::Dma
    }

    /// At most one may be in use at a time.
    pub(crate) fn memory(&self) -> Memory {
        let start = NonNull::new(BUFFER.with(Cell::as_ptr).cast()).unwrap();
        Memory(NonNull::slice_from_raw_parts(start, MEMORY_LEN))
    }

    /// Whether the memory, as the device sees it, is all zeros.
    pub(crate) fn is_wiped(&self) -> bool {
        with_devices(|it| it.engine.ram[..] == [0; MEMORY_LEN])
    }
}

#[derive(Clone)]
pub(crate) enum Port {
    Core,
    Dma,
}

impl Registers for Port {
    fn read(&self, offset: usize) -> u32 {
        with_devices(|devices| {
            let truth = match self {
                Self::Core => devices.core.read(offset, &devices.written),
                Self::Dma => devices.engine.read(offset),
            };
            devices.liar.tell(truth)
        })
    }

    fn write(&self, offset: usize, value: u32) {
        with_devices(|devices| match self {
            Self::Core => {
                devices.written.set(offset, value);
                devices.core.write(offset, value);
            }
            Self::Dma => devices.engine.write(offset, value, &mut *devices.core),
        })
    }
}

/// The CPU's copy, behind a cache that writes back only when told to.
pub(crate) struct Memory(NonNull<[u8]>);

// SAFETY: the bytes are this thread's one buffer, which each run hands to one driver.
unsafe impl DmaMemory for Memory {
    fn bytes(&self) -> NonNull<[u8]> {
        self.0
    }

    fn bus_address(&self) -> u64 {
        0
    }

    fn sync_for_device(&mut self, range: Range<usize>) -> Result<(), Error> {
        // SAFETY: the driver holds no borrow of the bytes during upkeep.
        let bytes = unsafe { self.0.as_ref() };
        with_devices(|it| it.engine.ram[range.clone()].copy_from_slice(&bytes[range]));
        Ok(())
    }

    fn sync_for_cpu(&mut self, range: Range<usize>) -> Result<(), Error> {
        with_devices(|devices| {
            // SAFETY: as above.
            let bytes = &mut unsafe { self.0.as_mut() }[range.clone()];
            bytes.copy_from_slice(&devices.engine.ram[range]);
            // A driver only copies the middle of a long packet, so no lie is spent there.
            let words = bytes.as_chunks_mut().0;
            let (head, rest) = words.split_at_mut(words.len().min(16));
            for word in head.iter_mut().chain(rest.iter_mut().rev().take(16)) {
                *word = devices.liar.tell(u32::from_le_bytes(*word)).to_le_bytes();
            }
            Ok(())
        })
    }
}

/// Long pauses, so that a timeout takes few polls.
pub(crate) struct Hasty;

impl Wait for Hasty {
    fn pause(&mut self) -> Duration {
        Duration::from_micros(300)
    }
}

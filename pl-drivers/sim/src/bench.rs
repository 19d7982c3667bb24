use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use embedded_hal::delay::DelayNs;
use pl_drivers::Registers;
use pl_drivers::wait::Interrupt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::dma::Engine;
use crate::ram::Ram;
use crate::{Access, Beat, Core, Inputs, Memory, Mode, Outputs};

const CYCLE_NS: u32 = 10;
/// High DDR, so that a driver that drops the upper half of an address fails.
const RAM_BASE: u64 = 0x8_0000_0000;
/// A slave that takes longer than this would hang a real CPU.
const HANDSHAKE_LIMIT: usize = 1_000;

/// One core with its DMA engine, RAM and clock. Clones are handles to the same bench.
#[derive(Clone)]
pub struct Bench(Rc<RefCell<State>>);

struct State {
    core: Box<dyn Core>,
    dma: Engine,
    ram: Rc<RefCell<Ram>>,
    cycles: u64,
    access_cycles: u64,
    stall_percent: u32,
    rng: Xoshiro256PlusPlus,
    /// What the core's and the engine's registers read as, if they are cut off.
    stuck: [Option<u32>; 2],
    last: Outputs,
    /// A beat that the core offered and that was not taken.
    refused: Option<Beat>,
    withdrawn: u64,
}

impl Bench {
    /// Powers `core` up and resets it.
    pub fn new(core: impl Core + 'static, mode: Mode) -> Self {
        let bench = Self(Rc::new(RefCell::new(State {
            dma: Engine::new(mode, core.stream_bytes()),
            core: Box::new(core),
            ram: Rc::default(),
            cycles: 0,
            access_cycles: 16,
            stall_percent: 0,
            rng: SeedableRng::seed_from_u64(0),
            stuck: [None; 2],
            last: Outputs::default(),
            refused: None,
            withdrawn: 0,
        })));
        bench.reset_core();
        bench
    }

    /// The core's registers, through its AXI-Lite port.
    pub fn core_registers(&self) -> Port {
        Port(self.clone(), Side::Core)
    }

    /// The DMA engine's registers.
    pub fn dma_registers(&self) -> Port {
        Port(self.clone(), Side::Dma)
    }

    /// Fits the bench with `len` bytes of RAM, full of garbage, in place of any that it had.
    pub fn memory(&self, len: usize) -> Memory {
        let ram = Rc::<RefCell<Ram>>::default();
        self.0.borrow_mut().ram = ram.clone();
        Memory::new(ram, RAM_BASE, len)
    }

    /// A delay that runs the clock.
    pub fn delay(&self) -> Delay {
        Delay(self.clone())
    }

    /// The engine's two interrupts and the core's, on one line.
    pub fn interrupt(&self) -> Irq {
        Irq(self.clone())
    }

    /// Runs the clock.
    pub fn run(&self, cycles: u64) {
        let mut state = self.0.borrow_mut();
        for _ in 0..cycles {
            state.cycle(Inputs::default());
        }
    }

    /// Cycles since power-up.
    pub fn cycles(&self) -> u64 {
        self.0.borrow().cycles
    }

    /// The least that a register access takes, standing for the interconnect. At first 16 cycles.
    pub fn set_access_cycles(&self, cycles: u64) {
        self.0.borrow_mut().access_cycles = cycles;
    }

    /// Stalls each stream, and each AXI-Lite channel, in about `percent` of the cycles.
    pub fn set_stalls(&self, percent: u32, seed: u64) {
        let mut state = self.0.borrow_mut();
        (state.stall_percent, state.rng) = (percent, SeedableRng::seed_from_u64(seed));
    }

    /// Answers one access with a slave error, after `after` more of its kind have succeeded.
    pub fn fail_access(&self, access: Access, after: usize) {
        self.0.borrow_mut().dma.bus_error = Some((access, after));
    }

    /// Stops the memory bus, or lets it go on. While it is stopped the engine cannot even reset.
    pub fn hang_bus(&self, hung: bool) {
        self.0.borrow_mut().dma.hung = hung;
    }

    /// Pulses the core's reset pin.
    pub fn reset_core(&self) {
        let mut state = self.0.borrow_mut();
        for _ in 0..16 {
            state.cycle(Inputs {
                reset: true,
                ..Inputs::default()
            });
        }
    }

    /// Pulses the DMA engine's reset pin.
    pub fn reset_dma(&self) {
        self.0.borrow_mut().dma.reset();
    }

    /// A copy of the RAM, as the engine sees it.
    pub fn ram(&self) -> Vec<u8> {
        self.0.borrow().ram.borrow().bytes.clone()
    }

    /// Whether the [`Memory`] has been dropped.
    pub fn ram_is_freed(&self) -> bool {
        self.0.borrow().ram.borrow().freed
    }

    /// How often the core changed a beat before it was taken, which AXI-Stream forbids. A reset
    /// through the core's registers counts; one through its pin does not.
    pub fn withdrawn_beats(&self) -> u64 {
        self.0.borrow().withdrawn
    }
}

impl State {
    fn stalled(&mut self) -> bool {
        self.stall_percent > 0 && self.rng.random_ratio(self.stall_percent, 100)
    }

    /// One cycle, with the AXI-Lite and reset signals of `inputs`.
    fn cycle(&mut self, mut inputs: Inputs) -> Outputs {
        let stall = [self.stalled(), self.stalled()];
        let ram = &mut *self.ram.borrow_mut();
        (inputs.beat, inputs.tready) = self.dma.drive(ram, stall);
        let mut outputs = self.core.cycle(&inputs);
        if inputs.reset {
            (outputs, self.refused) = Default::default();
        }
        if inputs.beat.valid && outputs.tready {
            self.dma.taken(ram);
        }
        if outputs.beat.valid && inputs.tready {
            self.dma.store(ram, &outputs.beat);
        }
        self.withdrawn += u64::from(self.refused.is_some_and(|beat| beat != outputs.beat));
        self.refused = (outputs.beat.valid && !inputs.tready).then_some(outputs.beat);
        self.cycles += 1;
        self.last = outputs;
        outputs
    }

    /// One AXI-Lite transaction: a write of the value, or else a read.
    fn transact(&mut self, offset: usize, write: Option<u32>) -> u32 {
        let mut inputs = Inputs {
            address: offset as u32,
            wdata: write.unwrap_or(0),
            wstrb: 0xF,
            ..Inputs::default()
        };
        let (mut aw, mut w, mut ar) = (write.is_some(), write.is_some(), write.is_none());
        for _ in 0..HANDSHAKE_LIMIT {
            inputs.awvalid = aw && (inputs.awvalid || !self.stalled());
            inputs.wvalid = w && (inputs.wvalid || !self.stalled());
            inputs.arvalid = ar && (inputs.arvalid || !self.stalled());
            let ready = !self.stalled();
            (inputs.bready, inputs.rready) = (ready, ready);
            let outputs = self.cycle(inputs);
            if outputs.bvalid || outputs.rvalid {
                let due = !(aw || w || ar) && outputs.bvalid == write.is_some();
                assert!(due, "a response without a request, at {offset:#x}");
                assert!(
                    !outputs.bvalid || outputs.bresp == 0,
                    "SLVERR at {offset:#x}"
                );
                if ready {
                    return outputs.rdata;
                }
            }
            aw &= !(inputs.awvalid && outputs.awready);
            w &= !(inputs.wvalid && outputs.wready);
            ar &= !(inputs.arvalid && outputs.arready);
        }
        panic!("the core never answered an access to {offset:#x}");
    }

    fn access(&mut self, side: Side, offset: usize, write: Option<u32>) -> u32 {
        let end = self.cycles + self.access_cycles;
        let value = match (self.stuck[side as usize], side, write) {
            (Some(value), ..) => value,
            (None, Side::Core, _) => self.transact(offset, write),
            (None, Side::Dma, None) => self.dma.read(offset),
            (None, Side::Dma, Some(value)) => {
                self.dma.write(offset, value);
                value
            }
        };
        while self.cycles < end {
            self.cycle(Inputs::default());
        }
        value
    }
}

#[derive(Clone, Copy)]
enum Side {
    Core,
    Dma,
}

/// A block of registers on a [`Bench`].
#[derive(Clone)]
pub struct Port(Bench, Side);

impl Port {
    /// Cuts the block off, so that writes vanish and reads give `value`; `None` restores it.
    pub fn stick(&self, value: Option<u32>) {
        self.0.0.borrow_mut().stuck[self.1 as usize] = value;
    }
}

impl Registers for Port {
    fn read(&self, offset: usize) -> u32 {
        self.0.0.borrow_mut().access(self.1, offset, None)
    }

    fn write(&self, offset: usize, value: u32) {
        self.0.0.borrow_mut().access(self.1, offset, Some(value));
    }
}

/// A delay that runs the clock of a [`Bench`].
#[derive(Clone)]
pub struct Delay(Bench);

impl DelayNs for Delay {
    fn delay_ns(&mut self, ns: u32) {
        self.0.run(ns.div_ceil(CYCLE_NS).into());
    }
}

impl embedded_hal_async::delay::DelayNs for Delay {
    async fn delay_ns(&mut self, ns: u32) {
        DelayNs::delay_ns(self, ns);
    }
}

/// The interrupt line of a [`Bench`].
#[derive(Clone)]
pub struct Irq(Bench);

impl Interrupt for Irq {
    fn wait(&mut self, limit: Duration) -> Duration {
        let mut state = self.0.0.borrow_mut();
        let mut waited = Duration::ZERO;
        while waited < limit && !state.dma.irq() && !state.last.irq {
            state.cycle(Inputs::default());
            waited += Duration::from_nanos(CYCLE_NS.into());
        }
        waited
    }
}

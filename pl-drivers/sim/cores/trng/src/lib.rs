//! The TRNG core in Verilator, with a jitter model in place of each ring.
//!
//! The model's noise comes from a seeded generator. It exercises the logic, and says nothing of
//! the entropy of a real ring.

mod ring;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use pl_drivers::trng::STAGES;
use pl_sim::{Bench, Core, Inputs, Mode, Outputs, Verilated};
pub use ring::Ring;

/// The sampling interval at which the healthy model's samples are all but independent.
pub const INTERVAL: u16 = 4;

/// A handle to the four models on a bench.
#[derive(Clone)]
pub struct Rings(Rc<RefCell<[Ring; 4]>>);

impl Rings {
    /// One model, to be changed while the core runs. Index 0 has five stages.
    pub fn get(&self, index: usize) -> RefMut<'_, Ring> {
        RefMut::map(self.0.borrow_mut(), |rings| &mut rings[index])
    }
}

/// A bench with the core on it, and its rings, all healthy.
pub fn bench(seed: u64) -> (Bench, Rings) {
    let rings = Rings(Rc::new(
        STAGES.map(|stages| Ring::healthy(stages, seed)).into(),
    ));
    let core = WithRings(pl_sim::verilated!(pq_trng), rings.clone());
    (Bench::new(core, Mode::Simple), rings)
}

thread_local! {
    /// The rings of the core that this thread is clocking.
    static CURRENT: RefCell<Option<Rings>> = const { RefCell::new(None) };
}

struct WithRings(Verilated, Rings);

impl Core for WithRings {
    fn stream_bytes(&self) -> usize {
        0
    }

    fn cycle(&mut self, inputs: &Inputs) -> Outputs {
        CURRENT.set(Some(self.1.clone()));
        self.0.cycle(inputs)
    }
}

/// Called by `rtl/ring/model/pq_trng_ring.sv`.
#[allow(unsafe_code)]
// SAFETY: nothing else has this name, and the signature is that of the DPI import.
#[unsafe(no_mangle)]
extern "C" fn pq_ring_step(stages: i32) -> i8 {
    CURRENT.with_borrow(|rings| {
        let rings = rings.as_ref().expect("set before every cycle");
        let (sample, slow) = rings.get((stages as usize - 5) / 2).step();
        i8::from(slow) << 1 | i8::from(sample)
    })
}

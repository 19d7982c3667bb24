//! The AES-256-GCM core in Verilator.

use pl_sim::{Bench, Mode};

/// A bench with the core on it.
pub fn bench(mode: Mode) -> Bench {
    Bench::new(pl_sim::verilated!(pq_gcm), mode)
}

#[test]
fn the_core_identifies_itself() {
    let regs = bench(Mode::Simple).core_registers();
    assert_eq!(
        pl_drivers::registers::identify(&regs, 0x5051_4743, 1),
        Ok(())
    );
}

#![allow(unsafe_code)]

use std::cell::Cell;

use pl_drivers::Registers;
use pl_sim::Bench;

const PROBE: usize = 0xFFC;

thread_local!(static STATE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// Every bit that the simulated core holds, as the simulator lays it out.
pub fn snapshot(bench: &Bench) -> Vec<u8> {
    bench.core_registers().read(PROBE);
    STATE.take()
}

/// # Safety
/// `state` points to `len` readable bytes. Only `rtl/pq_mlkem_probed.sv` calls this.
#[unsafe(no_mangle)]
unsafe extern "C" fn pq_mlkem_probe(state: *const u8, len: usize) {
    // SAFETY: the caller passes the model's own address and size.
    STATE.set(unsafe { std::slice::from_raw_parts(state, len) }.to_vec());
}

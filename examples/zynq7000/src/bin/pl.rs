//! For a board: one link, with its noise and AES-GCM in the PL, and with the feature `mlkem-core`
//! its ML-KEM too. It has never run on one.

#![no_std]
#![no_main]

mod hardware;

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    if cfg!(feature = "mlkem-core") {
        zynq::accelerated::run_with_mlkem_core(hardware::start())
    } else {
        zynq::accelerated::run(hardware::start())
    }
}

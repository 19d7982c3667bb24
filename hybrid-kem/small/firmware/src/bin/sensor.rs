//! The three ML-KEM-512 calls that a sensor needs and nothing else, to be weighed. It is never run.

#![no_std]
#![no_main]

use core::hint::black_box as any;

use hybrid_kem_small::MlKem512;

#[unsafe(no_mangle)]
extern "C" fn start() -> ! {
    let (seed, random) = any((&[0; 64], &[0; 32]));
    let secret = &mut [0; 32];
    _ = any(MlKem512::generate(seed, any(&mut [])));
    _ = any(MlKem512::encapsulate(
        any(&[]),
        random,
        any(&mut []),
        secret,
    ));
    _ = any(MlKem512::decapsulate(seed, any(&[]), any(&[]), secret));
    small_firmware::host::exit(false)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    small_firmware::host::exit(false)
}

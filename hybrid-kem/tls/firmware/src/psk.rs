//! DTLS with MLKEM512 and a pre-shared key.

#![no_std]
#![no_main]

mod measured;

use core::hint::black_box;

use hybrid_kem_tls::Config;
use hybrid_kem_tls::provider::{Algorithms, ChaCha, MlKem512};

emulator::entry!(main);

fn main() -> ! {
    let Ok(config) = Config::psk(b"sensor", black_box(&[7; 32])) else {
        emulator::fail("the key was refused");
    };
    measured::run(
        Algorithms::new(MlKem512, (), ChaCha, ()),
        config,
        &mut [0; 2048],
    )
}

//! DTLS with MLKEM512 and an ML-DSA-44 leaf under a root.

#![no_std]
#![no_main]

mod measured;

use hybrid_kem_tls::provider::{Algorithms, ChaCha, MlDsa44, MlKem512};
use hybrid_kem_tls::{Calendar, Config, ServerName};

static ANCHORS: [&[u8]; 1] = [include_bytes!(env!("PQLINK_TLS_ROOT"))];

emulator::entry!(main);

fn main() -> ! {
    let today = Calendar::UnixTime(emulator::unix_time());
    let Ok(config) =
        ServerName::host("localhost").and_then(|name| Config::chain(name, &ANCHORS, today))
    else {
        emulator::fail("the root was refused");
    };
    measured::run(
        Algorithms::new(MlKem512, (), ChaCha, MlDsa44),
        config,
        &mut [0; 4352],
    )
}

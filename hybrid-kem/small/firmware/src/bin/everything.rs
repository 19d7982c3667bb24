//! Every public call and nothing else, to be searched for division and weighed. It is never run.

#![no_std]
#![no_main]

use core::hint::black_box as any;

use hybrid_kem_small::{MlDsa44, MlKem, sha3_256, shake256};

#[unsafe(no_mangle)]
extern "C" fn start() -> ! {
    kem::<2>();
    kem::<3>();
    kem::<4>();
    _ = any(MlDsa44::verify(any(&[]), any(&[]), any(&[]), any(&[])));
    _ = any(MlDsa44::verify_internal(any(&[]), any(&[]), any(&[])));
    sha3_256(any(&[]), any(&mut [0; 32]));
    shake256(any(&[]), any(&mut []));
    small_firmware::host::exit(false)
}

fn kem<const K: usize>() {
    let (seed, random) = any((&[0; 64], &[0; 32]));
    let secret = &mut [0; 32];
    any([
        MlKem::<K>::generate(seed, any(&mut [])),
        MlKem::<K>::generate_expanded(seed, any(&mut []), any(&mut [])),
        MlKem::<K>::check_encapsulation_key(any(&[])),
        MlKem::<K>::check_expanded_key(any(&[])),
        MlKem::<K>::encapsulate(any(&[]), random, any(&mut []), secret),
        MlKem::<K>::decapsulate(seed, any(&[]), any(&[]), secret),
        MlKem::<K>::decapsulate_expanded(any(&[]), any(&[]), secret),
    ]
    .as_slice());
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    small_firmware::host::exit(false)
}

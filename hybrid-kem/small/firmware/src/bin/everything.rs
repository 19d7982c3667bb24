//! Every public call and nothing else, to be searched for division and weighed. It is never run.

#![no_std]
#![no_main]

use core::hint::black_box as any;

use hybrid_kem_small::{ChaCha20Poly1305, MlDsa, MlKem, sha3_256, sha256_compress, shake256};

#[unsafe(no_mangle)]
extern "C" fn start() -> ! {
    kem::<2>();
    kem::<3>();
    kem::<4>();
    dsa::<4, 4>();
    dsa::<6, 5>();
    dsa::<8, 7>();
    sha3_256(any(&[]), any(&mut [0; 32]));
    shake256(any(&[]), any(&mut []));
    sha256_compress(any(&mut [0; 8]), any(&[0; 64]));
    let (key, nonce, tag) = any((&[0; 32], &[0; 12], &[0; 16]));
    _ = any(ChaCha20Poly1305::seal(key, nonce, any(&[]), any(&mut [])));
    _ = any(ChaCha20Poly1305::open(
        key,
        nonce,
        any(&[]),
        any(&mut []),
        tag,
    ));
    small_firmware::host::exit(false)
}

fn dsa<const K: usize, const L: usize>() {
    let (bytes, message) = any((&[][..], &[][..]));
    any([
        MlDsa::<K, L>::verify(bytes, bytes, message, any(bytes)),
        MlDsa::<K, L>::verify_lean(bytes, bytes, message, any(bytes)),
        MlDsa::<K, L>::verify_internal(bytes, message, any(bytes)),
        MlDsa::<K, L>::begin(bytes, bytes).and_then(|it| it.finish(any(bytes))),
        MlDsa::<K, L>::begin_internal(bytes).and_then(|mut it| {
            it.update(bytes);
            it.finish_lean(any(bytes))
        }),
    ]
    .as_slice());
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

//! Prints the instructions and stack of each operation.

#![no_std]
#![no_main]

use core::hint::black_box;

use hybrid_kem_small::{MlDsa, MlKem};
use small_firmware::probe::{calibrate, report, report_once, trace};
use small_firmware::{MESSAGE, SIGNED_44, SIGNED_65, SIGNED_87};

small_firmware::program!(main);

fn main() {
    calibrate();
    kem::<2>();
    kem::<3>();
    kem::<4>();
    dsa::<4, 4>(SIGNED_44);
    dsa::<6, 5>(SIGNED_65);
    dsa::<8, 7>(SIGNED_87);
}

#[inline(never)]
fn dsa<const K: usize, const L: usize>(signed: (&[u8], &[u8])) {
    let (key, signature) = black_box(signed);
    report_once(format_args!("mldsa{K}{L}"), &mut || {
        MlDsa::<K, L>::verify(key, &[], &[MESSAGE], signature).unwrap()
    });
    report_once(format_args!("mldsa{K}{L}_lean"), &mut || {
        MlDsa::<K, L>::verify_lean(key, &[], &[MESSAGE], signature).unwrap()
    });
}

#[inline(never)]
fn kem<const K: usize>() {
    let key = &mut [0; 1568][..MlKem::<K>::ENCAPSULATION_KEY_LEN];
    let expanded = &mut [0; 3168][..MlKem::<K>::EXPANDED_KEY_LEN];
    let c = &mut [0; 1568][..MlKem::<K>::CIPHERTEXT_LEN];
    let steps = [
        "_keygen",
        "_seed_keygen",
        "_encaps",
        "_decaps",
        "_seed_decaps",
    ];
    report(format_args!("mlkem{}", 256 * K), steps, |seed| {
        let [sent, first, second] = &mut [[0; 32]; 3];
        let random = seed.first_chunk().unwrap();
        let traces = [
            trace(&mut || MlKem::<K>::generate_expanded(seed, key, expanded).unwrap()),
            trace(&mut || MlKem::<K>::generate(seed, key).unwrap()),
            trace(&mut || MlKem::<K>::encapsulate(key, random, c, sent).unwrap()),
            trace(&mut || MlKem::<K>::decapsulate_expanded(expanded, c, first).unwrap()),
            trace(&mut || MlKem::<K>::decapsulate(seed, key, c, second).unwrap()),
        ];
        assert!(sent == first && sent == second);
        traces
    });
}

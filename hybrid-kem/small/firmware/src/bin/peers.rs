//! Measures `ml-kem`, `libcrux-ml-kem` and `ml-dsa` as `measure` does our crate.
//!
//! Keys and ciphertexts live outside the measured stack, and the encapsulation key passes through
//! its bytes and its check. `ml-kem` keeps its decapsulation key decoded, and neither peer wipes.

#![no_std]
#![no_main]

use core::hint::black_box;

use ml_kem::{Decapsulate, KeyExport};
use small_firmware::probe::{calibrate, report, report_once, trace};
use small_firmware::{MESSAGE, SIGNED_44};

small_firmware::program!(main);

const STEPS: [&str; 3] = ["_keygen", "_encaps", "_decaps"];

macro_rules! kem_peers {
    ($set:ident, $type:ident) => {
        apart(|| {
            report(concat!("rustcrypto_", stringify!($set)), STEPS, |seed| {
                let (mut private, mut key, mut sent, mut received) = (None, None, None, None);
                let random = (*seed.first_chunk::<32>().unwrap()).into();
                let generate = trace(&mut || {
                    let new = ml_kem::DecapsulationKey::<ml_kem::$type>::from_seed((*seed).into());
                    key = Some(private.insert(new).encapsulation_key().to_bytes());
                });
                let (private, key) = (private.as_ref().unwrap(), key.as_ref().unwrap());
                let encapsulate = trace(&mut || {
                    let key = ml_kem::EncapsulationKey::<ml_kem::$type>::new(key);
                    sent = Some(key.as_ref().unwrap().encapsulate_deterministic(&random));
                });
                let (c, secret) = sent.as_ref().unwrap();
                let decapsulate = trace(&mut || received = Some(private.decapsulate(c)));
                assert!(received == Some(*secret));
                [generate, encapsulate, decapsulate]
            })
        });
        apart(|| {
            use libcrux_ml_kem::$set as set;
            report(concat!("libcrux_", stringify!($set)), STEPS, |seed| {
                let (mut pair, mut sent, mut received) = (None, None, None);
                let generate = trace(&mut || pair = Some(set::generate_key_pair(*seed)));
                let pair = pair.as_ref().unwrap();
                let encapsulate = trace(&mut || {
                    assert!(set::validate_public_key(pair.public_key()));
                    sent = Some(set::encapsulate(
                        pair.public_key(),
                        *seed.first_chunk().unwrap(),
                    ));
                });
                let (c, secret) = sent.as_ref().unwrap();
                let decapsulate =
                    trace(&mut || received = Some(set::decapsulate(pair.private_key(), c)));
                assert!(received == Some(*secret));
                [generate, encapsulate, decapsulate]
            })
        });
    };
}

/// Keeps one peer's keys from sharing a frame with the next one's.
#[inline(never)]
fn apart(run: impl FnOnce()) {
    run();
}

fn main() {
    calibrate();
    kem_peers!(mlkem512, MlKem512);
    kem_peers!(mlkem768, MlKem768);
    kem_peers!(mlkem1024, MlKem1024);
    let (key, signature) = black_box(SIGNED_44);
    report_once("rustcrypto_mldsa44", &mut || {
        let key = ml_dsa::VerifyingKey::<ml_dsa::MlDsa44>::decode(key.try_into().unwrap());
        let signature = ml_dsa::Signature::decode(signature.try_into().unwrap());
        assert!(key.verify_with_context(MESSAGE, &[], signature.as_ref().unwrap()));
    });
}

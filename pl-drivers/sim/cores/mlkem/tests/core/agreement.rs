//! Agreement with the `ml-kem` crate, on seeded cases and on the corners that they miss.

use std::ops::Range;

use ml_kem::{Decapsulate, DecapsulationKey1024};
use ml_kem::{EncapsulationKey512, TryKeyInit};
use pl_drivers::Error;
use pl_drivers::mlkem::ParameterSet;
use pl_sim::Mode;
use pl_sim_mlkem::{Case, Rig, SETS};

use crate::{MODES, SMALL, encapsulate, generate, set_coefficient};

const Q: u16 = 3329;

fn agree_under_stalls(cases: Range<u64>) {
    let rigs = MODES.map(Rig::new);
    let mut drivers = rigs.each_ref().map(|rig| rig.driver().unwrap());
    for number in cases {
        let (rig, kem) = (
            &rigs[number as usize % 2],
            &mut drivers[number as usize % 2],
        );
        // The sets take turns, so that each meets what the others left in the memories.
        for (set, _) in SETS {
            rig.bench
                .set_stalls([10, 25, 40, 60, 85][number as usize % 5], number);
            Case::new(set, number).check(rig, kem);
        }
    }
    assert!(rigs.iter().all(|rig| rig.bench.withdrawn_beats() == 0));
}

#[test]
fn seeded_cases_under_stalls() {
    agree_under_stalls(0..50);
}

#[test]
#[ignore = "run by `cargo xtask soak mlkem`"]
fn a_thousand_seeded_cases_under_stalls() {
    agree_under_stalls(0..1_000);
}

#[test]
fn the_modulus_check_is_exact_at_both_ends_of_every_polynomial() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    for (set, _) in SETS {
        let case = Case::new(set, 0);
        let ends = (0..set as usize).flat_map(|poly| [256 * poly, 256 * poly + 255]);
        for index in ends {
            for (value, expected) in [(Q - 1, Ok(())), (Q, Err(Error::InvalidKey))] {
                let (mut ek, mut c) = (case.ek.clone(), vec![0; case.c.len()]);
                set_coefficient(&mut ek, index, value);
                let result = kem.encapsulate(set, &ek, &case.m, &mut c);
                assert_eq!(result.map(drop), expected, "{set:?}, {index}");
            }
        }
        encapsulate(kem, &case).unwrap();
    }
}

#[test]
fn the_hash_check_covers_ek_and_every_word_of_its_hash() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    for (set, _) in SETS {
        let case = Case::new(set, 0);
        let hash = case.dk.len() - 64;
        for at in [
            hash - case.ek.len(),
            hash - 1,
            hash,
            hash + 8,
            hash + 16,
            hash + 31,
        ] {
            let mut dk = case.dk.clone();
            dk[at] ^= 0x80;
            let result = kem.load(set, &dk);
            assert_eq!(result.err(), Some(Error::InvalidKey), "{set:?}, {at}");
        }
    }
    assert_eq!(rig.core.free_slots(), 8);
}

/// Flipping a coefficient's lowest bit leaves the message as it was, so only the comparison of
/// that one word stands between the forgery and the real secret.
#[test]
fn a_forgery_in_any_word_of_the_ciphertext_is_rejected() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    for (set, _) in SETS {
        let case = Case::new(set, 1);
        let key = generate(kem, &case).unwrap();
        let (du, dv) = if set as usize == 4 { (11, 5) } else { (10, 4) };
        let u_words = 4 * du * set as usize;
        for word in 0..case.c.len() / 8 {
            let bit = match word.checked_sub(u_words) {
                None => (64 * word).next_multiple_of(du),
                Some(v_word) => 64 * u_words + (64 * v_word).next_multiple_of(dv),
            };
            let mut c = case.c.clone();
            c[bit / 8] ^= 1 << (bit % 8);
            let secret = kem.decapsulate(&key, &c).unwrap();
            assert_ne!(secret.as_bytes(), &case.secret, "{set:?}, word {word}");
        }
    }
}

#[test]
fn extreme_ciphertexts_agree() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let case = Case::new(ParameterSet::MlKem1024, 2);
    let key = generate(kem, &case).unwrap();
    let reference = DecapsulationKey1024::from_seed(case.seed.into());
    for byte in [0x00, 0xFF, 0xAA] {
        let c = [byte; 1568];
        let secret = kem.decapsulate(&key, &c).unwrap();
        assert_eq!(secret.as_bytes()[..], reference.decapsulate(&c.into())[..]);
    }
}

#[test]
fn extreme_encapsulation_keys_agree() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let mut case = Case::new(SMALL, 3);
    for (value, m) in [
        (0, [0; 32]),
        (0, [0xFF; 32]),
        (Q - 1, [0; 32]),
        (Q - 1, [0xFF; 32]),
    ] {
        (0..512).for_each(|index| set_coefficient(&mut case.ek, index, value));
        let reference = EncapsulationKey512::new_from_slice(&case.ek).unwrap();
        let (c, secret) = reference.encapsulate_deterministic(&m.into());
        (case.m, case.c, case.secret) = (m, c.to_vec(), secret.into());
        encapsulate(kem, &case).unwrap();
    }
}

/// Section 7.3 does not check `s`, and `ByteDecode12` reduces it.
#[test]
fn an_unreduced_secret_vector_is_taken_mod_q() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let case = Case::new(SMALL, 4);
    let mut dk = case.dk.clone();
    for index in 0..512 {
        let at = index * 3 / 2;
        let value = u16::from_le_bytes([dk[at], dk[at + 1]]) >> (index % 2 * 4) & 0xFFF;
        if value + Q <= 0xFFF {
            set_coefficient(&mut dk, index, value + Q);
        }
    }
    assert!(dk != case.dk);
    let key = kem.load(SMALL, &dk).unwrap();
    crate::decapsulate(kem, &key, &case).unwrap();
}

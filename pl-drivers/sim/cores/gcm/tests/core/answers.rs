//! Right answers: NIST's, and those of the `aes-gcm` crate.

use pl_drivers::Error;
use pl_drivers::gcm::dma_config;
use pl_sim::Mode;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::{KEY, MODES, NONCE, TEXT, assert_works, reference, start};

#[test]
fn nist_s_answers() {
    let (bench, mut gcm, _) = start(Mode::ScatterGather);
    bench.set_stalls(20, 1);
    for name in ["encrypt", "decrypt"] {
        let path = test_data::path(&format!("kat/aes-256-gcm-{name}.json"));
        let json = std::fs::read(&path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
        let file: Value = serde_json::from_slice(&json).unwrap();
        let cases = file["cases"].as_array().unwrap();
        assert!(!cases.is_empty());
        for case in cases {
            let field = |name: &str| hex::decode(case[name].as_str().unwrap()).unwrap();
            let key = gcm.load_key(&field("key").try_into().unwrap()).unwrap();
            let (nonce, aad) = (field("iv").try_into().unwrap(), field("aad"));
            let (tag, mut text) = (field("tag").try_into().unwrap(), field("ct"));
            let opened = gcm.open(&key, &nonce, &aad, &mut text, &tag);
            if case["testPassed"] == false {
                assert_eq!((opened, text), (Err(Error::Tag), field("ct")), "{case}");
            } else {
                assert_eq!((opened, &text), (Ok(()), &field("pt")), "{case}");
                let sealed = gcm.seal(&key, &nonce, &aad, &mut text);
                assert_eq!((sealed, text), (Ok(tag), field("ct")), "{case}");
            }
            gcm.unload_key(key).unwrap();
        }
    }
}

/// Seals and opens at each length, both jobs in flight together, under changing stalls and keys.
fn agree(mode: Mode, lengths: impl Iterator<Item = (usize, usize)>) {
    let bench = pl_sim_gcm::bench(mode);
    let mut gcm = pl_sim_gcm::open(&bench, dma_config(3, 2_048, 16_384)).unwrap();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(mode as u64);
    let mut withdrawn = None;
    for (aad_len, len) in lengths {
        bench.set_stalls([0, 10, 30, 60][rng.random_range(0..4)], rng.random());
        let (bytes, nonce) = (rng.random(), rng.random());
        let (mut aad, mut plaintext) = (vec![0; aad_len], vec![0; len]);
        rng.fill(&mut aad[..]);
        rng.fill(&mut plaintext[..]);
        let (ciphertext, tag) = reference(&bytes, &nonce, &aad, &plaintext);

        let key = gcm.load_key(&bytes).unwrap();
        let sealing = gcm.submit_seal(&key, &nonce, &aad, &plaintext).unwrap();
        let opening = gcm
            .submit_open(&key, &nonce, &aad, &ciphertext, &tag)
            .unwrap();
        let mut text = vec![0; len];
        assert_eq!(
            gcm.finish_seal(sealing, &mut text),
            Ok(tag),
            "{aad_len} + {len}"
        );
        assert_eq!(text, ciphertext);
        assert_eq!(
            gcm.finish_open(opening, &mut text),
            Ok(()),
            "{aad_len} + {len}"
        );
        assert_eq!(text, plaintext);
        gcm.unload_key(key).unwrap();
        withdrawn = Some(bench.withdrawn_beats());
    }
    assert_eq!(withdrawn, Some(0));
}

// Odd and even lengths are two tests so that they run side by side.
#[test]
fn every_even_length_to_2048_and_long_ones() {
    let lengths = (0..=2_048).step_by(2).chain([8_192, 16_384]);
    agree(Mode::ScatterGather, lengths.map(|len| (len % 37, len)));
}

#[test]
fn every_odd_length_to_2048() {
    agree(
        Mode::Simple,
        (1..2_048).step_by(2).map(|len| (len % 37, len)),
    );
}

#[test]
fn associated_data_of_many_lengths() {
    let short = (0..=33).flat_map(|aad| [0, 1, 16, 17].map(|len| (aad, len)));
    agree(Mode::Simple, short.chain([(2_047, 0), (2_048, 8_192)]));
}

#[test]
fn any_flipped_bit_is_refused_and_releases_nothing() {
    let (bench, mut gcm, key) = start(Mode::ScatterGather);
    let (ciphertext, tag) = reference(&KEY, &NONCE, b"aad", &TEXT[..21]);
    let good = [&NONCE[..], &tag, b"aad", &ciphertext].concat();
    for bit in 0..8 * good.len() {
        let mut bad = good.clone();
        bad[bit / 8] ^= 1 << (bit % 8);
        let (nonce, tag) = (
            bad[..12].try_into().unwrap(),
            bad[12..28].try_into().unwrap(),
        );
        let mut text = bad[31..].to_vec();
        assert_eq!(
            gcm.open(&key, nonce, &bad[28..31], &mut text, tag),
            Err(Error::Tag)
        );
        assert_eq!(text, bad[31..]);
        assert!(!bench.ram().windows(4).any(|word| word == &TEXT[..4]));
    }
    assert_works(&mut gcm, &key, &KEY);
}

#[test]
fn jobs_finish_in_any_order_around_blocking_calls() {
    for mode in MODES {
        let (bench, mut gcm, key) = start(mode);
        bench.set_stalls(25, 2);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
        let mut jobs = Vec::new();
        for _ in 0..600 {
            let (nonce, text) = (rng.random(), &TEXT[..rng.random_range(0..100)]);
            match rng.random_range(0..8) {
                0 => assert_works(&mut gcm, &key, &KEY),
                1..=4 => match gcm.submit_seal(&key, &nonce, b"", text) {
                    Ok(job) => jobs.push((job, reference(&KEY, &nonce, b"", text))),
                    Err(error) => assert_eq!(error, Error::Busy),
                },
                _ if jobs.is_empty() => {}
                choice => {
                    let (job, expected) = jobs.swap_remove(rng.random_range(0..jobs.len()));
                    if choice == 5 {
                        gcm.cancel(job);
                    } else {
                        let mut text = vec![0; expected.0.len()];
                        let tag = gcm.finish_seal(job, &mut text).unwrap();
                        assert_eq!((text, tag), expected);
                    }
                }
            }
            assert!(jobs.len() <= 3);
        }
    }
}

#[test]
fn a_job_can_be_polled_or_awaited() {
    let (bench, mut gcm, key) = start(Mode::ScatterGather);
    let job = gcm.submit_seal(&key, &NONCE, b"", &TEXT).unwrap();
    assert!(!gcm.is_ready(&job));
    embassy_futures::block_on(gcm.ready(&job, &mut bench.delay()));
    assert!(gcm.is_ready(&job));
    let tag = reference(&KEY, &NONCE, b"", &TEXT).1;
    assert_eq!(gcm.finish_seal(job, &mut [0; 400]), Ok(tag));
}

#[test]
fn wrong_lengths_are_refused_and_harm_nothing() {
    let (_, mut gcm, key) = start(Mode::Simple);
    assert_eq!(
        gcm.seal(&key, &NONCE, &[0; 97], &mut [0; 400]),
        Err(Error::Length)
    );
    for _ in 0..8 {
        let job = gcm.submit_seal(&key, &NONCE, b"", &TEXT).unwrap();
        assert_eq!(gcm.finish_seal(job, &mut [0; 399]), Err(Error::Length));
        assert_works(&mut gcm, &key, &KEY);
    }
}

//! Hardware that fails.

use pl_drivers::Error;
use pl_drivers::gcm::dma_config;
use pl_sim::{Access, Bench, Core, Inputs, Mode, Outputs, Verilated};

use crate::{KEY, MODES, NONCE, TEXT, assert_works, reference, start};

#[test]
fn a_bus_error_fails_every_job_until_recovery() {
    for mode in MODES {
        for (access, after) in [0, 3, 50, 104]
            .into_iter()
            .flat_map(|n| [(Access::Read, n), (Access::Write, n)])
        {
            let (bench, mut gcm, key) = start(mode);
            bench.hang_bus(true);
            let [first, second] =
                [(); 2].map(|()| gcm.submit_seal(&key, &NONCE, b"", &TEXT).unwrap());
            bench.fail_access(access, after);
            bench.hang_bus(false);
            // Sealing in place, as a link does, must not leave the plaintext to be sent.
            let mut text = TEXT;
            assert_eq!(gcm.finish_seal(first, &mut text), Err(Error::Bus));
            assert_eq!(text, [0; 400]);
            text = TEXT;
            assert_eq!(gcm.seal(&key, &NONCE, b"", &mut text), Err(Error::Bus));
            assert_eq!(text, [0; 400]);
            gcm.recover().unwrap();
            assert_eq!(gcm.finish_seal(second, &mut text), Err(Error::Reset));
            assert_eq!(text, [0; 400]);
            assert_works(&mut gcm, &key, &KEY);
        }
    }
}

#[test]
fn a_hang_is_a_timeout_blocking_or_async() {
    for mode in MODES {
        let (bench, mut gcm, key) = start(mode);
        let job = gcm.submit_seal(&key, &NONCE, b"", &TEXT).unwrap();
        bench.hang_bus(true);
        if mode == Mode::Simple {
            embassy_futures::block_on(gcm.ready(&job, &mut bench.delay()));
            assert!(gcm.is_ready(&job));
        }
        assert_eq!(gcm.finish_seal(job, &mut [0; 400]), Err(Error::Timeout));
        bench.hang_bus(false);
        assert_eq!(gcm.load_key(&KEY).err(), Some(Error::Timeout));
        gcm.recover().unwrap();
        assert_works(&mut gcm, &key, &KEY);
    }
}

#[test]
fn a_reset_of_the_dma_engine_in_mid_packet_keeps_the_keys() {
    for mode in MODES {
        let (bench, mut gcm, key) = start(mode);
        let (ciphertext, tag) = reference(&KEY, &NONCE, b"", &TEXT);
        for delay in (0..200).step_by(7) {
            let job = gcm
                .submit_open(&key, &NONCE, b"", &ciphertext, &tag)
                .unwrap();
            bench.run(delay);
            bench.reset_dma();
            let mut text = [0; 400];
            assert_eq!(
                (gcm.finish_open(job, &mut text), text),
                (Err(Error::Reset), [0; 400])
            );
            gcm.recover().unwrap();
            assert!(!bench.ram().windows(4).any(|word| word == &TEXT[..4]));
            assert_works(&mut gcm, &key, &KEY);
        }
    }
}

#[test]
fn a_reset_of_the_core_in_mid_packet_loses_the_keys() {
    for (mode, delay) in [(Mode::Simple, 3), (Mode::ScatterGather, 100)] {
        let (bench, mut gcm, key) = start(mode);
        let job = gcm.submit_seal(&key, &NONCE, b"", &TEXT).unwrap();
        bench.run(delay);
        bench.reset_core();
        assert_eq!(gcm.finish_seal(job, &mut [0; 400]), Err(Error::Reset));
        gcm.recover().unwrap();
        // The stale handle must not come to mean the new key.
        let fresh = gcm.load_key(&[9; 32]).unwrap();
        assert_eq!(
            gcm.seal(&key, &NONCE, b"", &mut [0; 4]),
            Err(Error::KeyLost)
        );
        assert_works(&mut gcm, &fresh, &[9; 32]);
    }
}

#[test]
fn registers_of_all_zeros_or_all_ones_give_errors() {
    for value in [0, u32::MAX] {
        for mode in MODES {
            let (bench, mut gcm, key) = start(mode);
            bench.dma_registers().stick(Some(value));
            let expected = if value == 0 {
                Error::Timeout
            } else {
                Error::NotFound
            };
            assert_eq!(gcm.seal(&key, &NONCE, b"", &mut [0; 4]), Err(expected));
            assert_eq!(gcm.recover(), Err(Error::NotFound));
            bench.dma_registers().stick(None);
            gcm.recover().unwrap();

            bench.core_registers().stick(Some(value));
            assert_eq!(gcm.load_key(&KEY).err(), Some(Error::NotFound));
            assert_eq!(gcm.unload_key(key), Err(Error::NotFound));
            assert_eq!(gcm.zeroise(), Err(Error::NotFound));
            assert_eq!(gcm.recover(), Err(Error::NotFound));
            bench.core_registers().stick(None);

            // The slot whose wipe was lost is used again, for the new key alone.
            gcm.recover().unwrap();
            let key = gcm.load_key(&[5; 32]).unwrap();
            assert_works(&mut gcm, &key, &[5; 32]);
        }
    }
}

/// The core, with a fault between it and its pins.
struct Damaged(Verilated, fn(&mut Outputs));

impl Core for Damaged {
    fn stream_bytes(&self) -> usize {
        self.0.stream_bytes()
    }

    fn cycle(&mut self, inputs: &Inputs) -> Outputs {
        let mut outputs = self.0.cycle(inputs);
        self.1(&mut outputs);
        outputs
    }
}

#[test]
fn a_damaged_or_foreign_core_does_not_start() {
    let open = |damage| {
        let bench = Bench::new(Damaged(pl_sim_gcm::core(), damage), Mode::Simple);
        pl_sim_gcm::open(&bench, dma_config(1, 0, 0)).err()
    };
    assert_eq!(open(|_| ()), None);
    assert_eq!(open(|pins| pins.rdata ^= 1 << 8), Some(Error::NotFound));
    let next_version = |pins: &mut Outputs| pins.rdata <<= u32::from(pins.rdata == 1 << 16);
    assert_eq!(open(next_version), Some(Error::Version));
    let wrong_text = |pins: &mut Outputs| pins.beat.data[1] |= u8::from(!pins.beat.last);
    assert_eq!(open(wrong_text), Some(Error::SelfTest));
    let accepts_forgeries = |pins: &mut Outputs| {
        if pins.beat.last {
            pins.beat.data[0] = 1;
        }
    };
    assert_eq!(open(accepts_forgeries), Some(Error::SelfTest));
}

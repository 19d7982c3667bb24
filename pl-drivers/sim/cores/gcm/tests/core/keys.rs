//! The key slots.

use pl_drivers::gcm::KEY_SLOTS;
use pl_drivers::{Error, Registers};
use pl_sim::Mode;

use crate::{KEY, MODES, NONCE, TEXT, assert_works, reference, start};

#[test]
fn every_slot_holds_its_own_key() {
    let (_, mut gcm, first) = start(Mode::ScatterGather);
    let keys = (1..KEY_SLOTS as u8).map(|byte| (gcm.load_key(&[byte; 32]).unwrap(), [byte; 32]));
    let keys: Vec<_> = keys.collect();
    assert_eq!(gcm.load_key(&KEY).err(), Some(Error::NoKeySlot));
    gcm.unload_key(first).unwrap();
    let again = gcm.load_key(&[0xFF; 32]).unwrap();
    gcm.recover().unwrap();
    assert_works(&mut gcm, &again, &[0xFF; 32]);
    for (key, bytes) in &keys {
        assert_works(&mut gcm, key, bytes);
    }
}

#[test]
fn no_register_depends_on_a_key() {
    let dump = |byte| {
        let (bench, mut gcm, _) = start(Mode::Simple);
        let key = gcm.load_key(&[byte; 32]).unwrap();
        assert_works(&mut gcm, &key, &[byte; 32]);
        let regs = bench.core_registers();
        // Half a key, still in the loading window.
        (0..4).for_each(|_| regs.write(0x10, u32::from_ne_bytes([byte; 4])));
        let registers: Vec<_> = (0..0x1000).step_by(4).map(|at| regs.read(at)).collect();
        (registers, bench.cycles())
    };
    assert_eq!(dump(0x00), dump(0xC7));
}

#[test]
fn keys_come_and_go_while_jobs_run() {
    for mode in MODES {
        let (_, mut gcm, key) = start(mode);
        let jobs = [(); 3].map(|()| gcm.submit_seal(&key, &NONCE, b"", &TEXT).unwrap());
        let other = gcm.load_key(&[1; 32]).unwrap();
        gcm.unload_key(other).unwrap();
        gcm.unload_key(key).unwrap();
        let _successor = gcm.load_key(&[2; 32]).unwrap();
        for job in jobs {
            let tag = reference(&KEY, &NONCE, b"", &TEXT).1;
            assert_eq!(gcm.finish_seal(job, &mut [0; 400]), Ok(tag));
        }
    }
}

#[test]
fn zeroising_in_mid_packet_lets_no_weak_ciphertext_out() {
    let good = reference(&KEY, &NONCE, b"", &TEXT).0;
    for delay in 0..30 {
        let (bench, mut gcm, key) = start(Mode::ScatterGather);
        let job = gcm.submit_seal(&key, &NONCE, b"", &TEXT).unwrap();
        bench.run(40 + delay);
        gcm.zeroise().unwrap();

        let ram = bench.ram();
        let start = ram
            .windows(8)
            .position(|bytes| bytes == &good[..8])
            .unwrap();
        let written = &ram[start..start + 416];
        let right = written
            .iter()
            .zip(&good)
            .take_while(|(a, b)| a == b)
            .count();
        assert!(right < 400 && written[right..].iter().all(|&byte| byte == 0));

        assert_eq!(gcm.finish_seal(job, &mut [0; 400]), Err(Error::KeyLost));
        assert_eq!(
            gcm.seal(&key, &NONCE, b"", &mut [0; 4]),
            Err(Error::KeyLost)
        );
    }
}

#[test]
fn a_key_of_seven_or_nine_words_is_not_loaded() {
    let (bench, _gcm, _) = start(Mode::Simple);
    let regs = bench.core_registers();
    for (words, valid) in [(7, 0b01), (9, 0b01), (24, 0b01), (0, 0b01), (8, 0b11)] {
        (0..words).for_each(|word| regs.write(0x10, word));
        regs.write(0x14, 1);
        bench.run(100);
        assert_eq!(regs.read(0x1C), valid, "{words} words");
    }
}

#[test]
fn dropping_the_driver_wipes_the_keys() {
    let (bench, gcm, _) = start(Mode::Simple);
    assert_eq!(bench.core_registers().read(0x1C), 1);
    drop(gcm);
    assert_eq!(bench.core_registers().read(0x1C), 0);
}

#[test]
fn another_drivers_handles_are_refused() {
    let [(_, mut old, stale), (_, mut gcm, key)] = [Mode::Simple; 2].map(start);
    let foreign = old.submit_seal(&stale, &NONCE, b"", &TEXT).unwrap();
    let job = gcm.submit_seal(&key, &NONCE, b"", &TEXT).unwrap();
    assert_eq!(gcm.seal(&stale, &NONCE, b"", &mut []), Err(Error::Config));
    assert_eq!(gcm.finish_seal(foreign, &mut [0; 400]), Err(Error::Reset));
    assert_eq!(gcm.unload_key(stale), Err(Error::Config));
    assert!(gcm.finish_seal(job, &mut [0; 400]).is_ok());
    assert_works(&mut gcm, &key, &KEY);
}

#[test]
fn recovery_repeats_a_lost_zeroise() {
    let (bench, mut gcm, key) = start(Mode::Simple);
    bench.core_registers().stick(Some(0));
    assert_eq!(gcm.zeroise(), Err(Error::NotFound));
    bench.core_registers().stick(None);
    assert!(!gcm.has_lost_keys());
    gcm.recover().unwrap();
    assert_eq!(gcm.seal(&key, &NONCE, b"", &mut []), Err(Error::KeyLost));
}

//! The driver's own rules.

use embedded_hal_async::delay::DelayNs;
use pl_drivers::Error;
use pl_drivers::axi_dma::Config;
use pl_drivers::mlkem::{MlKem, Reply, Request};
use pl_sim::{Bench, Mode};
use pl_sim_mlkem::{Case, Rig, SETS};

use crate::{SMALL, decapsulate, encapsulate, generate};

#[test]
fn eight_keys_of_mixed_sets_are_resident_at_once() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let cases: Vec<_> = (0..8).map(|n| Case::new(SETS[n % 3].0, n as u64)).collect();
    let mut keys: Vec<_> = cases.iter().map(|c| generate(kem, c).unwrap()).collect();
    assert_eq!(generate(kem, &cases[0]).err(), Some(Error::NoKeySlot));
    encapsulate(kem, &cases[2]).unwrap();
    kem.recover().unwrap();
    kem.wait_until_clean().unwrap();
    for (key, case) in keys.iter().zip(&cases) {
        decapsulate(kem, key, case).unwrap();
    }

    keys.remove(3);
    assert_eq!(rig.core.free_slots(), 1);
    keys.push(generate(kem, &cases[3]).unwrap());
    kem.zeroise().unwrap();
    assert_eq!(decapsulate(kem, &keys[0], &cases[0]), Err(Error::KeyLost));
    encapsulate(kem, &cases[0]).unwrap();
}

#[test]
fn wrong_lengths_and_foreign_keys_are_refused_and_harmless() {
    let (rig, other) = (Rig::new(Mode::Simple), Rig::new(Mode::Simple));
    let kem = &mut rig.driver().unwrap();
    let case = Case::new(SMALL, 0);
    let key = generate(kem, &case).unwrap();
    let (c, m) = (&mut case.c.clone(), &case.m);
    let errors = [
        kem.generate(SMALL, &case.seed, &mut [0; 801]).err(),
        kem.load(SMALL, &case.dk[1..]).err(),
        kem.load(SMALL, &[]).err(),
        kem.encapsulate(SMALL, &case.dk, m, c).err(),
        kem.encapsulate(SMALL, &case.ek, m, &mut c[8..]).err(),
        kem.decapsulate(&key, &case.ek).err(),
    ];
    assert_eq!(errors, [Some(Error::Length); 6]);
    assert_eq!(rig.core.free_slots(), 7);

    let foreign = generate(&mut other.driver().unwrap(), &case).unwrap();
    assert_eq!(decapsulate(kem, &foreign, &case), Err(Error::Config));
    decapsulate(kem, &key, &case).unwrap();
}

#[test]
fn short_dma_buffers_are_refused() {
    let rig = Rig::new(Mode::Simple);
    let config = Config::new(1, 2_048);
    let (dma, memory) = (
        rig.bench.dma_registers(),
        rig.bench.memory(config.memory_len()),
    );
    let kem = MlKem::new(&rig.core, dma, memory, config, rig.wait());
    assert_eq!(kem.err(), Some(Error::Config));
}

#[test]
fn a_submitted_request_runs_while_the_cpu_is_away() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let case = Case::new(SMALL, 0);
    let key = generate(kem, &case).unwrap();
    assert_eq!(kem.poll(&mut []).err(), Some(Error::Config));

    kem.submit(Request::Decapsulate(&key, &case.c)).unwrap();
    assert_eq!(encapsulate(kem, &case), Err(Error::Busy));
    assert!(kem.poll(&mut []).unwrap().is_none());
    // The erasure takes effect after the operation.
    drop(key);
    rig.bench.run(3_000);
    assert_eq!(kem.poll(&mut [0]).err(), Some(Error::Length));
    let Ok(Some(Reply::Secret(secret))) = kem.poll(&mut []) else {
        panic!("no secret");
    };
    assert_eq!(secret.as_bytes(), &case.secret);
    assert_eq!(format!("{secret:?}"), "SharedSecret(..)");
}

struct AsyncDelay(Bench);

impl DelayNs for AsyncDelay {
    async fn delay_ns(&mut self, ns: u32) {
        self.0.run(u64::from(ns) / 10);
        embassy_futures::yield_now().await;
    }
}

#[test]
fn a_cancelled_async_wait_can_be_taken_up_again() {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().unwrap();
    let (case, wait) = (Case::new(SMALL, 0), &mut AsyncDelay(rig.bench.clone()));
    let mut ek = vec![0; case.ek.len()];
    kem.submit(Request::Generate(SMALL, &case.seed)).unwrap();
    assert!(embassy_futures::poll_once(kem.finish_async(&mut ek, wait)).is_pending());
    let Ok(Reply::Key(key)) = embassy_futures::block_on(kem.finish_async(&mut ek, wait)) else {
        panic!("no key");
    };
    assert!(ek == case.ek);
    decapsulate(kem, &key, &case).unwrap();
}

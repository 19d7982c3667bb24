//! The whole node, on hardware that fails.

use std::collections::HashSet;

use hybrid_kem::provider::MlKem768;
use hybrid_kem::{DropReason, Event, HEADER_LEN};
use pl_drivers::Error::{Bus, Reset, Timeout};
use pl_node::Error;
use pl_sim::{Access, Mode};
use pl_sim_system::{Pl, SUITE, System};

fn connect(pl: &Pl) -> System<'_, MlKem768> {
    let mut system = System::new(pl, MlKem768, fa_kyber::Config::DEFAULT).unwrap();
    system.settle().unwrap();
    assert_eq!(system.events, [Event::Up(SUITE.parse().unwrap())]);
    system
}

fn burst(system: &mut System<'_, MlKem768>) -> Result<(), Error> {
    system.echoes.clear();
    (0..10).try_for_each(|index| system.send(&[index; 1_000]))?;
    system.settle()?;
    system.echoes.sort();
    assert_eq!(
        system.echoes,
        (0..10).map(|index| [index; 1_000]).collect::<Vec<_>>()
    );
    Ok(())
}

/// A record's header, but for its type, names its key and nonce.
fn assert_no_nonce_repeats(sent: &[Vec<u8>]) {
    let mut seen = HashSet::new();
    for record in sent.iter().filter(|datagram| datagram[0] >= 0x10) {
        assert!(seen.insert(&record[1..HEADER_LEN]));
    }
}

#[test]
fn a_session_outlives_a_bus_error_and_a_hang() {
    for mode in [Mode::Simple, Mode::ScatterGather] {
        let pl = Pl::new(mode).unwrap();
        let mut system = connect(&pl);
        pl.gcm_bench.set_stalls(20, 1);

        pl.gcm_bench.fail_access(Access::Write, 700);
        assert_eq!(burst(&mut system), Err(Error::Pl(Bus)));
        system.node.recover(system.now).unwrap();
        system.settle().unwrap();

        pl.gcm_bench.hang_bus(true);
        assert_eq!(burst(&mut system), Err(Error::Pl(Timeout)));
        pl.gcm_bench.hang_bus(false);
        system.node.recover(system.now).unwrap();

        burst(&mut system).unwrap();
        assert_eq!(system.node.link().stats().sessions, 1);
        assert_no_nonce_repeats(&system.sent);
    }
}

#[test]
fn a_session_outlives_a_reset_of_the_pl() {
    let pl = Pl::new(Mode::ScatterGather).unwrap();
    let mut system = connect(&pl);
    pl.gcm_bench.reset_core();
    pl.trng_bench.reset_core();
    assert_eq!(burst(&mut system), Err(Error::Pl(Reset)));
    system.node.recover(system.now).unwrap();
    system.settle().unwrap();
    burst(&mut system).unwrap();
    assert_eq!(system.node.link().stats().sessions, 1);
    assert_no_nonce_repeats(&system.sent);
}

#[test]
fn a_message_outlives_a_reset_of_the_pl() {
    let pl = Pl::new(Mode::ScatterGather).unwrap();
    let mut system = connect(&pl);
    assert_eq!(system.exchange(&[1; 4000]).unwrap(), [1; 4000]);
    pl.gcm_bench.reset_core();
    assert!(system.exchange(&[2; 4000]).is_err());
    system.node.recover(system.now).unwrap();
    // The message that was interrupted comes back first.
    assert_eq!(system.exchange(b"next").unwrap(), [2; 4000]);
    assert_no_nonce_repeats(&system.sent);
}

#[test]
fn forged_and_replayed_records_deliver_nothing() {
    let pl = Pl::new(Mode::ScatterGather).unwrap();
    let mut system = connect(&pl);
    let echo = system.seal_at_peer(b"once").unwrap();
    let mut forged = echo.clone();
    forged[HEADER_LEN] ^= 1;
    // All three are in the core together, so the copy is caught only when it completes.
    system.inbound = vec![forged, echo.clone(), echo];
    system.settle().unwrap();
    assert_eq!(system.echoes, [b"once"]);
    let stats = system.node.link().stats();
    assert_eq!(
        [DropReason::BadTag, DropReason::Replayed].map(|why| stats.dropped(why)),
        [1, 1]
    );
}

#[test]
fn keys_are_unloaded_across_many_rekeys() {
    let pl = Pl::new(Mode::ScatterGather).unwrap();
    let mut system = connect(&pl);
    for epoch in 1..=20 {
        system.pass(11_000);
        system.node.link().rekey(system.now).unwrap();
        burst(&mut system).unwrap();
        assert_eq!(system.node.link().session().unwrap().epoch, epoch);
    }
    drop(system);
    assert_eq!(
        pl_drivers::Registers::read(&pl.gcm_bench.core_registers(), 0x1C),
        0
    );
}

#[test]
fn dead_rings_mean_no_handshake() {
    let pl = Pl::new(Mode::Simple).unwrap();
    (0..4).for_each(|index| pl.rings.get(index).duty = 0.0);
    let error = System::new(&pl, MlKem768, fa_kyber::Config::DEFAULT)
        .err()
        .unwrap();
    assert_eq!(
        error.downcast_ref(),
        Some(&Error::Entropy(trng_pool::Error::DeviceFailed))
    );
}

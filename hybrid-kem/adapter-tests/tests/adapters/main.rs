//! Two links, joined through each adapter.

mod drivers;
mod stream;
mod udp;

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use hybrid_kem::adapter::{Channel, Clock, Incoming, Transport};
use hybrid_kem::provider::{Algorithms, ChaCha, Psk, small::MlKem512};
use hybrid_kem::{Address, Config, Event, KeySet, NodeId, Peer, Root};
use rand_chacha::ChaCha20Rng;
use rand_core::{Rng, SeedableRng};

type Provider = Algorithms<MlKem512, ChaCha, Psk>;
type Link = hybrid_kem::Link<'static, Provider>;

const MTU: usize = 300;

fn rng(seed: u64) -> ChaCha20Rng {
    ChaCha20Rng::seed_from_u64(seed)
}

/// A device that dials `gateway`, and the gateway.
fn links(gateway: Address) -> [Link; 2] {
    let (a, b) = (NodeId::from(1), NodeId::from(2));
    [(a, Peer::dial(b, gateway)), (b, Peer::accept(a))].map(|(id, peer)| {
        let root = Root::private(&[7; 32]).unwrap();
        let keys = KeySet::psk("psk-mlkem512-chacha".parse().unwrap(), &root).unwrap();
        let mut link = Link::default();
        let config = Config::new(id).with_mtu(MTU as u16);
        link.configure(config, peer, [keys]).unwrap();
        link
    })
}

/// Polls a future up to `polls` times, then drops it.
fn attempt<F: Future>(polls: u32, future: F) -> Option<F::Output> {
    let (mut future, mut context) = (pin!(future), Context::from_waker(Waker::noop()));
    (0..polls).find_map(|_| match future.as_mut().poll(&mut context) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    })
}

/// Sends records through a rekey while every call is dropped after one to three polls. Each record
/// that was sealed must arrive once and in order, and nothing may need sending again.
fn survive_cancellation<T: Transport<Error: std::fmt::Debug>, C: Clock>(
    seed: u64,
    [mut device, mut gateway]: [Channel<'_, 'static, T, C, Provider>; 2],
    mut between: impl FnMut(),
) {
    const RECORDS: u64 = 40;
    let record = |number: u64| vec![number as u8; number as usize * 6];
    let (mut dice, mut noise) = (rng(seed), rng(!seed));
    let (mut received, mut rekeyed, mut asked) = (0, false, false);
    for _ in 0..200_000 {
        between();
        let mut polls = || 1 + dice.next_u32() % 3;
        let sealed = device.link().stats().records_sent;
        if device.link().session().is_some() && sealed == received && sealed < RECORDS {
            attempt(polls(), device.send(&record(sealed)))
                .transpose()
                .unwrap();
        }
        if received == RECORDS / 2 && !std::mem::replace(&mut asked, true) {
            device.link_mut().rekey(hybrid_kem::Instant::ZERO).unwrap();
        }
        let outcome = attempt(polls(), device.next_until_idle(&mut noise));
        match outcome.transpose().unwrap() {
            Some(Incoming::Event(Event::Rekeyed { .. })) => rekeyed = true,
            Some(Incoming::Idle) if rekeyed && received == RECORDS => {
                for channel in [&mut device, &mut gateway] {
                    let stats = channel.link().stats();
                    assert_eq!((stats.resends, stats.failures), (0, 0));
                    assert!(stats.drops().all(|(_, count)| count == 0), "{stats:?}");
                }
                return;
            }
            _ => {}
        }
        let outcome = attempt(polls(), gateway.next(&mut noise));
        if let Some(Incoming::Data(data)) = outcome.transpose().unwrap() {
            assert_eq!(data, record(received));
            received += 1;
        }
    }
    panic!("seed {seed}: {received} records arrived; rekeyed: {rekeyed}");
}

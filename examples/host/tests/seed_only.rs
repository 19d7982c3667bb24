//! A device whose pool has a stored seed and no source, and so 1,024 requests for each boot.

use std::time::Duration;

use hybrid_kem::provider::{Algorithms, ChaCha, MlKem512, Psk};
use hybrid_kem::{Address, Config, Instant, KeySet, Link, Peer, Root};
use trng_pool::{Pool, Seed};

type Node = Link<'static, Algorithms<MlKem512, ChaCha, Psk>>;

const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);

fn boot(id: u64, peer: Peer) -> (Node, Pool<()>) {
    let root = Root::private(&[7; 32]).unwrap();
    let keys = KeySet::psk("psk-mlkem512-chacha".parse().unwrap(), &root).unwrap();
    let (mut link, mut pool) = (Node::default(), Pool::new(()));
    link.configure(Config::new(id.into()), peer, [keys])
        .unwrap();
    let seed = Seed::from_secret(&[id as u8; 32]);
    pool.restore_trusted_seed(seed, |_| Ok::<_, ()>(()))
        .unwrap();
    (link, pool)
}

/// Dials for a month over a path that carries only datagrams of up to `longest` bytes. The link must
/// then come up within an hour of the path's being mended.
fn dial_in_vain(longest: usize) {
    let mut nodes = [
        boot(1, Peer::dial(2.into(), Address::None)),
        boot(2, Peer::accept(1.into())),
    ];
    let (mut now, mut buffer, mended) = (Instant::ZERO, [0; 1200], Instant::ZERO + MONTH);
    while nodes[0].0.session().is_none() {
        assert!(now < mended + Duration::from_secs(3600));
        let mut carried = false;
        for own in 0..2 {
            let (link, pool) = &mut nodes[own];
            link.handle_timeout(now);
            while link
                .work(now, pool)
                .unwrap_or_else(|why| panic!("{now:?}: {why}"))
            {}
            while let Some(sent) = nodes[own].0.poll_transmit(now, &mut buffer).unwrap() {
                if sent.len <= longest || now >= mended {
                    let (peer, datagram) = (&mut nodes[1 - own].0, &mut buffer[..sent.len]);
                    _ = peer.handle_datagram(now, Address::None, datagram);
                    carried = true;
                }
            }
        }
        if !carried {
            let deadlines = nodes.iter().filter_map(|node| node.0.next_deadline());
            now = deadlines.min().unwrap();
        }
    }
    assert!(now >= mended);
}

#[test]
fn dialling_an_absent_gateway_does_not_spend_the_pool() {
    dial_in_vain(0);
}

#[test]
fn nor_does_dialling_one_that_answers_hello_and_never_finishes() {
    dial_in_vain(48);
}

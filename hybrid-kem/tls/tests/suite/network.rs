//! A DTLS session over a network that loses and reorders chosen datagrams.

use hybrid_kem_tls::Instant;

use crate::end::{End, Peer};

const ROUNDS: usize = 2400;

/// What befalls the datagram with this index, counted over both directions.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Drop(usize),
    /// It arrives after the next one in its direction, or when time passes.
    Delay(usize),
}

/// Each single fault among `count` datagrams, and each pair.
pub(crate) fn plans(count: usize) -> Vec<Vec<Fault>> {
    let kinds = [Fault::Drop, Fault::Delay];
    let mut plans = Vec::new();
    for (first, kind) in (0..count).flat_map(|index| kinds.map(|kind| (index, kind))) {
        plans.push(vec![kind(first)]);
        let later = (first + 1..count).flat_map(|index| kinds.map(|kind| kind(index)));
        plans.extend(later.map(|second| vec![kind(first), second]));
    }
    plans
}

struct Network<'p> {
    plan: &'p [Fault],
    count: usize,
    held: [Vec<Vec<u8>>; 2],
}

impl Network<'_> {
    fn carry(&mut self, direction: usize, sent: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let mut arrived = Vec::new();
        for datagram in sent {
            let index = self.count;
            self.count += 1;
            match self
                .plan
                .iter()
                .find(|(Fault::Drop(at) | Fault::Delay(at))| *at == index)
            {
                Some(Fault::Drop(_)) => {}
                Some(Fault::Delay(_)) => self.held[direction].push(datagram),
                None => {
                    arrived.push(datagram);
                    arrived.extend(self.held[direction].drain(..).rev());
                }
            }
        }
        arrived
    }
}

/// Runs a handshake, an echo, a key update on both sides and another echo. `wait` lets time pass.
/// Returns the number of datagrams.
pub(crate) fn converse<S: Peer>(
    end: &mut End<'_>,
    server: &mut S,
    plan: &[Fault],
    mut wait: impl FnMut(&mut S) -> Instant,
) -> usize {
    let held = Default::default();
    let (mut network, mut updated) = (
        Network {
            plan,
            count: 0,
            held,
        },
        false,
    );
    // Rounds are counted and not seconds, which a busy machine would use up.
    for _ in 0..ROUNDS {
        let (mut sent, [late_up, late_down]) =
            (end.exchange(&[]), std::mem::take(&mut network.held));
        assert_eq!(end.error, None, "{plan:?}");
        let stats = end.stats();
        let word: &[u8] = if updated { b"after" } else { b"before" };
        if end.dtls().is_idle() {
            match (end.data.iter().any(|data| data == word), updated) {
                (false, _) => sent.push(end.seal(word)),
                (true, false) => {
                    end.update_keys();
                    updated = true;
                }
                (true, true) if stats.updates_sent.min(stats.updates_received) > 0 => {
                    return network.count;
                }
                (true, true) => {}
            }
        }
        let mut up = [late_up, network.carry(0, sent), vec![Vec::new()]].concat();
        let mut down = late_down;
        while !up.is_empty() {
            down.extend(network.carry(1, up.iter().flat_map(|it| server.exchange(it)).collect()));
            up = network.carry(0, down.drain(..).flat_map(|it| end.exchange(&it)).collect());
        }
        end.now = wait(server);
    }
    panic!(
        "no end under {plan:?}: {:?}, {:?}",
        end.stats(),
        end.data.last()
    );
}

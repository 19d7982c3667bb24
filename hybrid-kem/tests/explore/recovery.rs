//! What must follow from any state once the network is clean.

use std::time::Duration;

use hybrid_kem::Event;

use crate::node::Node;

/// Each application offers a record this often.
const ROUND: Duration = Duration::from_secs(5);
const LIMIT: Duration = Duration::from_secs(180);

/// Runs the nodes until data flows both ways, and then until a rekey has changed both nodes' keys
/// and data flows again. Returns the wait for the first.
pub(crate) fn recover(mut nodes: [Node; 2]) -> Result<Duration, &'static str> {
    let wait = run_until_talking(&mut nodes, |_| true).ok_or("the link never comes up again")?;
    for node in &mut nodes {
        node.events.clear();
        node.rekey(node.now);
    }
    let changed = |event: &Event| matches!(event, Event::Rekeyed { .. } | Event::Up(_));
    run_until_talking(&mut nodes, |node| node.events.iter().any(changed))
        .ok_or("the keys never change again")?;
    Ok(wait)
}

fn run_until_talking(nodes: &mut [Node; 2], ready: impl Fn(&Node) -> bool) -> Option<Duration> {
    let mut waited = Duration::ZERO;
    while waited <= LIMIT {
        deliver(nodes);
        let ready = nodes.iter().all(&ready);
        nodes.iter_mut().for_each(|node| _ = node.send(node.now));
        if deliver(nodes) == [true; 2] && ready {
            return Some(waited);
        }
        pass(nodes, ROUND);
        waited += ROUND;
    }
    None
}

/// Both clocks run on together.
fn pass(nodes: &mut [Node; 2], mut left: Duration) {
    while !left.is_zero() {
        let waits = nodes.iter().filter_map(|it| Some(it.deadline()? - it.now));
        let step = waits.fold(left, Duration::min);
        nodes.iter_mut().for_each(|node| node.turn(node.now + step));
        deliver(nodes);
        left -= step;
    }
}

/// Carries datagrams at once, those of the two directions crossing. Returns who received data.
fn deliver(nodes: &mut [Node; 2]) -> [bool; 2] {
    let mut heard = [false; 2];
    for _ in 0..100 {
        let flights = [1, 0].map(|sender| std::mem::take(&mut nodes[sender].sent));
        if flights.iter().all(Vec::is_empty) {
            return heard;
        }
        for ((node, flight), heard) in nodes.iter_mut().zip(flights).zip(&mut heard) {
            for datagram in flight {
                *heard |= node.receive(node.now, &datagram) == Some(true);
            }
        }
    }
    panic!("the nodes answer each other for ever");
}

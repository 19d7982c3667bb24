//! `cargo xtask run pl`: streams and rekeys between a node on the simulated PL and one in software.

use std::error::Error;

use hybrid_kem::{Event, OVERHEAD};
use pl_sim::Mode;
use pl_sim_system::{Pl, SUITE, System};

const BURSTS: usize = 12;
const RECORDS: usize = 50;

fn main() -> Result<(), Box<dyn Error>> {
    let pl = Pl::new(Mode::ScatterGather)?;
    let policy = fa_kyber::Config::DEFAULT.with_fixed_volume(400_000);
    let mlkem = pl_sim_mlkem::Rig::new(Mode::ScatterGather);
    let mut system = System::new(&pl, mlkem.driver()?, policy)?;
    let self_tested = mlkem.bench.cycles();
    println!("the ML-KEM, AES-GCM and TRNG cores passed their self-tests; dialling under {SUITE}");
    for source in system.node.entropy().sources() {
        let (ring, state) = (source.noise(), source.status().state);
        let megahertz = ring.frequency(100).unwrap_or(0);
        println!(
            "  ring of {:2} stages: {megahertz} MHz in the model, {state:?}",
            ring.stages()
        );
    }
    system.settle()?;

    let (mut expected, mut rekeys) = (Vec::new(), 0);
    let start = pl.gcm_bench.cycles();
    for _ in 0..BURSTS {
        for _ in 0..RECORDS {
            let mut data = vec![0xA5; pl_node::MTU - OVERHEAD];
            data[..8].copy_from_slice(&(expected.len() as u64).to_be_bytes());
            system.send(&data)?;
            expected.push(data);
        }
        system.settle()?;
        for event in system.events.drain(..) {
            rekeys += usize::from(matches!(event, Event::Rekeyed { .. }));
            println!("{:3} s: {event}", system.now.as_millis() / 1_000);
        }
        system.pass(4_000);
    }

    // A record of the previous epoch is opened at once, and may pass those in the queue.
    system.echoes.sort();
    let bytes = 2 * expected.iter().map(Vec::len).sum::<usize>();
    let cycles = pl.gcm_bench.cycles() - start;
    println!(
        "{} of {} records came back, across {rekeys} rekeys, with up to {} in flight",
        system.echoes.len(),
        expected.len(),
        system.peak_in_flight,
    );
    println!(
        "{bytes} bytes sealed or opened in {cycles} simulated cycles: {:.2} a block",
        16.0 * cycles as f64 / bytes as f64
    );
    let message = Vec::from_iter((0..2500u32).flat_map(u32::to_be_bytes));
    if system.exchange(&message)? != message {
        return Err("the message came back changed".into());
    }
    println!("a message of {} bytes came back whole", message.len());
    let keying = mlkem.bench.cycles() - self_tested;
    println!("the handshake and rekeys took {keying} simulated cycles of the ML-KEM core");
    if keying == 0 || system.echoes != expected || rekeys == 0 || system.peak_in_flight < 2 {
        return Err("the run failed".into());
    }
    Ok(())
}

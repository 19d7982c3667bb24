//! Thirty days of three nodes on a bad network. `docs/internals/assurance.md` has the method.

mod node;

use std::collections::BTreeMap;
use std::time::Duration;

use hybrid_kem::sim::{Faults, Network, address};
use hybrid_kem::{DownReason, Event, Failure, Instant};
use node::{Metered, id};
use rand_core::Rng;

const MINUTE: Duration = Duration::from_secs(60);
const IDLE_GAP: Duration = Duration::from_secs(120);
const HOURS: u32 = 30 * 24;
const WEEK: u32 = 7 * 24;
/// A queue may still double for the first time late in the month. A byte a rekey would be more.
const HEAP_SLACK: i64 = 256;

struct Month {
    net: Network<Metered>,
    counts: BTreeMap<String, u32>,
    /// Whether each link has carried data in each direction since this was cleared.
    heard: [[bool; 3]; 3],
}

#[test]
#[ignore = "`cargo xtask check month` runs it"]
fn a_month_of_faults_loses_no_record_to_a_rekey_and_no_memory() {
    month(0);
}

#[test]
#[ignore = "`cargo xtask soak month` runs it"]
fn six_other_months() {
    (1..=6).for_each(month);
}

fn month(seed: u64) {
    let mut month = Month {
        net: Network::new(seed),
        counts: BTreeMap::new(),
        heard: Default::default(),
    };
    for node in 0..3 {
        let booted = Metered::boot(node, month.net.rng());
        month.net.add(address(node as u32), booted);
    }
    // The most that each node holds at rest, in the first week and afterwards.
    let mut heaps = [[0; 3]; 2];
    for hour in 0..HOURS {
        month.trouble(hour);
        // Every fifth day a partition outlasts the keys' four hours.
        match hour % 120 {
            100 => month.partition(),
            101..=104 => {}
            _ => month.calm(),
        }
        month.run(Duration::from_secs(3600) * (hour + 1) - (month.net.now() - Instant::ZERO));
        for (node, most) in heaps[usize::from(hour >= WEEK)].iter_mut().enumerate() {
            let node = month.net.node(node);
            if node.endpoint.handshakes() == 0 {
                *most = node.heap.max(*most);
            }
        }
    }
    println!("seed {seed}: heaps {heaps:?}, {:#?}", month.counts);
    for (early, late) in heaps[0].into_iter().zip(heaps[1]) {
        assert!((1..=early + HEAP_SLACK).contains(&late), "the heap grows");
    }
    for (name, least) in [
        ("records", 200_000),
        ("key changes for age", 1000),
        ("key changes for anomaly", 10),
        ("keys expired", 1),
        ("partitions", 10),
        ("reboots", 10),
    ] {
        assert!(month.counts[name] >= least, "too few {name}");
    }
}

impl Month {
    fn below(&mut self, bound: u32) -> u32 {
        self.net.rng().next_u32() % bound
    }

    fn count(&mut self, name: impl Into<String>, more: u32) {
        *self.counts.entry(name.into()).or_default() += more;
    }

    /// The first 50 minutes of an hour.
    fn trouble(&mut self, hour: u32) {
        let loss = [0.0, 0.01, 0.1, 0.4][self.below(4) as usize];
        let duplication = [0.0, 0.01, 0.5][self.below(3) as usize];
        // Under the five seconds for which an old key lingers.
        let jitter = Duration::from_millis([0, 50, 500, 4900][self.below(4) as usize]);
        let faults = Faults::new().with_loss(loss).with_duplication(duplication);
        self.net.set_faults(faults.with_jitter(jitter));

        let before = MINUTE * self.below(50);
        self.run(before);
        match self.below(16) {
            0 => {
                // Node 2 stays up after the second day, so that a leak has time to show.
                let node = self.below(if hour < 48 { 3 } else { 2 }) as usize;
                let booted = Metered::boot(node, self.net.rng());
                self.net.reboot(node, booted);
                self.count("reboots", 1);
            }
            1 if !(101..=105).contains(&(hour % 120)) => self.partition(),
            _ => {}
        }
        self.run(50 * MINUTE - before);
    }

    /// Cuts one node off, in one direction or both, until the network is next calm.
    fn partition(&mut self) {
        let (cut, ways) = (address(self.below(3)), 1 + self.below(3));
        self.net.set_tap(move |datagram| {
            let lost = ways & 1 != 0 && datagram.from == cut || ways & 2 != 0 && datagram.to == cut;
            vec![Duration::ZERO; usize::from(!lost)]
        });
        self.count("partitions", 1);
    }

    /// The last ten minutes are clean, and after five of them every link must work.
    fn calm(&mut self) {
        self.net.set_tap(|_| vec![Duration::ZERO]);
        self.net.set_faults(Faults::new());
        self.run(5 * MINUTE);
        self.heard = Default::default();
        let orphans = self.counts["records for a session that had ended"];
        self.run(5 * MINUTE);
        let now = self.net.now();
        assert!(
            links().all(|(from, to)| self.heard[from][to]),
            "a link is down at {now:?}"
        );
        assert_eq!(self.counts["records for a session that had ended"], orphans);
    }

    /// Each link carries a record each way every two minutes. While a node has a handshake or a rekey
    /// under way they come 4 ms apart at first, so that records cross every change of key.
    fn run(&mut self, span: Duration) {
        let (end, mut gap) = (self.net.now() + span, IDLE_GAP);
        while self.net.now() < end {
            for (from, to) in links() {
                _ = self.net.send(from, id(to), b"reading");
            }
            let busy = |net: &mut Network<Metered>| {
                (0..3).any(|node| net.node(node).endpoint.handshakes() > 0)
            };
            let wait = gap.min(end - self.net.now());
            if gap == IDLE_GAP && !busy(&mut self.net) {
                if self.net.run_until(wait, busy) {
                    gap = Duration::from_millis(4);
                }
            } else {
                self.net.run_for(wait);
                gap = if busy(&mut self.net) {
                    IDLE_GAP.min(gap * 2)
                } else {
                    IDLE_GAP
                };
            }
            (0..3).for_each(|node| self.tally(node));
        }
    }

    fn tally(&mut self, node: usize) {
        let data = self.net.take_data(node);
        for (from, _) in &data {
            self.heard[(0..3).find(|&it| id(it) == *from).unwrap()][node] = true;
        }
        self.count("records", data.len() as u32);
        let orphans = self.net.node(node).orphans.take();
        self.count("records for a session that had ended", orphans);
        for (_, event) in self.net.take_events(node) {
            match event {
                Event::Rekeyed { reason, .. } => self.count(format!("key changes for {reason}"), 1),
                Event::Up(_) => self.count("sessions up", 1),
                Event::Down(DownReason::KeyExpired) => self.count("keys expired", 1),
                Event::RekeyFailed(
                    Failure::PeerSilent | Failure::FragmentsLost | Failure::Evicted,
                ) => {
                    self.count("rekeys cut off", 1);
                }
                Event::Down(_) | Event::RekeyFailed(_) => panic!("node {node}: {event}"),
                _ => {}
            }
        }
    }
}

fn links() -> impl Iterator<Item = (usize, usize)> {
    (0..3).flat_map(|from| [1, 2].map(|step| (from, (from + step) % 3)))
}

//! The two nodes, and the steps that an input is made of.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use hybrid_kem::sim::{Datagram, Faults, Network, address};
use hybrid_kem::{HEADER_LEN, ResumeError, Retained};

use crate::forger::{Seal, is_record};
use crate::host::Host;
use crate::setup::Setup;
use crate::watch::{Trick, WATCH};

/// An action and its arguments.
pub type Step = [u8; 5];

/// What has gone over the network, and what is to happen to the datagrams still to come.
#[derive(Default)]
struct Wire {
    log: Vec<Datagram>,
    /// One bit for each of the next datagrams, lowest first: set to lose it.
    losses: u32,
    /// How many of the liar's datagrams to leave alone, and the edit for the next.
    lie: Option<(u8, [u8; 3])>,
}

/// Two nodes and their network.
pub struct Pair {
    setup: Rc<Setup>,
    net: Network<Host>,
    wire: Rc<RefCell<Wire>>,
    /// For each side, the records sent to it and not yet delivered.
    undelivered: [BTreeSet<Vec<u8>>; 2],
    records: u32,
    /// Somebody with the keys has made records of its own.
    lied_to: bool,
    /// The side that has revoked the other.
    revoker: Option<usize>,
}

/// Changes a byte near the front, where the fields are, or any byte, or the length.
fn edit(body: &mut Vec<u8>, [how, at, value]: [u8; 3]) {
    let (at, len) = (usize::from(at), body.len());
    match how % 4 {
        0 => body[at % len.min(40)] ^= value,
        1 => body[at % len.min(40)] = value,
        2 => body[at * len / 256] ^= value,
        _ => body.resize(1 + at + 256 * usize::from(value % 8), value),
    }
}

impl Pair {
    /// Two nodes that have just booted. `setup` chooses the suite, the roles and the MTUs.
    pub fn new(setup: [u8; 2]) -> Self {
        WATCH.take();
        let mut net = Network::new(setup[0].into());
        let setup = Rc::new(Setup::new(setup));
        for side in 0..2 {
            net.add(address(side as u32), Host::new(&setup, side));
        }
        let wire = Rc::new(RefCell::new(Wire::default()));
        let (shared, keys) = (wire.clone(), setup.clone());
        net.set_tap(move |datagram| shared.borrow_mut().carry(datagram, &keys));
        Self {
            setup,
            net,
            wire,
            undelivered: Default::default(),
            records: 0,
            lied_to: false,
            revoker: None,
        }
    }

    /// One thing that the clock, the network, the hardware or an application may do.
    pub fn step(&mut self, [action, a, b, c, d]: Step) {
        let (side, amount) = (usize::from(action >> 7), u64::from(a));
        match action % 16 {
            0 | 1 => self.net.run_for(Duration::from_millis(amount * amount)),
            2 => {
                // Stops between two events of one millisecond, as no wait can.
                let mut events = 0..a;
                let limit = Duration::from_secs(60);
                self.net.run_until(limit, |_| events.next().is_none());
            }
            3 => self.send(side, a.into()),
            4 => self.net.with_node(side, Host::rekey),
            5 => self.reboot(side),
            6 => _ = self.sleep(side, Duration::from_millis(amount.pow(2) * 8), |_| {}),
            7 if a == 0xff => self
                .net
                .set_faults(Faults::new().with_mtu(8 * usize::from(b))),
            7 => {
                let [loss, duplication, corruption] = [a, b, c].map(|it| f64::from(it) / 255.0);
                let faults = Faults::new().with_loss(loss).with_duplication(duplication);
                let jitter = Duration::from_millis(u64::from(d) * 30);
                let faults = faults.with_corruption(corruption / 4.0).with_jitter(jitter);
                self.net.set_faults(faults);
            }
            8 => self.wire.borrow_mut().losses = u32::from_le_bytes([a, b, c, d]),
            9 => self.net.with_node(side, |it, _| it.close_and_redial()),
            10 => WATCH.with_borrow_mut(|watch| watch.tricks[side] = Some((a, Trick::Fail))),
            11 if !self.setup.both_dial => self.net.move_to(0, address(2 + u32::from(a % 4))),
            12 if a == 0xff && self.revoker.is_none() => {
                self.revoker = Some(side);
                self.net.with_node(side, |it, _| it.revoke_peer());
            }
            // An old datagram again: as it was, changed, or sent back to where it came from.
            replay => {
                let Some(mut old) = self.wire.borrow().log.iter().rev().nth(a.into()).cloned()
                else {
                    return;
                };
                match replay {
                    13 => edit(&mut old.bytes, [b, c, d]),
                    14 => std::mem::swap(&mut old.from, &mut old.to),
                    _ => {}
                }
                self.net.inject(old.from, old.to, &old.bytes);
            }
        }
        self.collect();
    }

    /// One thing that a peer with the real keys may do and an honest one never would.
    pub fn lie(&mut self, [action, a, b, c, d]: Step) {
        self.lied_to = true;
        match action % 4 {
            0 => self.wire.borrow_mut().lie = Some((a, [b, c, d])),
            1 => {
                let (at, mask) = (usize::from(u16::from_le_bytes([b, c])), d);
                let trick = Some((a, Trick::Flip { at, mask }));
                WATCH.with_borrow_mut(|watch| watch.tricks[self.setup.liar] = trick);
            }
            2 => self.forge(a, false, |body| {
                if is_record(body) {
                    recount(body, action >> 2);
                }
                edit(body, [b, c, d]);
            }),
            // A control record from nothing. `a` and `b` give its kind and, relative to the record's own
            // epoch, the epoch that it proposes.
            _ => self.forge(a % 128, true, |body| {
                let epoch = u16::from_be_bytes([body[2], body[3]]);
                let proposed = match b >> 3 {
                    31 => u16::MAX,
                    ahead => epoch.wrapping_add(ahead.into()),
                };
                recount(body, action >> 2);
                body.truncate(HEADER_LEN);
                body[0] = 0x11;
                body.push(b % 8 + 8 * (a >> 7));
                if d > 0 {
                    body.extend(proposed.to_be_bytes().into_iter().chain([c]));
                    // Whole units of a fragment, or the few bytes of an ACK or a MISSING.
                    let len = usize::from(d - 1) * if d < 12 { 1 } else { 8 };
                    body.resize(body.len() + len, c);
                }
            }),
        }
    }

    /// Puts side 0 to sleep, XORs its snapshot with masks at offsets, and wakes it. With `retag`
    /// the changed snapshot has a valid tag. Returns whether the snapshot was changed and taken.
    pub fn damage_snapshot(&mut self, span: Duration, edits: &[[u8; 3]], retag: bool) -> bool {
        let seal = Seal::Mac(self.setup.gate(1), b"pqlink1 snapshot".into());
        let (mut changed, mut was_empty) = (false, false);
        let outcome = self.sleep(0, span, |memory| {
            let before = *memory;
            was_empty = before == [0; Retained::LEN];
            assert!(was_empty || seal.forge(&before, |_| {}) == before);
            for &[low, high, mask] in edits {
                memory[usize::from(u16::from_le_bytes([low, high])) % Retained::LEN] ^= mask;
            }
            if retag {
                let forged = seal.forge(memory, |_| {});
                memory.copy_from_slice(&forged);
            }
            changed = *memory != before;
        });
        let taken = outcome == Some(Ok(()));
        if !changed && !was_empty {
            assert!(taken || matches!(outcome, Some(Err(ResumeError::Ended(_)))));
        }
        assert!(retag || !changed || !taken, "a damaged snapshot is taken");
        if changed && taken {
            // It may have turned the counters back, so what came before no longer counts.
            WATCH.with_borrow_mut(|watch| {
                watch.sealed.clear();
                watch.delivered.clear();
            });
            self.lied_to = true;
        }
        changed && taken
    }

    /// Ends all mischief. Data must then flow both ways within `limit`, unless a node is revoked.
    pub fn recover(mut self, limit: Duration) {
        const PAUSE: Duration = Duration::from_secs(5);
        self.net.set_faults(Faults::new());
        let mut wire = self.wire.borrow_mut();
        (wire.losses, wire.lie) = (0, None);
        drop(wire);
        WATCH.with_borrow_mut(|watch| watch.tricks = [None; 2]);
        let flows = (0..limit.as_secs() / PAUSE.as_secs()).any(|_| {
            self.undelivered = Default::default();
            (0..2).for_each(|side| self.send(side, 0));
            let sent = self.undelivered.iter().all(|it| !it.is_empty());
            self.net.run_for(PAUSE);
            // Records from before may still arrive.
            self.lied_to = true;
            self.collect();
            sent && self.undelivered.iter().all(BTreeSet::is_empty)
        });
        assert_eq!(flows, self.revoker.is_none(), "the link does not come back");
    }

    fn send(&mut self, side: usize, padding: usize) {
        self.records += 1;
        let data = [&self.records.to_be_bytes()[..], &vec![0; padding]].concat();
        if self.net.send(side, self.setup.id(1 - side), &data).is_ok() {
            self.undelivered[1 - side].insert(data);
        }
    }

    fn collect(&mut self) {
        for side in 0..2 {
            for (_, data) in self.net.take_data(side) {
                let awaited = self.undelivered[side].remove(&data);
                assert!(awaited || self.lied_to, "a forged or repeated delivery");
            }
        }
    }

    fn reboot(&mut self, side: usize) {
        let mut host = Host::new(&self.setup, side);
        if self.revoker == Some(side) {
            host.revoke_peer();
        }
        self.net.reboot(side, host);
    }

    /// Sleeps through a reset, if the node is one that can.
    fn sleep(
        &mut self,
        side: usize,
        span: Duration,
        meanwhile: impl FnOnce(&mut [u8; Retained::LEN]),
    ) -> Option<Result<(), ResumeError>> {
        let mut memory = [0xa5; Retained::LEN];
        self.net.with_node(side, |host, now| {
            let link = host.device()?;
            link.suspend(now, &mut Retained::new(&mut memory));
            assert!(link.session().is_none(), "a session exists twice");
            Some(())
        })?;
        self.net.set_awake(side, false);
        self.net.run_for(span);
        meanwhile(&mut memory);
        self.reboot(side);
        let outcome = self.net.with_node(side, |host, now| {
            let link = host.device().unwrap();
            let outcome = link.resume(now, &mut Retained::new(&mut memory), span);
            assert_eq!(outcome.is_ok(), link.session().is_some());
            outcome
        });
        assert!(memory == [0; Retained::LEN], "a snapshot outlives its use");
        Some(outcome)
    }

    /// Sends a changed copy of one of the liar's datagrams, counted back from its latest.
    fn forge(&mut self, back: u8, records_only: bool, change: impl FnOnce(&mut Vec<u8>)) {
        let log = &mut self.wire.borrow_mut().log;
        let usable = |it: &&Datagram| {
            is_from_liar(it, &self.setup) && (!records_only || is_record(&it.bytes))
        };
        let Some(mut datagram) = log.iter().rev().filter(usable).nth(back.into()).cloned() else {
            return;
        };
        let seal = Seal::of(&datagram.bytes, &self.setup, log);
        datagram.bytes = seal.forge(&datagram.bytes, change);
        self.net.inject(datagram.from, datagram.to, &datagram.bytes);
        log.push(as_forged(datagram));
    }
}

/// Moves a record's counter on: by a little, past the replay window, or to the very end.
fn recount(body: &mut [u8], how: u8) {
    let field = body[..HEADER_LEN].last_chunk_mut().unwrap();
    let ahead = 1 + u32::from(how % 16) + [0, 16, 500, u32::MAX - 16][usize::from(how / 16 % 4)];
    *field = u32::from_be_bytes(*field)
        .saturating_add(ahead)
        .to_be_bytes();
}

/// Side 1 never moves. Forgeries are logged under an address that is nobody's.
fn is_from_liar(datagram: &Datagram, setup: &Setup) -> bool {
    datagram.from != address(99) && (datagram.from == address(1)) == (setup.liar == 1)
}

fn as_forged(mut datagram: Datagram) -> Datagram {
    datagram.from = address(99);
    datagram
}

impl Wire {
    fn carry(&mut self, datagram: &mut Datagram, setup: &Setup) -> Vec<Duration> {
        self.log.push(datagram.clone());
        match &mut self.lie {
            Some(_) if !is_from_liar(datagram, setup) => {}
            Some((patience @ 1.., _)) => *patience -= 1,
            &mut Some((0, how)) => {
                let seal = Seal::of(&datagram.bytes, setup, &self.log);
                datagram.bytes = seal.forge(&datagram.bytes, |body| edit(body, how));
                self.log.push(as_forged(datagram.clone()));
                self.lie = None;
            }
            None => {}
        }
        let lost = self.losses & 1 != 0;
        self.losses >>= 1;
        vec![Duration::ZERO; usize::from(!lost)]
    }
}

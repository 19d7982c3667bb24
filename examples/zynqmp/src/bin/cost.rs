//! For QEMU: counts the instructions of two links in memory. Under `-icount`, the cycle counter
//! advances once for each instruction.

#![no_std]
#![no_main]

#[expect(dead_code, reason = "it takes only the noise")]
#[path = "../../../zynq/emulator.rs"]
mod emulator;

use core::arch::asm;

use emulator::HostNoise;
use fa_kyber::Policy;
use hybrid_kem::{Address, Instant, KeySet, Link, Peer, Root};
use trng_pool::{Pool, Source};
use zynq::mesh::Provider;
use zynq::provision::Board;
use zynq::{MTU, OrHalt, SUITE, log, stream};

/// Later than the least gap between a handshake and a rekey.
const LATER: Instant = Instant::from_millis(10_000);

fn counter() -> u64 {
    let count;
    // SAFETY: this only reads the counter.
    unsafe { asm!("isb", "mrs {}, pmccntr_el0", out(reg) count) };
    count
}

#[derive(Default)]
struct Metered {
    link: Link<'static, Provider, Policy, 1>,
    total: u64,
    longest: u64,
}

impl Metered {
    fn call<T>(&mut self, call: impl FnOnce(&mut Link<'static, Provider, Policy, 1>) -> T) -> T {
        let start = counter();
        let result = core::hint::black_box(call(&mut self.link));
        let spent = counter() - start;
        (self.total, self.longest) = (self.total + spent, self.longest.max(spent));
        result
    }

    /// The instructions since the previous time of asking.
    fn spent(&mut self) -> u64 {
        core::mem::take(&mut self.total)
    }

    /// Returns whether it sent anything.
    fn turn(&mut self, other: &mut Self, now: Instant, pool: &mut Pool<Source<HostNoise>>) -> bool {
        let (mut buffer, mut sent) = ([0; MTU], false);
        self.call(|link| link.handle_timeout(now));
        while self.call(|link| link.work(now, pool)).or_halt("pool") {}
        while let Some(out) = self
            .call(|link| link.poll_transmit(now, &mut buffer))
            .or_halt("send")
        {
            let datagram = &mut buffer[..out.len];
            other.call(|link| link.handle_datagram(now, Address::None, datagram).is_ok());
            sent = true;
        }
        sent
    }

    /// Seals `data`, sees that it arrives, and returns the instructions of each end.
    fn send(&mut self, other: &mut Self, data: &[u8]) -> (u64, u64) {
        let (mut buffer, now) = ([0; MTU], Instant::ZERO);
        other.spent();
        let record = self
            .call(|link| link.seal(now, data, &mut buffer))
            .or_halt("seal");
        let datagram = &mut buffer[..record.len];
        let opened = other.call(|link| link.handle_datagram(now, Address::None, datagram));
        assert!(opened.or_halt("open").is_some_and(|opened| opened == data));
        (self.spent(), other.spent())
    }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    // SAFETY: this only starts the cycle counter.
    unsafe { asm!("msr pmcr_el0, {}", "msr pmcntenset_el0, {}", in(reg) 1u64, in(reg) 1u64 << 31) };
    let (mut pool, mut key) = (emulator::pool(), [0; 32]);
    pool.fill(&mut key).or_halt("pool");
    let (mut a, mut b) = (Metered::default(), Metered::default());
    let [one, two] = [0, 1].map(|index| Board::all().nth(index).expect("two boards"));
    for (node, own, peer) in [
        (&mut a, one, Peer::dial(two.id(), Address::None)),
        (&mut b, two, Peer::accept(one.id())),
    ] {
        let peer = peer.with_policy(Policy::default());
        let configured = node.call(|link| {
            let keys = KeySet::psk(SUITE, &Root::private(&key)?)?;
            link.configure(zynq::config(own), peer, [keys])
        });
        configured.or_halt("settings");
    }
    let mut settle = |a: &mut Metered, b: &mut Metered, now| {
        while b.turn(a, now, &mut pool) | a.turn(b, now, &mut pool) {}
        a.spent()
    };

    let handshake = settle(&mut a, &mut b, Instant::ZERO);
    let (reading, _) = a.send(&mut b, &[0; 32]);
    let (seal, open) = a.send(&mut b, &[0; stream::RECORD]);
    a.call(|link| link.rekey(LATER)).or_halt("rekey");
    let rekey = settle(&mut a, &mut b, LATER);
    assert!([&a, &b].iter().all(|it| it.link.stats().rekeys == 1));

    log!("cost: seal_1024 {seal} open_1024 {open} handshake {handshake}");
    log!(
        "cost: cipher {reading} kem {rekey} both {}",
        handshake + reading
    );
    log!("cost: longest_call {}", a.longest.max(b.longest));
    const SYS_EXIT: usize = 0x18;
    const APPLICATION_EXIT: usize = 0x20026;
    // SAFETY: a reason and a status.
    unsafe { emulator::semihost(SYS_EXIT, &[APPLICATION_EXIT, 0]) };
    unreachable!()
}

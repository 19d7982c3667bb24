//! Calls into each crate with its default features, so that the linker must resolve what they need.

#![no_std]
#![no_main]

use core::hint::black_box;

use hybrid_kem::provider::Software;
use hybrid_kem::{Address, Config, Instant, KeySet, Link, NodeId, Peer, Root};
use trng_pool::{Claim, Pool, Source};

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    loop {
        black_box(turn());
    }
}

fn turn() -> Option<()> {
    let noise = Source::from_fn(|bits| Ok(black_box(bits).len()), Claim::FULL_ENTROPY);
    let mut pool = Pool::start(noise).ok()?;

    let (now, mut buffer) = (black_box(Instant::ZERO), black_box([0; 256]));
    let root = Root::private(&black_box([0; 32])).ok()?;
    let keys = KeySet::psk(black_box("").parse().ok()?, &root).ok()?;
    let peer = Peer::dial(NodeId::from(2), Address::None);
    let mut link = Link::<Software>::default();
    link.configure(Config::new(NodeId::from(1)), peer, [keys])
        .ok()?;
    link.handle_timeout(now);
    link.work(now, &mut pool).ok()?;
    let _ = link.poll_transmit(now, &mut buffer).ok()?;
    link.handle_datagram(now, Address::None, &mut buffer).ok()?;
    let _ = link.seal_in_place(now, &mut buffer, 8).ok()?;

    let mut policy = fa_kyber::Policy::new(fa_kyber::Config::DEFAULT);
    policy.poll(fa_kyber::Instant::from_millis(now.as_millis()))?;

    let mut words = [0u32; 4];
    // SAFETY: the words are aligned, and outlive `registers`.
    let registers = unsafe { pl_drivers::registers::Mmio::new(words.as_mut_ptr(), 16) };
    pl_drivers::registers::identify(&registers, 0, 1).ok()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}

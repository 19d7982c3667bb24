//! The application: a reading every period, sealed under psk-mlkem512-chacha, with `fa-kyber`
//! deciding when to rekey. `bin/board` runs it on an STM32F407, and `bin/qemu.rs` in the emulator.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(all(feature = "board", feature = "qemu"))]
compile_error!(
    "a board's image must not hold the host's noise: add --no-default-features for qemu"
);

use core::convert::Infallible;
use core::time::Duration;

use embassy_futures::select::{Either, select};
use fa_kyber::Policy;
use hybrid_kem::adapter::{Channel, Clock, Error, Incoming, Transport};
use hybrid_kem::provider::small::{ChaCha, MlKem512};
use hybrid_kem::provider::{Algorithms, DialOnly, Psk};
use hybrid_kem::{Address, Cipher, ConfigError, Event, Kem, KeySet, NodeId, Pattern, Peer, Root};
use static_cell::ConstStaticCell;
use trng_pool::{LeanPool, Sources};

/// Give each device its own id and key. The node with the lower id leads the rekeys.
const DEVICE: NodeId = NodeId::new([0, 0, 0, 0, 0, 0, 0, 1]);
const GATEWAY: NodeId = NodeId::new([0xff, 0, 0, 0, 0, 0, 0, 1]);
const SUITE: hybrid_kem::Suite =
    hybrid_kem::Suite::new(Pattern::Psk, Kem::MlKem512, Cipher::ChaCha);
static PSK: &[u8; 32] = include_bytes!(concat!(env!("OUT_DIR"), "/psk"));

/// The longest datagram. Handshake messages are cut to fit, so this only has to hold a reading.
pub const MTU: usize = 128;

type Provider = Algorithms<MlKem512, ChaCha, DialOnly<Psk>>;
/// A link with room for one key set.
pub type Link = hybrid_kem::Link<'static, Provider, Policy, 1>;

static LINK: ConstStaticCell<Link> =
    ConstStaticCell::new(Link::new(Algorithms::new(MlKem512, ChaCha, DialOnly(Psk))));
static BUFFERS: ConstStaticCell<[[u8; MTU]; 2]> = ConstStaticCell::new([[0; MTU]; 2]);

/// What the application needs of the hardware, besides a transport, a clock and noise.
pub trait Board {
    /// The time between readings.
    const PERIOD: Duration;
    /// When to rotate keys.
    const POLICY: fa_kyber::Config;

    /// Reads the sensor.
    fn sample(&mut self) -> u16;

    /// Acts on what happened, or logs it.
    fn note(&mut self, note: Note<'_>);
}

/// What the application tells its board.
pub enum Note<'a> {
    /// This reading has gone out.
    Sent(&'a [u8]),
    /// The gateway sent this.
    Received(&'a [u8]),
    /// The link changed.
    Link(Event),
    /// A datagram was lost on this side of the wire.
    TransportFailed,
    /// There is no randomness. The current keys serve until their hard age, and no new ones are made.
    NoRandomness(trng_pool::Error),
}

/// Sets up the one link, which dials `gateway`.
///
/// # Errors
/// If the key is all zeros.
// These three are not inlined, so that their temporaries share stack with each other and with the
// handshakes.
#[inline(never)]
pub fn link<B: Board>(gateway: Address) -> Result<&'static mut Link, ConfigError> {
    let link = LINK.take();
    let config = hybrid_kem::Config::new(DEVICE).with_mtu(MTU as u16);
    let keys = keys()?;
    link.configure(config, peer::<B>(gateway), [keys])?;
    Ok(link)
}

#[inline(never)]
fn keys() -> Result<KeySet<'static, Provider>, ConfigError> {
    KeySet::psk(SUITE, &Root::private(PSK)?)
}

#[inline(never)]
fn peer<B: Board>(gateway: Address) -> Peer<Policy> {
    Peer::dial(GATEWAY, gateway).with_policy(Policy::new(B::POLICY).with_seed(DEVICE.into()))
}

/// Sends readings for ever. The link dials again by itself whenever it is down.
pub fn run<B: Board>(
    board: &mut B,
    link: &mut Link,
    transport: impl Transport,
    clock: impl Clock + Copy,
    pool: &mut LeanPool<impl Sources>,
) -> impl Future<Output = Infallible> {
    let [rx, tx] = BUFFERS.take();
    let mut channel = Channel::new(link, transport, clock, rx, tx);
    let (mut due, mut sequence) = (clock.now(), 0u32);
    // An `async fn` would keep its arguments as well as the channel that is made from them.
    async move {
        loop {
            // The timer comes first, so that a flood of datagrams cannot put a reading off.
            match select(clock.wait_until(due), channel.next(pool)).await {
                Either::First(()) => due = clock.now() + B::PERIOD,
                Either::Second(incoming) => {
                    board.note(match incoming {
                        Ok(Incoming::Data(data)) => Note::Received(data),
                        Ok(Incoming::Event(event)) => Note::Link(event),
                        Ok(_) => continue,
                        Err(Error::Random(why)) => Note::NoRandomness(why),
                        Err(_) => Note::TransportFailed,
                    });
                    continue;
                }
            }
            // The gateway sees the readings that it missed as a gap in the sequence.
            sequence = sequence.wrapping_add(1);
            if channel.link().session().is_some() {
                let reading = reading(sequence, board.sample());
                match channel.send(&reading).await {
                    Ok(()) => board.note(Note::Sent(&reading)),
                    Err(_) => board.note(Note::TransportFailed),
                }
            }
        }
    }
}

/// A line of text, so that `pqlink listen` shows it as it is.
fn reading(sequence: u32, sample: u16) -> [u8; 32] {
    let mut line = *b"sequence=########## value=#####\n";
    for (field, mut number) in [(9..19, sequence), (26..31, sample.into())] {
        for digit in line[field].iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
    }
    line
}

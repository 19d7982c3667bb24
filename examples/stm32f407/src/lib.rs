//! The application: a reading every period, as a message under psk-mlkem512-chacha, with
//! `fa-kyber` deciding when to rekey. `bin/board.rs` runs it on an STM32F407, and `bin/qemu.rs` in the
//! emulator.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(all(feature = "board", feature = "qemu"))]
compile_error!(
    "a board's image must not hold the host's noise: add --no-default-features for qemu"
);

pub mod plain;

use core::convert::Infallible;
use core::time::Duration;

use embassy_futures::select::{Either, select};
use fa_kyber::Policy;
use hybrid_kem::adapter::{Channel, Clock, Error, Incoming, Transport};
use hybrid_kem::messages::{self, Lent, Messages, OUTBOX_OVERHEAD, Outcome};
use hybrid_kem::provider::small::{ChaCha, MlKem512};
use hybrid_kem::provider::{Algorithms, DialOnly, Psk};
use hybrid_kem::{Address, Cipher, ConfigError, Event, Kem, KeySet, NodeId, Pattern, Peer, Root};
use static_cell::{ConstStaticCell, StaticCell};
use trng_pool::{LeanPool, Sources};

/// Give each device its own id and key. The node with the lower id leads the rekeys.
const DEVICE: NodeId = NodeId::new([0, 0, 0, 0, 0, 0, 0, 1]);
const GATEWAY: NodeId = NodeId::new([0xff, 0, 0, 0, 0, 0, 0, 1]);
const SUITE: hybrid_kem::Suite =
    hybrid_kem::Suite::new(Pattern::Psk, Kem::MlKem512, Cipher::ChaCha);
static PSK: &[u8; 32] = include_bytes!(concat!(env!("OUT_DIR"), "/psk"));

/// The longest datagram. Handshake messages are cut to fit, so this only has to hold a reading.
pub const MTU: usize = 128;
const READING_LEN: usize = 32;
/// Eight readings can wait for a gateway that is out of reach.
const OUTBOX_LEN: usize = 8 * (READING_LEN + OUTBOX_OVERHEAD);
/// A command from the gateway can be one byte shorter than this.
const INBOX_LEN: usize = 128;

type Provider = Algorithms<MlKem512, ChaCha, DialOnly<Psk>>;
/// A link with room for one key set.
pub type Link = hybrid_kem::Link<'static, Provider, Policy, 1>;

static LINK: ConstStaticCell<Link> =
    ConstStaticCell::new(Link::new(Algorithms::new(MlKem512, ChaCha, DialOnly(Psk))));
static BUFFERS: ConstStaticCell<[[u8; MTU]; 2]> = ConstStaticCell::new([[0; MTU]; 2]);
static OUTBOX: ConstStaticCell<[u8; OUTBOX_LEN]> = ConstStaticCell::new([0; OUTBOX_LEN]);
static INBOX: ConstStaticCell<[u8; INBOX_LEN]> = ConstStaticCell::new([0; INBOX_LEN]);
static MESSAGES: StaticCell<Messages<Lent<'static>>> = StaticCell::new();

/// What the application needs of the hardware, besides a transport, a clock and noise.
pub trait Board {
    /// The time between readings.
    const PERIOD: Duration;
    /// When to rotate keys.
    const POLICY: fa_kyber::Config;

    /// Reads the temperature, in tenths of a degree Celsius.
    fn sample(&mut self) -> i16;

    /// Acts on what happened, or logs it.
    fn note(&mut self, note: Note<'_>);
}

/// What the application tells its board.
pub enum Note<'a> {
    /// This reading is on its way.
    Sent(&'a [u8]),
    /// A reading was left out, usually because too many are waiting for the gateway.
    NotQueued(messages::Error),
    /// How the oldest reading that was on its way has ended.
    Outcome(Outcome),
    /// The gateway sent this.
    Received(&'a [u8]),
    /// The link changed.
    Link(Event),
    /// A datagram was lost on this side of the wire.
    TransportFailed,
    /// There is no randomness. The current keys serve until their hard age, and no new ones are made.
    NoRandomness(trng_pool::Error),
}

impl<T> From<Error<T, trng_pool::Error>> for Note<'_> {
    fn from(error: Error<T, trng_pool::Error>) -> Self {
        match error {
            Error::Random(why) => Self::NoRandomness(why),
            _ => Self::TransportFailed,
        }
    }
}

/// Sets up the one link, which dials `gateway`.
///
/// # Errors
/// If the key is blank.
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

/// Sends readings for ever. Each is kept until the gateway has taken it, and the link dials again
/// by itself whenever it is down.
pub fn run<B: Board>(
    board: &mut B,
    link: &mut Link,
    transport: impl Transport,
    clock: impl Clock + Copy,
    pool: &mut LeanPool<impl Sources>,
) -> impl Future<Output = Infallible> {
    let [rx, tx] = BUFFERS.take();
    let messages = MESSAGES.init_with(|| Messages::new(OUTBOX.take(), INBOX.take()));
    let mut channel = Channel::new(link, transport, clock, rx, tx).with_layer(messages);
    let (mut due, mut sequence) = (clock.now(), 0u32);
    // An `async fn` would keep its arguments as well as the channel that is made from them.
    async move {
        loop {
            // The timer comes first, so that a flood of datagrams cannot put a reading off.
            match select(clock.wait_until(due), channel.next(pool)).await {
                Either::First(()) => {
                    // The gateway sees the readings that were left out as a gap in the sequence.
                    (due, sequence) = (clock.now() + B::PERIOD, sequence.wrapping_add(1));
                    let reading = reading(sequence, board.sample());
                    let queued = channel.layer_mut().send(&reading);
                    board.note(queued.map_or_else(Note::NotQueued, |_| Note::Sent(&reading)));
                }
                Either::Second(Ok(Incoming::Layer(messages::Event::Outcome {
                    outcome, ..
                }))) => {
                    board.note(Note::Outcome(outcome));
                }
                Either::Second(Ok(Incoming::Layer(messages::Event::Readable(_)))) => {
                    while let Some(command) = channel.layer_mut().take() {
                        board.note(Note::Received(command.data));
                    }
                }
                Either::Second(Ok(Incoming::Data(data))) => board.note(Note::Received(data)),
                Either::Second(Ok(Incoming::Event(event))) => board.note(Note::Link(event)),
                Either::Second(Ok(_)) => {}
                Either::Second(Err(error)) => board.note(error.into()),
            }
        }
    }
}

/// A line of text, so that `pqlink listen` shows it as it is. A failed sensor reads -999.9.
pub fn reading(sequence: u32, tenths: i16) -> [u8; READING_LEN] {
    let mut line = *b"sequence=########## temp=+###.#\n";
    if tenths < 0 {
        line[25] = b'-';
    }
    let magnitude = tenths.unsigned_abs().min(9999).into();
    for (field, mut number) in [(9..19, sequence), (26..31, magnitude)] {
        for digit in line[field].iter_mut().rev().filter(|it| **it == b'#') {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
    }
    line
}

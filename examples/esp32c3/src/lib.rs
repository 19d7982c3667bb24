//! The application: wake, resume the session or dial with a fleet credential, send one reading as
//! a message, refill the pool from the entropy server, suspend. `bin/board` runs it on an ESP32-C3,
//! and `bin/qemu.rs` in the emulator.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(all(feature = "board", feature = "qemu"))]
compile_error!(
    "a board's image must not hold the host's noise: add --no-default-features for qemu"
);

use core::time::Duration;

use embassy_futures::select::{Either, select};
use fa_kyber::Policy;
use hybrid_kem::adapter::{Channel, Clock, Error, Incoming, Transport};
use hybrid_kem::fleet::Credential;
use hybrid_kem::messages::{self, Buffers, ChannelId, Lent, OUTBOX_OVERHEAD, Options, Outcome};
use hybrid_kem::provider::small::{ChaCha, MlDsa44, MlKem512};
use hybrid_kem::provider::{Algorithms, DialOnly, Fleet};
use hybrid_kem::{
    Address, Cipher, Config, ConfigError, Event, Kem, KeySet, NodeId, Pattern, Peer, Retained,
    Root, StaticKey, Suite,
};
use static_cell::{ConstStaticCell, StaticCell};
use trng_pool::remote::{self, Client};
use trng_pool::{LeanPool, Sources};

/// The device's own id is in its credential.
const GATEWAY: NodeId = NodeId::new([0xff, 0, 0, 0, 0, 0, 0, 1]);
const SUITE: Suite = Suite::new(Pattern::Fleet, Kem::MlKem512, Cipher::ChaCha);
static SEED: &[u8; 64] = include_bytes!(concat!(env!("OUT_DIR"), "/seed.bin"));
static CREDENTIAL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/credential.bin"));
static ISSUER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/issuer.bin"));
static ROOT: &[u8; 32] = include_bytes!(concat!(env!("OUT_DIR"), "/root.bin"));

/// The longest datagram.
pub const MTU: usize = 1200;
/// The longest wake. A reading that is not delivered by then waits for the next.
const AWAKE: Duration = Duration::from_secs(15);
/// Room for three readings of 32 bytes, and for one request to the entropy server. All of that fits in
/// the retained memory.
const OUTBOX_LEN: usize = 3 * (32 + OUTBOX_OVERHEAD);
const REQUEST_LEN: usize = 32 + OUTBOX_OVERHEAD;
/// A command from the gateway, and the server's answer, can be one byte shorter than this.
const INBOX_LEN: usize = 128;
/// Messages are sent again until they arrive, so the client need not repeat its request.
const REFILL: remote::Config = remote::Config::DEFAULT.with_retries(0, Duration::from_secs(3));

type Provider = Algorithms<MlKem512, ChaCha, DialOnly<Fleet<MlDsa44>>>;
/// A link with room for one key set and one issuer.
pub type Link = hybrid_kem::Link<'static, Provider, Policy, 1>;
/// The readings that wait for the gateway, and its commands.
pub type Messages = messages::Messages<Lent<'static, 2>>;

static LINK: ConstStaticCell<Link> = ConstStaticCell::new(Link::new(Algorithms::new(
    MlKem512,
    ChaCha,
    DialOnly(Fleet(MlDsa44)),
)));
static KEY: StaticCell<StaticKey<Provider>> = StaticCell::new();
static BUFFERS: ConstStaticCell<[[u8; MTU]; 2]> = ConstStaticCell::new([[0; MTU]; 2]);
static OUTBOX: ConstStaticCell<[u8; OUTBOX_LEN]> = ConstStaticCell::new([0; OUTBOX_LEN]);
static REQUEST: ConstStaticCell<[u8; REQUEST_LEN]> = ConstStaticCell::new([0; REQUEST_LEN]);
static INBOXES: ConstStaticCell<[[u8; INBOX_LEN]; 2]> = ConstStaticCell::new([[0; INBOX_LEN]; 2]);
static MESSAGES: StaticCell<Messages> = StaticCell::new();

/// What the application needs of the hardware, besides a transport, a clock and noise.
pub trait Board {
    /// When to rotate keys.
    const POLICY: fa_kyber::Config;

    /// Acts on what happened, or logs it.
    fn note(&mut self, note: Note<'_>);
}

/// What the application tells its board.
pub enum Note<'a> {
    /// This reading is on its way, now or at a later wake.
    Sent(&'a [u8]),
    /// The reading was left out, usually because too many are waiting for the gateway.
    NotQueued(messages::Error),
    /// How the oldest reading that was on its way has ended.
    Outcome(Outcome),
    /// The gateway sent this.
    Received(&'a [u8]),
    /// The link changed.
    Link(Event),
    /// The entropy server's bytes are in the pool, or have not come.
    Refill(remote::Event),
    /// A datagram was lost on this side of the air.
    TransportFailed,
    /// There is no randomness, so no new keys are made.
    NoRandomness(trng_pool::Error),
}

/// Sets up the one link, which dials `gateway` unless it is [resumed](Messages::resume).
///
/// # Errors
/// If the keys and the credential do not belong together.
// Not inlined, so that what it builds is off the stack again before the first handshake.
#[inline(never)]
pub fn link<B: Board>(
    gateway: Address,
    retained: &Retained<'_>,
) -> Result<&'static mut Link, ConfigError> {
    let link = LINK.take();
    let credential = Credential::parse(CREDENTIAL).map_err(ConfigError::Credential)?;
    let id = credential.claims().id();
    let key = StaticKey::from_seed(link.provider_mut(), SUITE.kem(), SEED)?;
    let key: &'static _ = KEY.init(key);
    let keys = KeySet::fleet(SUITE, &Root::shared(ROOT)?, key, CREDENTIAL, None)?;
    // Only a boot that has to dial verifies its own credential.
    let keys = retained.vouch_for(keys);
    let policy = const { Policy::new(B::POLICY) }.with_seed(id.into());
    let peer = Peer::dial(GATEWAY, gateway).with_policy(policy);
    link.configure(Config::new(id).with_mtu(MTU as u16), peer, [keys])?;
    link.trust_issuer(ISSUER)?;
    Ok(link)
}

/// Sets up the one message layer.
pub fn messages() -> &'static mut Messages {
    let [commands, answers] = INBOXES.take();
    MESSAGES.init_with(|| {
        Messages::with_channels([
            Buffers::new(ChannelId::APPLICATION, OUTBOX.take(), commands),
            Buffers::new(ChannelId::ENTROPY, REQUEST.take(), answers),
        ])
    })
}

/// Queues a reading, which then outlives any sleep until the gateway has taken it.
pub fn queue(board: &mut impl Board, messages: &mut Messages, reading: &[u8]) {
    let queued = messages.send(reading);
    board.note(queued.map_or_else(Note::NotQueued, |_| Note::Sent(reading)));
}

/// Delivers the readings that are waiting, takes the gateway's commands, and refills the pool.
/// Returns when it is time to [suspend](Messages::suspend): once nothing is waiting at either end
/// and any rekey has finished, or after `AWAKE` in any case.
pub async fn deliver<B: Board>(
    board: &mut B,
    link: &mut Link,
    messages: &mut Messages,
    transport: impl Transport,
    clock: impl Clock + Copy,
    pool: &mut LeanPool<impl Sources>,
) {
    // The pool does not outlive a sleep, so every wake asks.
    let mut client = match Client::new(REFILL, pool) {
        Ok(client) => client,
        Err(why) => return board.note(Note::NoRandomness(why)),
    };
    let [rx, tx] = BUFFERS.take();
    let mut channel = Channel::new(link, transport, clock, rx, tx).with_layer(messages);
    let give_up = clock.now() + AWAKE;
    loop {
        let up = channel.link().session().is_some();
        while up && let Some(request) = client.poll_transmit(clock.now().into()) {
            // If an earlier wake's request is still waiting, the client reports no reply.
            let options = Options::on(ChannelId::ENTROPY);
            _ = channel.layer_mut().send_with(options, request.as_bytes());
        }
        if let Some(event) = client.poll_event() {
            board.note(Note::Refill(event));
        }
        let retry = (up && !client.is_idle()).then(|| client.next_deadline().into());
        let next = async {
            match retry {
                Some(_) => channel.next(pool).await,
                None => channel.next_until_idle(pool).await,
            }
        };
        let alarm = retry.unwrap_or(give_up).min(give_up);
        match select(clock.wait_until(alarm), next).await {
            Either::First(()) if alarm < give_up => {}
            Either::First(()) | Either::Second(Ok(Incoming::Idle)) => return,
            Either::Second(Ok(Incoming::Layer(messages::Event::Outcome {
                ticket,
                outcome,
                ..
            }))) if ticket.channel == ChannelId::APPLICATION => {
                board.note(Note::Outcome(outcome));
            }
            Either::Second(Ok(Incoming::Layer(messages::Event::Readable(_)))) => {
                while let Some(command) = channel.layer_mut().take() {
                    board.note(Note::Received(command.data));
                }
                while let Some(answer) = channel.layer_mut().take_from(ChannelId::ENTROPY) {
                    // The client wipes this copy, and the layer its inbox.
                    let copy = &mut [0; INBOX_LEN][..answer.data.len()];
                    copy.copy_from_slice(answer.data);
                    client.handle_datagram(clock.now().into(), copy, pool);
                }
            }
            Either::Second(Ok(Incoming::Data(data))) => board.note(Note::Received(data)),
            Either::Second(Ok(Incoming::Event(event))) => board.note(Note::Link(event)),
            Either::Second(Ok(_)) => {}
            Either::Second(Err(Error::Random(why))) => board.note(Note::NoRandomness(why)),
            Either::Second(Err(_)) => board.note(Note::TransportFailed),
        }
    }
}

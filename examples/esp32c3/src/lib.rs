//! The application: wake, resume the session or dial with a fleet credential, send one reading,
//! refill the pool from the entropy server, suspend. `bin/board` runs it on an ESP32-C3, and
//! `bin/qemu.rs` in the emulator.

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
use hybrid_kem::provider::small::{ChaCha, MlDsa44, MlKem512};
use hybrid_kem::provider::{Algorithms, DialOnly, Fleet};
use hybrid_kem::{
    Address, Cipher, Config, ConfigError, Event, Instant, Kem, KeySet, NodeId, Pattern, Peer, Root,
    StaticKey, Suite,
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
/// The longest wake: enough to find that the gateway has lost the session, and to dial it again.
const AWAKE: Duration = Duration::from_secs(45);

type Provider = Algorithms<MlKem512, ChaCha, DialOnly<Fleet<MlDsa44>>>;
/// A link with room for one key set and one issuer.
pub type Link = hybrid_kem::Link<'static, Provider, Policy, 1>;

static LINK: ConstStaticCell<Link> = ConstStaticCell::new(Link::new(Algorithms::new(
    MlKem512,
    ChaCha,
    DialOnly(Fleet(MlDsa44)),
)));
static KEY: StaticCell<StaticKey<Provider>> = StaticCell::new();
static BUFFERS: ConstStaticCell<[[u8; MTU]; 2]> = ConstStaticCell::new([[0; MTU]; 2]);

/// What the application needs of the hardware, besides a transport, a clock and noise.
pub trait Board {
    /// How long to stay awake after the reading, for a command from the gateway.
    const LISTEN: Duration;
    /// When to rotate keys.
    const POLICY: fa_kyber::Config;
    /// What to ask of the entropy server. The pool does not outlive a sleep, so every wake asks.
    const REFILL: remote::Config;

    /// Acts on what happened, or logs it.
    fn note(&mut self, note: Note<'_>);
}

/// What the application tells its board.
pub enum Note<'a> {
    /// The reading is about to be sealed.
    Sending,
    /// This reading has gone out.
    Sent(&'a [u8]),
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

/// Sets up the one link, which dials `gateway` unless it is [resumed](hybrid_kem::Link::resume).
///
/// # Errors
/// If the keys and the credential do not belong together.
// Not inlined, so that what it builds is off the stack again before the first handshake.
#[inline(never)]
pub fn link<B: Board>(gateway: Address) -> Result<&'static mut Link, ConfigError> {
    let link = LINK.take();
    let credential = Credential::parse(CREDENTIAL).map_err(ConfigError::Credential)?;
    let id = credential.claims().id();
    let key = StaticKey::from_seed(link.endpoint_mut().provider_mut(), SUITE.kem(), SEED)?;
    let key: &'static _ = KEY.init(key);
    let keys = KeySet::fleet(SUITE, &Root::shared(ROOT)?, key, CREDENTIAL, None)?;
    let policy = const { Policy::new(B::POLICY) }.with_seed(id.into());
    let peer = Peer::dial(GATEWAY, gateway).with_policy(policy);
    link.configure(Config::new(id).with_mtu(MTU as u16), peer, [keys])?;
    link.trust_issuer(ISSUER)?;
    Ok(link)
}

/// Sends one reading and refills the pool. Returns when it is time to
/// [suspend](hybrid_kem::Link::suspend): once any rekey has finished, or after `AWAKE` in any case.
pub async fn deliver<B: Board>(
    board: &mut B,
    link: &mut Link,
    transport: impl Transport,
    clock: impl Clock + Copy,
    pool: &mut LeanPool<impl Sources>,
    reading: &[u8],
) {
    let mut client = match Client::new(B::REFILL, pool) {
        Ok(client) => client,
        Err(why) => return board.note(Note::NoRandomness(why)),
    };
    let now = || remote::Instant::from_millis(clock.now().as_millis());
    let [rx, tx] = BUFFERS.take();
    let mut channel = Channel::new(link, transport, clock, rx, tx);
    let give_up = clock.now() + AWAKE;
    let (mut unsent, mut listen_until) = (true, None);
    loop {
        let up = channel.link().session().is_some();
        if unsent && up {
            board.note(Note::Sending);
            match select(clock.wait_until(give_up), channel.send(reading)).await {
                Either::First(()) => return,
                Either::Second(Ok(())) => board.note(Note::Sent(reading)),
                Either::Second(Err(_)) => board.note(Note::TransportFailed),
            }
            (unsent, listen_until) = (false, Some(clock.now() + B::LISTEN));
        }
        // The request follows the reading at once, while the radio is on anyway.
        while up && let Some(request) = client.poll_transmit(now()) {
            match select(clock.wait_until(give_up), channel.send(request.as_bytes())).await {
                Either::First(()) => return,
                Either::Second(Ok(())) => {}
                Either::Second(Err(_)) => board.note(Note::TransportFailed),
            }
        }
        if let Some(event) = client.poll_event() {
            board.note(Note::Refill(event));
        }
        let retry = Instant::from_millis(client.next_deadline().as_millis());
        let retry = (up && !client.is_idle()).then_some(retry);
        let next = async {
            if unsent || listen_until.is_some() || retry.is_some() {
                channel.next(pool).await
            } else {
                channel.next_until_idle(pool).await
            }
        };
        let alarm = listen_until.unwrap_or(give_up);
        let alarm = retry.map_or(alarm, |retry| retry.min(alarm));
        match select(clock.wait_until(alarm), next).await {
            Either::First(()) if listen_until == Some(alarm) => listen_until = None,
            Either::First(()) if alarm < give_up => {}
            Either::First(()) | Either::Second(Ok(Incoming::Idle)) => return,
            Either::Second(Ok(Incoming::Data(data))) => {
                if !client.handle_datagram(now(), data, pool) {
                    listen_until = None;
                    board.note(Note::Received(data));
                }
            }
            Either::Second(Ok(Incoming::Event(event))) => {
                // A new session means that the gateway had lost the one that carried the reading.
                unsent |= matches!(event, Event::Up(_));
                board.note(Note::Link(event));
            }
            Either::Second(Ok(_)) => {}
            Either::Second(Err(Error::Random(why))) => board.note(Note::NoRandomness(why)),
            Either::Second(Err(_)) => board.note(Note::TransportFailed),
        }
    }
}

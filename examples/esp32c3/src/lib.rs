//! The application: a fleet device that wakes, sends one reading, refills its pool from the entropy
//! server, takes what its gateway has for it, and sleeps. One image serves the whole fleet. `bin/board`
//! runs it on an ESP32-C3, and `bin/qemu` in the emulator.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(all(feature = "board", feature = "qemu"))]
compile_error!(
    "a board's image must not hold the host's noise: add --no-default-features for qemu"
);

#[cfg(feature = "sha-engine")]
mod sha;

use core::time::Duration;

use embassy_futures::select::{Either, select};
use fa_kyber::Policy;
use hybrid_kem::adapter::{Clock, Transport};
use hybrid_kem::messages::{ChannelId, Options};
use hybrid_kem::provider::small::{ChaCha, LeanMlDsa, MlKem512};
use hybrid_kem::provider::{Algorithms, DialOnly, Fleet};
use hybrid_kem::{Address, Kem, NodeId};
use hybrid_kem_device::{Bootloader, Error, Firmware, Flash, Incoming, Settings, Sleep, Store};
use static_cell::ConstStaticCell;
use trng_pool::remote::{self, Client};
use trng_pool::{LeanPool, Sources};

#[cfg(feature = "sha-engine")]
use self::sha::Engine as Hash;
#[cfg(not(feature = "sha-engine"))]
use hybrid_kem::provider::DefaultHash as Hash;

/// What `pqlink update sign` is given as `--product`.
const PRODUCT: &str = "esp32c3-sensor";
const GATEWAY: NodeId = NodeId::new([0xff, 0, 0, 0, 0, 0, 0, 1]);
/// The longest wake. A reading that is not delivered by then, and a download, go on at the next.
const AWAKE: Duration = Duration::from_secs(15);
/// Messages are sent again until they arrive, so the client need not repeat its request.
const REFILL: remote::Config = remote::Config::DEFAULT.with_retries(0, Duration::from_secs(3));

type Provider = Algorithms<MlKem512, ChaCha, DialOnly<Fleet<LeanMlDsa>>, Hash>;
const PROVIDER: Provider =
    Algorithms::with_hash(MlKem512, ChaCha, DialOnly(Fleet(LeanMlDsa)), Hash {});

/// The device's RAM.
pub type Memory = hybrid_kem_device::Memory<Provider, Policy>;
/// The device, on a board's flash and bootloader.
pub type Device<F, B> = hybrid_kem_device::Device<Provider, F, B, Policy>;
/// The length of [`Sleep::more`].
pub const RETAINED_LEN: usize = Memory::RETAINED_LEN;

/// The one device's.
pub static MEMORY: ConstStaticCell<Memory> = ConstStaticCell::new(Memory::new(PROVIDER));

/// What the application needs of the hardware, besides flash, a transport, a clock and noise.
pub trait Board {
    /// When to rotate keys.
    const POLICY: fa_kyber::Config;

    /// Acts on what happened, or logs it.
    fn note(&mut self, note: Note<'_>);
}

/// What the application tells its board.
pub enum Note<'a> {
    /// A command, a reading's outcome, or news of the link or of an update.
    Incoming(Incoming<'a>),
    /// The entropy server's bytes are in the pool, or have not come.
    Refill(remote::Event),
    /// The transport, the pool or the flash has failed. The device goes on.
    Failed(Error),
}

/// How a wake ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// [Sleep](hybrid_kem_device::Device::sleep) until the next reading.
    Sleep,
    /// Reset now, so that the bootloader starts another image.
    Reset,
}

/// What a cold boot does: mixes the stored seed into the pool and, the first time, makes the device's
/// key and waits on `line` for `pqlink provision`, to which it proposes `id`.
///
/// # Errors
/// If the flash, the pool or the line fails.
pub async fn boot(
    memory: &mut Memory,
    store: &mut Store<impl Flash>,
    id: NodeId,
    mut line: impl Transport,
    pool: &mut LeanPool<impl Sources>,
) -> Result<(), Error> {
    store.seed(pool)?;
    memory
        .provision(store, (id, Kem::MlKem512), &mut line, pool)
        .await
}

/// Sets up the one device, whose firmware has this version.
///
/// # Errors
/// If the store has not been provisioned.
#[inline(always)]
pub fn device<B: Board, F: Flash, L: Bootloader>(
    memory: &'static mut Memory,
    (store, bootloader, sleep): (Store<F>, L, Sleep),
    gateways: &'static [Address],
    version: u64,
) -> Result<Device<F, L>, Error> {
    let id = store.id().ok_or(Error::NotProvisioned)?;
    let policy = const { Policy::new(B::POLICY) }.with_seed(id.into());
    let settings = Settings::new(GATEWAY, gateways, Firmware::new(PRODUCT, version));
    Device::new(
        memory,
        store,
        bootloader,
        sleep,
        settings.with_policy(policy),
    )
}

/// Delivers the readings that are waiting, refills the pool, and takes commands, lists, renewals and
/// updates. Returns once nothing is waiting at either end, or after `AWAKE`.
pub async fn deliver(
    board: &mut impl Board,
    device: &mut Device<impl Flash, impl Bootloader>,
    transport: impl Transport,
    clock: impl Clock + Copy,
    pool: &mut LeanPool<impl Sources>,
) -> Next {
    // The pool does not outlive a sleep, so every wake asks.
    let Ok(mut client) = Client::new(REFILL, pool) else {
        board.note(Note::Failed(Error::Random));
        return Next::Sleep;
    };
    let (mut online, give_up) = (device.on(transport, clock), clock.now() + AWAKE);
    loop {
        let up = online.link().session().is_some();
        while up && let Some(request) = client.poll_transmit(clock.now().into()) {
            // If an earlier wake's request is still waiting, the client reports no reply.
            let options = Options::on(ChannelId::ENTROPY);
            _ = online.messages_mut().send_with(options, request.as_bytes());
        }
        if let Some(event) = client.poll_event() {
            board.note(Note::Refill(event));
        }
        let retry = (up && !client.is_idle()).then(|| client.next_deadline().into());
        // A sleep would end a new image's trial, which has a time limit of its own.
        let give_up = match online.is_on_trial() {
            true => clock.now() + AWAKE,
            false => give_up,
        };
        let (alarm, may_sleep) = (retry.unwrap_or(give_up).min(give_up), !online.is_on_trial());
        let next = async {
            match retry {
                Some(_) => online.next(pool).await.map(Some),
                None => online.next_until_idle(pool).await,
            }
        };
        match select(clock.wait_until(alarm), next).await {
            Either::First(()) if alarm < give_up || !may_sleep => {}
            Either::First(()) | Either::Second(Ok(None)) => return Next::Sleep,
            Either::Second(Ok(Some(Incoming::UpdateReady))) => return Next::Reset,
            Either::Second(Ok(Some(Incoming::Entropy))) => {
                while let Some(answer) = online.messages_mut().take_from(ChannelId::ENTROPY) {
                    // The client wipes this copy, and the layer its inbox, which is no longer.
                    let copy = &mut [0; 128][..answer.data.len()];
                    copy.copy_from_slice(answer.data);
                    client.handle_datagram(clock.now().into(), copy, pool);
                }
            }
            Either::Second(Ok(Some(Incoming::Busy))) => {}
            Either::Second(Ok(Some(incoming))) => board.note(Note::Incoming(incoming)),
            Either::Second(Err(why)) => board.note(Note::Failed(why)),
        }
    }
}

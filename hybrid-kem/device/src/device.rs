//! A whole device: its link, its messages and its upkeep, in memory that the firmware lends.

use core::fmt;
use core::time::Duration;

use hybrid_kem::adapter::{Channel, Clock, Transport};
use hybrid_kem::messages::{self, Buffers, ChannelId, Lent, MAX_MESSAGE, OUTBOX_OVERHEAD, Resumed};
use hybrid_kem::provider::small::{ChaCha, LeanMlDsa, MlKem512};
use hybrid_kem::provider::{Algorithms, DialOnly, Fleet, Provider};
use hybrid_kem::{
    Address, Cipher, Config, Instant, Kem, Link, NodeId, Peer, RekeyPolicy, Retained, StaticKey,
};
use rand_core::TryCryptoRng;
use zeroize::Zeroize;

use crate::provision::{MAX_REPLY_LEN, MAX_REQUEST_LEN, Provisioner};
use crate::{
    Bootloader, Error, Firmware, Flash, MAX_ISSUERS, Online, Store, UPKEEP_OUTBOX_LEN,
    UPKEEP_RETAINED_LEN, Upkeep,
};

/// The least code and stack that make a fleet device: `fleet-mlkem512-chacha` on the small back end.
pub type FleetSensor = Algorithms<MlKem512, ChaCha, DialOnly<Fleet<LeanMlDsa>>>;

pub(crate) type Messages = messages::Messages<Lent<'static, 4>>;

const MTU: usize = 1200;
// Provisioning borrows the two datagrams, with a margin for the line's framing.
const _: () = assert!(MAX_REPLY_LEN + MAX_REQUEST_LEN + 8 <= 2 * MTU);
/// Lists and credentials are short and rare, so they come in small pieces. An image comes three records
/// at a time.
const INBOX_LENS: [usize; 2] = [512, 3 * MTU];
/// For one request to the entropy service, and its answer.
const ENTROPY_LENS: [usize; 2] = [32 + OUTBOX_OVERHEAD, 128];

/// A device's RAM, for a `static`. `OUTBOX` and `INBOX` are the application's [`Buffers`].
pub struct Memory<
    P: Provider + 'static,
    R = (),
    const OUTBOX: usize = 256,
    const INBOX: usize = 256,
> {
    link: Link<'static, P, R, MAX_ISSUERS>,
    messages: Option<Messages>,
    key: Option<StaticKey<P>>,
    datagrams: [[u8; MTU]; 2],
    application: ([u8; OUTBOX], [u8; INBOX]),
    management: ([u8; UPKEEP_OUTBOX_LEN], [u8; INBOX_LENS[0]]),
    updates: ([u8; UPKEEP_OUTBOX_LEN], [u8; INBOX_LENS[1]]),
    entropy: ([u8; ENTROPY_LENS[0]], [u8; ENTROPY_LENS[1]]),
}

impl<P: Provider, R: RekeyPolicy, const OUTBOX: usize, const INBOX: usize>
    Memory<P, R, OUTBOX, INBOX>
{
    /// The length of [`Sleep::more`], which holds all the outboxes however full they are.
    pub const RETAINED_LEN: usize =
        UPKEEP_RETAINED_LEN + 50 + 4 * 150 + OUTBOX + 2 * UPKEEP_OUTBOX_LEN + ENTROPY_LENS[0];

    /// Memory for a device with these algorithms.
    pub const fn new(provider: P) -> Self {
        Self {
            link: Link::new(provider),
            messages: None,
            key: None,
            datagrams: [[0; _]; 2],
            application: ([0; _], [0; _]),
            management: ([0; _], [0; _]),
            updates: ([0; _], [0; _]),
            entropy: ([0; _], [0; _]),
        }
    }

    /// Makes the device's key and answers `pqlink provision` on `line`, until the store is
    /// [provisioned](crate::provision). Returns at once if it is already. `id` is the one that the device
    /// proposes, such as its MAC address.
    ///
    /// # Errors
    /// As for [`Provisioner::start`], or [`Error::Medium`] if the line cannot send.
    pub async fn provision<G: TryCryptoRng + ?Sized>(
        &mut self,
        store: &mut Store<impl Flash>,
        (id, kem): (NodeId, Kem),
        line: &mut impl Transport,
        rng: &mut G,
    ) -> Result<(), Error> {
        if store.id().is_some() {
            return Ok(());
        }
        let provider = self.link.provider_mut();
        let mut provisioner = Provisioner::start(store, provider, (id, kem), rng)?;
        let buffers = self.datagrams.as_flattened_mut().split_first_chunk_mut();
        let (reply, request) = buffers.ok_or(Error::Other)?;
        while store.id().is_none() {
            // An overrun or a line that is being plugged in costs only a repeat.
            let Ok((from, len)) = line.receive(request).await else {
                embassy_futures::yield_now().await;
                continue;
            };
            let reply = provisioner.answer(
                store,
                provider,
                request.get(..len).unwrap_or_default(),
                reply,
            );
            // The fleet's root passes through it.
            request.zeroize();
            if let Some(reply) = reply {
                line.send(from, reply).await.map_err(|_| Error::Medium)?;
            }
        }
        line.drain().await;
        Ok(())
    }
}

impl<R: RekeyPolicy, const OUTBOX: usize, const INBOX: usize>
    Memory<FleetSensor, R, OUTBOX, INBOX>
{
    /// Memory for a [`FleetSensor`].
    pub const fn sensor() -> Self {
        Self::new(Algorithms::new(
            MlKem512,
            ChaCha,
            DialOnly(Fleet(LeanMlDsa)),
        ))
    }
}

/// The RAM that stays on through deep sleep. The rule of [`Retained`] covers both parts: it is never
/// flash, and never copied. A device that does not sleep may lend any RAM.
pub struct Sleep {
    /// For the session.
    pub retained: Retained<'static>,
    /// For the messages and the upkeep: [`Memory::RETAINED_LEN`] bytes.
    pub more: &'static mut [u8],
}

/// Whom a device dials, and what it is.
pub struct Settings<R = ()> {
    gateway: NodeId,
    addresses: &'static [Address],
    firmware: Firmware<'static>,
    policy: R,
    cipher: Cipher,
    adjust: fn(Config) -> Config,
    has_outbox: bool,
}

impl Settings {
    /// The gateways share an id. The device moves to the next address when a handshake fails.
    pub const fn new(
        gateway: NodeId,
        addresses: &'static [Address],
        firmware: Firmware<'static>,
    ) -> Self {
        Self {
            gateway,
            addresses,
            firmware,
            policy: (),
            cipher: Cipher::ChaCha,
            adjust: |config| config,
            has_outbox: false,
        }
    }

    /// Rotates keys by this policy, beside the link's own limits.
    pub const fn with_policy<R: RekeyPolicy>(self, policy: R) -> Settings<R> {
        let Self {
            gateway,
            addresses,
            firmware,
            cipher,
            adjust,
            has_outbox,
            ..
        } = self;
        Settings {
            gateway,
            addresses,
            firmware,
            policy,
            cipher,
            adjust,
            has_outbox,
        }
    }
}

impl<R> Settings<R> {
    /// Uses this cipher in place of ChaCha20-Poly1305.
    #[must_use]
    pub const fn with_cipher(mut self, cipher: Cipher) -> Self {
        self.cipher = cipher;
        self
    }

    /// Changes the link's settings, such as its medium. The MTU is at most 1,200 bytes.
    #[must_use]
    pub const fn with_config(mut self, adjust: fn(Config) -> Config) -> Self {
        self.adjust = adjust;
        self
    }

    /// Keeps what is [sent](Device::send) in flash until the gateway has it, and so through a power cut.
    /// Each message then writes about 130 bytes beside its own, and one is sent at a time.
    #[must_use]
    pub const fn with_outbox_in_flash(mut self) -> Self {
        self.has_outbox = true;
        self
    }
}

/// A provisioned device. The [crate](crate)'s front page shows one wake.
pub struct Device<P: Provider + 'static, F, B = (), R: 'static = ()> {
    pub(crate) link: &'static mut Link<'static, P, R, MAX_ISSUERS>,
    pub(crate) messages: &'static mut Messages,
    pub(crate) upkeep: Upkeep<'static, F, B, P>,
    datagrams: &'static mut [[u8; MTU]; 2],
    sleep: Sleep,
    addresses: &'static [Address],
    longest_message: usize,
}

impl<P: Provider, F: Flash, B: Bootloader, R: RekeyPolicy> Device<P, F, B, R> {
    /// Sets the device up from its store, with no KEM or signature operation. Call
    /// [`wake`](Self::wake) next, also after a cold boot.
    ///
    /// # Errors
    /// [`Error::NotProvisioned`], [`Error::RetainedTooSmall`], or if a setting is unusable.
    pub fn new<const OUTBOX: usize, const INBOX: usize>(
        memory: &'static mut Memory<P, R, OUTBOX, INBOX>,
        store: Store<F>,
        bootloader: B,
        sleep: Sleep,
        settings: Settings<R>,
    ) -> Result<Self, Error> {
        if sleep.more.len() < Memory::<P, R, OUTBOX, INBOX>::RETAINED_LEN {
            return Err(Error::RetainedTooSmall);
        }
        let Memory {
            link,
            messages,
            key,
            datagrams,
            application,
            management,
            updates,
            entropy,
        } = memory;
        let config = (settings.adjust)(Config::new(store.id().ok_or(Error::NotProvisioned)?));
        let config = config.with_mtu(config.mtu().min(MTU as u16));
        let key: &'static _ = apart(|| store.key(link.provider_mut()).map(|it| key.insert(it)))?;
        let upkeep = Upkeep::new(store, bootloader, settings.firmware, settings.gateway)?;
        let mut upkeep = upkeep.with_key(key, settings.cipher);
        if settings.has_outbox {
            upkeep = upkeep.with_outbox_in_flash();
        }
        let address = settings.addresses.first().copied().unwrap_or(Address::None);
        apart(|| {
            let peer = Peer::dial(settings.gateway, address).with_policy(settings.policy);
            link.configure(config, peer, [upkeep.key_set()?])?;
            upkeep.attach(link.endpoint_mut())
        })?;
        let messages = apart(|| {
            messages.insert(Messages::with_channels([
                Buffers::new(
                    ChannelId::APPLICATION,
                    &mut application.0,
                    &mut application.1,
                ),
                Buffers::new(ChannelId::MANAGEMENT, &mut management.0, &mut management.1)
                    .with_limit(MAX_MESSAGE),
                Buffers::new(ChannelId::UPDATES, &mut updates.0, &mut updates.1)
                    .with_limit(MAX_MESSAGE),
                Buffers::new(ChannelId::ENTROPY, &mut entropy.0, &mut entropy.1),
            ]))
        });
        Ok(Self {
            link,
            messages,
            upkeep,
            datagrams,
            sleep,
            addresses: settings.addresses,
            longest_message: OUTBOX.saturating_sub(OUTBOX_OVERHEAD),
        })
    }

    /// Takes back what [`sleep`](Self::sleep) put in the retained memory, if anything. `slept` is `None`
    /// after a cold boot, and whenever no clock can tell. Without a session, this checks the stored lists.
    ///
    /// # Errors
    /// [`Error::Damaged`], if the flash fails, or if a message was sent before this.
    #[inline(never)]
    pub fn wake(&mut self, now: Instant, slept: Option<Duration>) -> Result<Resumed, Error> {
        let (own, more) = self
            .sleep
            .more
            .split_first_chunk_mut()
            .ok_or(Error::RetainedTooSmall)?;
        // A new image proves itself by a whole handshake.
        let credible = slept.filter(|_| !self.upkeep.is_on_trial());
        let retained = &mut self.sleep.retained;
        let resumed =
            apart(|| (self.messages).resume_from(self.link, now, retained, more, credible))?;
        (self.upkeep).wake(
            self.link.endpoint_mut(),
            self.messages,
            (now, slept),
            own,
            resumed.messages,
        )?;
        if resumed.session.is_err() {
            dial_next(self.link, self.addresses, self.upkeep.turn());
        }
        Ok(resumed)
    }

    /// Moves the session, the waiting messages and any download into the retained memory. The device
    /// may then be reset or lose its other RAM, or be [woken](Self::wake) where it is.
    ///
    /// # Errors
    /// If it is already asleep, or the flash has failed to take a message's name.
    #[inline(never)]
    pub fn sleep(&mut self, now: Instant) -> Result<(), Error> {
        let (own, more) = self
            .sleep
            .more
            .split_first_chunk_mut()
            .ok_or(Error::RetainedTooSmall)?;
        self.upkeep.sleep(now, own);
        (self.messages).suspend_into(self.link, now, &mut self.sleep.retained, more)?;
        Ok(())
    }

    /// Queues a message, which is kept until the gateway has stored it.
    ///
    /// # Errors
    /// As for [`messages::Messages::send`], or if the flash fails.
    pub fn send(&mut self, data: &[u8]) -> Result<(), Error> {
        if data.len() > self.longest_message {
            return Err(messages::Error::TooLong.into());
        }
        (self.upkeep).send(self.link.endpoint_mut(), self.messages, data)
    }

    /// Joins the device to a socket or a serial line.
    pub fn on<T: Transport, C: Clock + Copy>(
        &mut self,
        transport: T,
        clock: C,
    ) -> Online<'_, T, C, P, F, B, R> {
        let [rx, tx] = &mut *self.datagrams;
        Online {
            channel: Channel::new(self.link, transport, clock, rx, tx).with_layer(self.messages),
            upkeep: &mut self.upkeep,
            clock,
            addresses: self.addresses,
            longest_message: self.longest_message,
        }
    }

    /// The link, for its session, its counters and the calendar. Its keys and issuers are the store's.
    pub fn link_mut(&mut self) -> &mut Link<'static, P, R, MAX_ISSUERS> {
        self.link
    }

    /// The store.
    pub fn store(&self) -> &Store<F> {
        self.upkeep.store()
    }
}

/// Gives a step a frame of its own, so that the large values of several steps are not on the stack at once.
#[inline(never)]
fn apart<T>(step: impl FnOnce() -> T) -> T {
    step()
}

pub(crate) fn dial_next<P: Provider, R: RekeyPolicy>(
    link: &mut Link<'static, P, R, MAX_ISSUERS>,
    addresses: &[Address],
    turn: u8,
) {
    if let Some(&address) = addresses.get(usize::from(turn) % addresses.len().max(1)) {
        // The peer is configured and is not accepted, so this cannot fail.
        _ = link.dial(address);
    }
}

macro_rules! opaque {
    ($($name:literal: [$($generics:tt)*] $type:ty,)*) => {$(
        impl<$($generics)*> fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct($name).finish_non_exhaustive()
            }
        }
    )*};
}

opaque! {
    "Memory": [P: Provider, R, const O: usize, const I: usize] Memory<P, R, O, I>,
    "Sleep": [] Sleep,
    "Settings": [R] Settings<R>,
    "Device": [P: Provider, F, B, R] Device<P, F, B, R>,
}

//! Lists, renewals and updates, beside a link and its messages.

mod application;
mod progress;
mod receive;
mod trust;
mod update;

use core::fmt;
use core::time::Duration;

use hybrid_kem::messages::{self, ChannelId, Memory, Messages, Options};
use hybrid_kem::provider::Provider;
use hybrid_kem::storage::Storage;
use hybrid_kem::{Cipher, Endpoint, Instant, NodeId, RekeyPolicy, Shared, StaticKey};

use self::progress::{Progress, Wear};
use crate::wire::{Refused, Uplink};
use crate::{Bootloader, Error, Flash, Store, manifest};

/// The outbox that each of the two channels of an [`Upkeep`] needs.
pub const UPKEEP_OUTBOX_LEN: usize = 2 * (crate::wire::MAX_UPLINK_LEN + messages::OUTBOX_OVERHEAD);
/// The retained memory that an [`Upkeep`] needs to sleep.
pub const UPKEEP_RETAINED_LEN: usize = Progress::LEN;
/// How long upkeep rests after the flash has failed.
const FAILURE_PAUSE: u32 = 60_000;

/// What the device is, for the updates that it takes.
#[derive(Clone, Copy, Debug)]
pub struct Firmware<'a> {
    product: &'a str,
    version: u64,
    trial: Duration,
}

impl<'a> Firmware<'a> {
    /// These must be what `pqlink update sign` is given for this image.
    pub const fn new(product: &'a str, version: u64) -> Self {
        let trial = Duration::from_secs(600);
        Self {
            product,
            version,
            trial,
        }
    }

    /// How long this image has to bring the link up when it is new: ten minutes by default.
    #[must_use]
    pub const fn with_trial(mut self, trial: Duration) -> Self {
        self.trial = trial;
        self
    }
}

/// What upkeep has done. Only [`UpdateReady`](Self::UpdateReady) asks anything of the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// The revocation list with this version is stored and in force.
    ListUpdated(u64),
    /// The credential with this serial is stored, and will be tried.
    CredentialReceived(u32),
    /// It has brought a session up, and the earlier one is forgotten.
    CredentialRenewed(u32),
    /// The manifest of this version has verified, and its image is being fetched.
    UpdateStarted(u64),
    /// Reset the device, so that the bootloader starts a new image, or the old one after a failed trial.
    UpdateReady,
    /// This version has brought the link up, and stays.
    UpdateInstalled(u64),
    /// This version did not, and the earlier one is running again.
    UpdateRolledBack(u64),
    /// The gateway sent something that the device has not taken.
    Refused(Refused),
}

/// A device's upkeep, for a program that has its own driver. [`Device`](crate::Device) shows the order:
///
/// 1. Configure the endpoint, with [`key_set`](Self::key_set) unless the keys are the caller's own.
/// 2. Call [`attach`](Self::attach), resume the messages, and call [`wake`](Self::wake).
/// 3. Show it every event of the link and of the messages, and after each call [`poll`](Self::poll) until
///    that returns `None`. Poll at the [`next_deadline`](Self::next_deadline) too.
///
/// The messages need the management and update channels, each with an outbox of
/// [`UPKEEP_OUTBOX_LEN`] bytes, an inbox of at least 256 and no limit.
pub struct Upkeep<'k, F, B, P: Provider> {
    store: Store<F>,
    bootloader: B,
    firmware: Firmware<'k>,
    gateway: NodeId,
    cipher: Cipher,
    /// The store's key, if the link uses that.
    key: Option<Shared<'k, StaticKey<P>>>,
    progress: Progress,
    now: Instant,
    limits_wear: bool,
    has_outbox: bool,
    /// The epoch of the store's bytes that the link has, and whether the credential is the next one.
    linked: Option<(u32, bool)>,
    /// A session has come up, under the next credential if this says so.
    came_up: Option<bool>,
    /// An image has been handed to the bootloader since the processor last started.
    has_activated: bool,
    has_asked_for_reset: bool,
}

impl<'k, F: Flash, B: Bootloader, P: Provider> Upkeep<'k, F, B, P> {
    /// Upkeep for the link to `gateway`. Without [a key](Self::with_key), it takes only updates.
    ///
    /// # Errors
    /// [`Error::BadProduct`].
    pub fn new(
        store: Store<F>,
        bootloader: B,
        firmware: Firmware<'k>,
        gateway: NodeId,
    ) -> Result<Self, Error> {
        manifest::product(firmware.product.as_bytes()).ok_or(Error::BadProduct)?;
        Ok(Self {
            store,
            bootloader,
            firmware,
            gateway,
            cipher: Cipher::ChaCha,
            key: None,
            progress: Progress::default(),
            now: Instant::ZERO,
            limits_wear: true,
            has_outbox: false,
            linked: None,
            came_up: None,
            has_activated: false,
            has_asked_for_reset: false,
        })
    }

    /// The link is a fleet link with this cipher, under [the store's key](Store::key).
    #[must_use]
    pub fn with_key(mut self, key: impl Into<Shared<'k, StaticKey<P>>>, cipher: Cipher) -> Self {
        (self.key, self.cipher) = (Some(key.into()), cipher);
        self
    }

    /// Keeps what is [sent](Self::send) in flash until the gateway has it.
    #[must_use]
    pub fn with_outbox_in_flash(mut self) -> Self {
        self.has_outbox = true;
        self
    }

    /// Lets the gateway cause writes at any rate, for a store that is a file.
    #[must_use]
    pub fn without_wear_limits(mut self) -> Self {
        self.limits_wear = false;
        self
    }

    /// The store.
    pub fn store(&self) -> &Store<F> {
        &self.store
    }

    /// Goes on from a sleep or a boot, once the messages have been resumed. `retained` is where
    /// [`sleep`](Self::sleep) wrote, and is erased; `has_messages` is [`messages::Resumed::messages`].
    ///
    /// # Errors
    /// If there is no session and a stored list no longer verifies, or the flash fails.
    pub fn wake<S: Storage, R: RekeyPolicy, M: Memory>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        messages: &mut Messages<M>,
        (now, slept): (Instant, Option<Duration>),
        retained: &mut [u8; UPKEEP_RETAINED_LEN],
        has_messages: bool,
    ) -> Result<(), Error> {
        let progress = Progress::take(retained);
        let is_boot = progress.is_none();
        (self.progress, self.now) = (progress.unwrap_or_default(), now);
        self.progress.pass(slept.unwrap_or_default());
        self.wake_update(is_boot);
        self.wake_application(messages, has_messages && !is_boot)?;
        if endpoint.session(self.gateway).is_none() {
            self.store.check_lists()?;
            self.before_dialling(is_boot)?;
        }
        self.relink(endpoint)
    }

    /// Writes what it needs to go on after a sleep, which holds no secret.
    pub fn sleep(&mut self, now: Instant, retained: &mut [u8; UPKEEP_RETAINED_LEN]) {
        self.advance(now);
        self.progress.save(retained);
    }

    fn advance(&mut self, now: Instant) {
        self.progress
            .pass(now - core::mem::replace(&mut self.now, now));
    }

    /// Takes note of an event of the link.
    pub fn on_link_event(&mut self, event: hybrid_kem::Event) {
        match event {
            hybrid_kem::Event::Up(_) => {
                self.came_up = Some(self.linked.is_some_and(|(_, is_next)| is_next));
                self.progress.owe_reports();
            }
            hybrid_kem::Event::HandshakeFailed(_) => {
                self.progress.failures = self.progress.failures.wrapping_add(1);
            }
            _ => {}
        }
    }

    /// Does what is due, until there is something to report. One call may verify a signature, erase a
    /// page or hash an image.
    ///
    /// # Errors
    /// If the flash fails. What failed is tried again after a minute.
    pub fn poll<S: Storage, R: RekeyPolicy, M: Memory>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        messages: &mut Messages<M>,
        now: Instant,
    ) -> Result<Option<Event>, Error> {
        self.advance(now);
        let event = self.next_event(endpoint, messages);
        if event.is_err() {
            // A pause that is only for the reports lets the work go on, which would then fail without end.
            if core::mem::take(&mut self.progress.reports_again) {
                self.progress.owe_reports();
            }
            self.progress.pause = FAILURE_PAUSE;
        }
        self.relink(endpoint)?;
        self.report(endpoint.session(self.gateway).is_some(), messages);
        event
    }

    fn next_event<S: Storage, R: RekeyPolicy, M: Memory>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        messages: &mut Messages<M>,
    ) -> Result<Option<Event>, Error> {
        for channel in [ChannelId::MANAGEMENT, ChannelId::UPDATES] {
            if let Some(event) = self.receive(endpoint, messages, channel)? {
                return Ok(Some(event));
            }
        }
        self.feed_outbox(messages);
        if self.progress.pause > 0 && !self.progress.reports_again {
            return Ok(None);
        } else if let Some(event) = self.renew(endpoint)? {
            return Ok(Some(event));
        }
        self.advance_update(endpoint, messages)
    }

    /// Sends the reports that are owed, as far as the outboxes have room.
    fn report<M: Memory>(&mut self, is_up: bool, messages: &mut Messages<M>) {
        if self.progress.pause == 0 && core::mem::take(&mut self.progress.reports_again) {
            self.progress.owe_reports();
        }
        let mut stays_owed =
            |uplink: Option<Uplink<'_>>| uplink.is_some_and(|it| !is_up || !tell(messages, it));
        let (holdings, status, fetch) = (
            self.progress.owes_holdings,
            self.progress.owes_status,
            self.progress.owes_fetch,
        );
        let holdings = holdings
            && stays_owed(
                self.key
                    .as_ref()
                    .and(self.store.holdings())
                    .map(Uplink::Holdings),
            );
        let status = status && stays_owed(Some(Uplink::Status(self.status())));
        let fetch = fetch && (status || stays_owed(self.fetch().map(Uplink::Fetch)));
        (
            self.progress.owes_holdings,
            self.progress.owes_status,
            self.progress.owes_fetch,
        ) = (holdings, status, fetch);
    }

    /// Takes one of these from the budget, or has the gateway asked again when that can be done.
    fn afford(&mut self, wear: Wear) -> Result<(), Error> {
        match self.progress.wait_for(wear) {
            _ if !self.limits_wear => {}
            0 => self.progress.charge(wear),
            wait => {
                self.report_after(wait);
                return Err(Error::Busy);
            }
        }
        Ok(())
    }

    fn report_after(&mut self, millis: u32) {
        (self.progress.pause, self.progress.reports_again) = (millis, true);
    }

    /// When to [`poll`](Self::poll) although nothing has happened.
    pub fn next_deadline(&self) -> Option<Instant> {
        let progress = &self.progress;
        let renewal = self.store.state().next_credential.is_some();
        let waits = [
            progress.pause,
            progress.update_wait,
            progress.renewal_wait * u32::from(renewal),
            progress.wait_for(Wear::Mark),
        ];
        let wait = waits.into_iter().filter(|&wait| wait > 0).min()?;
        Some(self.now + Duration::from_millis(wait.into()))
    }
}

/// Returns false if the message must wait for room. A gateway without the channel needs none.
fn tell<M: Memory>(messages: &mut Messages<M>, uplink: Uplink<'_>) -> bool {
    messages.send_with(Options::on(uplink.channel()), &uplink.encode())
        != Err(messages::Error::Full)
}

impl<F, B, P: Provider> fmt::Debug for Upkeep<'_, F, B, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upkeep")
            .field("firmware", &self.firmware)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ListUpdated(version) => write!(f, "revocation list {version} is in force"),
            Self::CredentialReceived(serial) => write!(f, "received credential {serial}"),
            Self::CredentialRenewed(serial) => write!(f, "renewed to credential {serial}"),
            Self::UpdateStarted(version) => write!(f, "fetching update {version}"),
            Self::UpdateReady => f.write_str("an image is ready to start"),
            Self::UpdateInstalled(version) => write!(f, "update {version} is installed"),
            Self::UpdateRolledBack(version) => write!(f, "update {version} was rolled back"),
            Self::Refused(it) => write!(
                f,
                "refused {} {}: {}",
                it.document.name(),
                it.number,
                it.error
            ),
        }
    }
}

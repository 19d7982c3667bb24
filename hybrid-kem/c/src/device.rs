//! A fleet device: a link whose keys are in flash, and that takes lists, renewals and signed updates.

use core::ffi::{CStr, c_char, c_void};
use core::time::Duration;

use hybrid_kem::messages::{self, Buffers, ChannelId, MAX_MESSAGE, Messages};
use hybrid_kem::{Address, DropReason, Instant, Layer, Retained, SendError, StaticKey, Transmit};
use hybrid_kem_device::{Error, Firmware, UPKEEP_OUTBOX_LEN, UPKEEP_RETAINED_LEN, Upkeep};

use crate::flash::{Bootloader, Flash, Partition};
use crate::layer::{Above, Channels, MessageLayer};
use crate::link::{Inner, Link, with_whole};
use crate::memory;
use crate::pool::Pool;
use crate::provider::Provider;
use crate::report::{Detail, Event, PQLINK_EVENT_UPDATE_READY, PQLINK_EVENT_UPKEEP};
use crate::setup::Config;
use crate::status::*;

/// Bytes enough for a device, in any build, beside its link and the application's two buffers.
pub const PQLINK_DEVICE_SIZE: usize = 10240;
const _: () = assert!(memory::needed::<Device>() <= PQLINK_DEVICE_SIZE);
/// The retained RAM that a sleeping device needs, beside its session's and the size of its outbox.
pub const PQLINK_DEVICE_RETAINED_SIZE: usize = 1024;
const _: () = assert!(
    UPKEEP_RETAINED_LEN + 50 + 3 * 150 + 2 * UPKEEP_OUTBOX_LEN <= PQLINK_DEVICE_RETAINED_SIZE
);

/// What a device is, and its memory. The device keeps all that the pointers name.
#[repr(C)]
pub struct DeviceConfig {
    /// Its store, which has been provisioned.
    pub flash: Flash,
    /// Where updates go.
    pub bootloader: Bootloader,
    /// What `pqlink update sign` is given as `--product`.
    pub product: *const c_char,
    /// What it is given as `--version`, for this image.
    pub version: u64,
    /// Keeps each message that you send until its outcome.
    pub outbox: *mut u8,
    /// Its size.
    pub outbox_size: usize,
    /// Holds the gateway's messages until you take them.
    pub inbox: *mut u8,
    /// Its size.
    pub inbox_size: usize,
    /// Retained RAM, or NULL if the device never sleeps. With it, every boot calls pqlink_link_resume.
    pub retained: *mut u8,
    /// At least PQLINK_DEVICE_RETAINED_SIZE + `outbox_size`.
    pub retained_size: usize,
    /// How long a new image has to bring the link up before it is rolled back (600).
    pub trial_s: u32,
    /// pqlink_device_send keeps a message in flash until the gateway has it, and so through a power cut.
    pub outbox_in_flash: bool,
    /// The suite's cipher is AES-GCM, and not ChaCha20-Poly1305.
    pub aesgcm: bool,
}

/// A fleet device. It runs inside its link's functions, as that link's message layer.
pub struct Device {
    key: Option<StaticKey<Provider>>,
    layer: Option<DeviceLayer>,
    outboxes: [[u8; UPKEEP_OUTBOX_LEN]; 2],
    /// Lists and credentials come in small pieces, and an image three records at a time.
    inboxes: ([u8; 512], [u8; 3600]),
}

struct DeviceLayer {
    below: MessageLayer,
    upkeep: Upkeep<'static, Partition, Bootloader, Provider>,
    retained: Option<&'static mut [u8; UPKEEP_RETAINED_LEN]>,
    is_awake: bool,
    longest_message: usize,
    /// Upkeep waits until the application has taken this.
    news: Option<Detail>,
}

impl DeviceLayer {
    fn wake(
        &mut self,
        link: &mut Inner,
        time: (Instant, Option<Duration>),
        has_messages: bool,
    ) -> Result<(), Error> {
        let cold = &mut [0; _];
        let retained = self.retained.as_deref_mut().unwrap_or(cold);
        (self.upkeep).wake(
            link.endpoint_mut(),
            self.below.messages(),
            time,
            retained,
            has_messages,
        )?;
        self.is_awake = true;
        Ok(())
    }

    /// Without its marks, the device could run a command twice.
    fn awake(&self) -> Result<(), Detail> {
        self.is_awake.then_some(()).ok_or(PQLINK_ERR_ASLEEP.into())
    }
}

impl Above for DeviceLayer {
    fn messages(&mut self) -> &mut Channels {
        self.below.messages()
    }

    fn work(&mut self, link: &mut Inner, now: Instant, pool: &mut Pool) -> Result<(), Detail> {
        self.awake()?;
        self.below.work(link, now, pool)?;
        if self.news.is_none() {
            let event = self
                .upkeep
                .poll(link.endpoint_mut(), self.below.messages(), now)?;
            self.news = event.map(Detail::Upkeep);
        }
        Ok(())
    }

    fn receive(
        &mut self,
        link: &mut Inner,
        now: Instant,
        from: Address,
        datagram: &mut [u8],
    ) -> Result<Option<usize>, DropReason> {
        self.below.receive(link, now, from, datagram)
    }

    fn transmit(
        &mut self,
        link: &mut Inner,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        self.below.transmit(link, now, out)
    }

    fn on_link_event(&mut self, event: hybrid_kem::Event) {
        self.upkeep.on_link_event(event);
        self.below.touch();
    }

    fn event(&mut self, link: &mut Inner) -> Option<(Event, Detail)> {
        while self.news.is_none() {
            let (_, event) = self.below.channels_mut().poll_event()?;
            match self
                .upkeep
                .on_message_event(link.endpoint_mut(), self.below.messages(), event)
            {
                Ok(true) if !matches!(event, messages::Event::Numbered { .. }) => {
                    return Some(Event::of_messages(event));
                }
                Ok(_) => {}
                Err(why) => self.news = Some(why.into()),
            }
        }
        self.below.touch();
        let detail = self.news.take()?;
        let kind = match detail {
            Detail::Upkeep(hybrid_kem_device::Event::UpdateReady) => PQLINK_EVENT_UPDATE_READY,
            _ => PQLINK_EVENT_UPKEEP,
        };
        Some((
            Event {
                kind,
                ..Event::default()
            },
            detail,
        ))
    }

    fn admit(&mut self, link: &mut Inner, channel: ChannelId) -> Result<(), Detail> {
        let is_admitted = channel == ChannelId::APPLICATION
            && self
                .upkeep
                .admit(link.endpoint_mut(), self.below.channels_mut())?;
        is_admitted.then_some(()).ok_or(PQLINK_NONE.into())
    }

    fn send(&mut self, link: &mut Inner, data: &[u8]) -> Result<(), Detail> {
        self.awake()?;
        if data.len() > self.longest_message {
            return Err(messages::Error::TooLong.into());
        }
        Ok(self
            .upkeep
            .send(link.endpoint_mut(), self.below.messages(), data)?)
    }

    fn deadline(&self, link: &Inner) -> Option<Instant> {
        [self.below.deadline(link), self.upkeep.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    fn is_idle(&self) -> bool {
        self.below.is_idle()
            && !self.below.is_touched()
            && self.news.is_none()
            && !self.upkeep.is_busy()
    }

    fn unsettled(&self) -> u32 {
        self.below.unsettled()
    }

    fn suspend(
        &mut self,
        link: &mut Inner,
        now: Instant,
        retained: &mut Retained<'_>,
    ) -> Result<bool, Detail> {
        let own = self
            .retained
            .as_deref_mut()
            .ok_or(Error::RetainedTooSmall)?;
        self.upkeep.sleep(now, own);
        let had_session = self.below.suspend(link, now, retained)?;
        self.is_awake = false;
        Ok(had_session)
    }

    fn resume(
        &mut self,
        link: &mut Inner,
        now: Instant,
        retained: &mut Retained<'_>,
        slept: Option<Duration>,
    ) -> Result<(), Detail> {
        // A new image proves itself by a whole handshake.
        let credible = slept.filter(|_| !self.upkeep.is_on_trial());
        let resumed = self.below.resume_from(link, now, retained, credible)?;
        self.wake(link, (now, slept), resumed.messages)?;
        Ok(resumed.session?)
    }
}

impl DeviceConfig {
    /// Configures `link`, and fills `device`.
    unsafe fn build(
        &self,
        device: &'static mut Device,
        link: &mut Link,
        config: &Config,
        now: Instant,
    ) -> Result<(), Detail> {
        memory::check(self.product, 1)?;
        // SAFETY: the caller's promise that these are the device's until it is wiped.
        let (store, product, outbox, inbox, retained) = unsafe {
            (
                self.flash.open()?,
                CStr::from_ptr(self.product)
                    .to_str()
                    .map_err(|_| Error::BadProduct)?,
                memory::bytes_mut(self.outbox, self.outbox_size)?,
                memory::bytes_mut(self.inbox, self.inbox_size)?,
                memory::bytes_mut(self.retained, self.retained_size)?,
            )
        };
        let (own, more) = match retained.len() {
            0 => (None, retained),
            len if len < PQLINK_DEVICE_RETAINED_SIZE + outbox.len() => {
                return Err(Error::RetainedTooSmall.into());
            }
            _ => given(retained.split_first_chunk_mut()).map(|(own, more)| (Some(own), more))?,
        };
        let id = store.id().ok_or(Error::NotProvisioned)?;
        let key: &'static _ = device.key.insert(store.key(link.inner.provider_mut())?);
        let mut firmware = Firmware::new(product, self.version);
        if self.trial_s > 0 {
            firmware = firmware.with_trial(Duration::from_secs(self.trial_s.into()));
        }
        let cipher =
            [hybrid_kem::Cipher::ChaCha, hybrid_kem::Cipher::AesGcm][usize::from(self.aesgcm)];
        let upkeep = Upkeep::new(
            store,
            self.bootloader.checked()?,
            firmware,
            config.peer_id.into(),
        )?;
        let mut upkeep = upkeep.with_key(key, cipher);
        if self.outbox_in_flash {
            upkeep = upkeep.with_outbox_in_flash();
        }
        config.apply(link, id.into(), [upkeep.key_set()?])?;
        upkeep.attach(link.inner.endpoint_mut())?;
        let longest_message = outbox.len().saturating_sub(messages::OUTBOX_OVERHEAD);
        let ([lists, updates], inboxes) = (&mut device.outboxes, &mut device.inboxes);
        let messages = Messages::from_channels([
            Buffers::new(ChannelId::APPLICATION, outbox, inbox),
            Buffers::new(ChannelId::MANAGEMENT, &mut lists[..], &mut inboxes.0[..])
                .with_limit(MAX_MESSAGE),
            Buffers::new(ChannelId::UPDATES, &mut updates[..], &mut inboxes.1[..])
                .with_limit(MAX_MESSAGE),
        ]);
        let layer = device.layer.insert(DeviceLayer {
            below: MessageLayer::new(given(messages)?, more),
            upkeep,
            retained: own,
            is_awake: false,
            longest_message,
            news: None,
        });
        if layer.retained.is_none() {
            layer.wake(&mut link.inner, (now, None), false)?;
        }
        link.layer = Some(layer);
        Ok(())
    }
}

/// Makes a device in `memory`, and with it configures a new link, in place of pqlink_link_configure and
/// pqlink_messages_init. The id and the keys come from the flash, so `config->id` is not read. Then run the
/// link's loop, and call pqlink_messages_take on PQLINK_CHANNEL_APPLICATION at every turn: what it gives is
/// already remembered in flash, so a command runs once. PQLINK_ERR_NOT_PROVISIONED if the flash has no
/// credential. After any error, pqlink_link_explain says why; then wipe the link, and the device if there is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_device_init(
    device: Option<&mut *mut Device>,
    memory: *mut c_void,
    size: usize,
    link: Option<&mut Link>,
    now: u64,
    config: Option<&Config>,
    device_config: Option<&DeviceConfig>,
) -> Status {
    with_whole(link, |link| {
        let (out, config, device_config) = (given(device)?, given(config)?, given(device_config)?);
        if link.layer.is_some() || link.inner.session().is_some() {
            return Err(PQLINK_ERR_TOO_LATE.into());
        }
        // SAFETY: the caller's promise that the memory is the device's until it is wiped. It is written
        // field by field, so that it does not pass over the stack.
        unsafe {
            memory::place_with(Some(&mut *out), memory, size, |place: *mut Device| {
                place.write_bytes(0, 1);
                (&raw mut (*place).key).write(None);
                (&raw mut (*place).layer).write(None);
                Ok(())
            })?;
            device_config.build(&mut **out, link, config, Instant::from_millis(now))
        }
    })
}

/// Queues a message for the gateway, until a PQLINK_EVENT_OUTCOME says how it ended. Outcomes come in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_device_send(
    link: Option<&mut Link>,
    data: *const c_void,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let data = unsafe { memory::slice(data.cast::<u8>(), len) };
    with_whole(link, |link| {
        given(link.layer.as_deref_mut())?.send(&mut link.inner, data?)
    })
}

/// Erases the device's RAM, after its link has been wiped. The flash stays as it is. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_device_wipe(device: *mut Device) {
    // SAFETY: the caller's promise.
    unsafe { memory::wipe(device) }
}

pub(crate) fn status_of(why: Error) -> Status {
    match why {
        Error::Config(why) => Detail::from(why).status(),
        Error::Messages(why) => Detail::from(why).status(),
        Error::NotProvisioned => PQLINK_ERR_NOT_PROVISIONED,
        Error::Flash | Error::Damaged | Error::UnknownFormat => PQLINK_ERR_FLASH,
        Error::NoRoom => PQLINK_ERR_FULL,
        Error::Random => PQLINK_ERR_NO_ENTROPY,
        Error::Layout | Error::RetainedTooSmall => PQLINK_ERR_SIZE,
        _ => PQLINK_ERR_CONFIG,
    }
}

//! A device on a socket, in an async task.

use core::fmt;

use embassy_futures::select::{Either, select};
use hybrid_kem::adapter::{self, Channel, Clock, Transport};
use hybrid_kem::messages::{self, ChannelId, Outcome};
use hybrid_kem::provider::Provider;
use hybrid_kem::{Address, Instant, Link, RekeyPolicy};
use rand_core::TryCryptoRng;

use crate::device::{Messages, dial_next};
use crate::{Bootloader, Error, Event, Flash, MAX_ISSUERS, Upkeep};

/// A [`Device`](crate::Device) on a transport. It makes progress only inside [`next`](Self::next) and
/// [`next_until_idle`](Self::next_until_idle), which may be dropped at any await.
pub struct Online<'a, T, C, P: Provider + 'static, F, B, R> {
    pub(crate) channel: Channel<'a, 'static, T, C, P, R, MAX_ISSUERS, &'a mut Messages>,
    pub(crate) upkeep: &'a mut Upkeep<'static, F, B, P>,
    pub(crate) clock: C,
    pub(crate) addresses: &'static [Address],
    pub(crate) longest_message: usize,
}

/// What a device has for its application.
#[non_exhaustive]
pub enum Incoming<'a> {
    /// A message from the gateway. It comes once, even if the device resets now.
    Message(&'a [u8]),
    /// A plain record.
    Data(&'a [u8]),
    /// How the oldest message that was waiting has ended.
    Outcome(Outcome),
    /// Reset the device, so that the bootloader starts a new image, or the old one after a failed trial.
    UpdateReady,
    /// News of lists, renewals and updates, which needs no answer.
    Upkeep(Event),
    /// A change in the link.
    Link(hybrid_kem::Event),
    /// The entropy channel has something to read.
    Entropy,
    /// Something was done. Call again.
    Busy,
}

impl<T: Transport, C: Clock + Copy, P: Provider, F: Flash, B: Bootloader, R: RekeyPolicy>
    Online<'_, T, C, P, F, B, R>
{
    /// Runs the device until there is something to report.
    ///
    /// # Errors
    /// [`Error::Medium`], [`Error::Random`] or [`Error::Flash`]. None ends the session, and this may be
    /// called again.
    pub async fn next<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> Result<Incoming<'_>, Error> {
        Ok(self.run(rng, false).await?.unwrap_or(Incoming::Busy))
    }

    /// As [`next`](Self::next), but returns `None` when the device may [sleep](crate::Device::sleep):
    /// all is delivered, and the gateway has nothing more. With the gateway out of reach that never
    /// happens, so bound the wait with a timer, unless the device [is on trial](Self::is_on_trial).
    ///
    /// # Errors
    /// As for `next`.
    pub async fn next_until_idle<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
    ) -> Result<Option<Incoming<'_>>, Error> {
        self.run(rng, true).await
    }

    async fn run<G: TryCryptoRng + ?Sized>(
        &mut self,
        rng: &mut G,
        until_idle: bool,
    ) -> Result<Option<Incoming<'_>>, Error> {
        let (link, messages) = self.channel.parts_mut();
        match self
            .upkeep
            .poll(link.endpoint_mut(), messages, self.clock.now())?
        {
            Some(Event::UpdateReady) => return Ok(Some(Incoming::UpdateReady)),
            Some(event) => return Ok(Some(Incoming::Upkeep(event))),
            None => {}
        }
        if self.upkeep.admit(link.endpoint_mut(), messages)? {
            let message = self.channel.layer_mut().take();
            return Ok(Some(
                message.map_or(Incoming::Busy, |it| Incoming::Message(it.data)),
            ));
        }
        let until_idle = until_idle && !self.upkeep.is_busy();
        let deadline = self.upkeep.next_deadline();
        let alarm = self
            .clock
            .wait_until(deadline.unwrap_or(Instant::from_millis(u64::MAX)));
        let incoming = async {
            match until_idle {
                true => self.channel.next_until_idle(rng).await.map(detach),
                false => self.channel.next(rng).await.map(detach),
            }
        };
        let Either::First(incoming) = select(incoming, alarm).await else {
            return Ok(Some(Incoming::Busy));
        };
        match incoming {
            Ok(Detached::Idle) => Ok(None),
            Ok(Detached::Data(len)) => Ok(Some(Incoming::Data(self.channel.last_data(len)))),
            Ok(Detached::Link(event)) => Ok(Some(self.on_link_event(event))),
            Ok(Detached::Layer(event)) => self.on_message_event(event).map(Some),
            Err(adapter::Error::Random(_)) => Err(Error::Random),
            Err(_) => Err(Error::Medium),
        }
    }

    fn on_link_event(&mut self, event: hybrid_kem::Event) -> Incoming<'static> {
        self.upkeep.on_link_event(event);
        if matches!(event, hybrid_kem::Event::HandshakeFailed(_)) {
            dial_next(self.channel.link_mut(), self.addresses, self.upkeep.turn());
        }
        Incoming::Link(event)
    }

    fn on_message_event(&mut self, event: messages::Event) -> Result<Incoming<'static>, Error> {
        let (link, messages) = self.channel.parts_mut();
        self.upkeep
            .on_message_event(link.endpoint_mut(), messages, event)?;
        Ok(match event {
            messages::Event::Outcome {
                ticket, outcome, ..
            } if ticket.channel == ChannelId::APPLICATION => Incoming::Outcome(outcome),
            messages::Event::Readable(ChannelId::ENTROPY) => Incoming::Entropy,
            _ => Incoming::Busy,
        })
    }

    /// As [`Device::send`](crate::Device::send).
    ///
    /// # Errors
    /// As there.
    pub fn send(&mut self, data: &[u8]) -> Result<(), Error> {
        if data.len() > self.longest_message {
            return Err(messages::Error::TooLong.into());
        }
        let (link, messages) = self.channel.parts_mut();
        self.upkeep.send(link.endpoint_mut(), messages, data)
    }

    /// Whether this image is new, and has yet to bring the link up. Most bootloaders roll it back if the
    /// device resets or sleeps deeply before that.
    pub fn is_on_trial(&self) -> bool {
        self.upkeep.is_on_trial()
    }

    /// The link, for its session and its counters.
    pub fn link(&self) -> &Link<'static, P, R, MAX_ISSUERS> {
        self.channel.link()
    }

    /// The messages, for the entropy channel. The other three are the device's.
    pub fn messages_mut(&mut self) -> &mut messages::Messages<messages::Lent<'static, 4>> {
        self.channel.layer_mut()
    }
}

/// An [`adapter::Incoming`] that borrows nothing, so that the channel can be used to act on it.
enum Detached {
    Data(usize),
    Link(hybrid_kem::Event),
    Layer(messages::Event),
    Idle,
}

fn detach(incoming: adapter::Incoming<'_, messages::Event>) -> Detached {
    match incoming {
        adapter::Incoming::Data(data) => Detached::Data(data.len()),
        adapter::Incoming::Event(event) => Detached::Link(event),
        adapter::Incoming::Layer(event) => Detached::Layer(event),
        _ => Detached::Idle,
    }
}

impl<T, C, P: Provider, F, B, R> fmt::Debug for Online<'_, T, C, P, F, B, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Online").finish_non_exhaustive()
    }
}

impl fmt::Debug for Incoming<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message(data) => write!(f, "Message({} bytes)", data.len()),
            Self::Data(data) => write!(f, "Data({} bytes)", data.len()),
            Self::Outcome(outcome) => outcome.fmt(f),
            Self::Upkeep(event) => event.fmt(f),
            Self::Link(event) => event.fmt(f),
            Self::UpdateReady => f.write_str("UpdateReady"),
            Self::Entropy => f.write_str("Entropy"),
            Self::Busy => f.write_str("Busy"),
        }
    }
}

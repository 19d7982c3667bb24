//! The message layer as the link's own functions see it.
//!
//! They reach it only through this trait's table, which `pqlink_messages_init` alone names. So a
//! program that sends plain records links none of the layer.

use core::time::Duration;

use hybrid_kem::messages::{AtMost, ChannelId, Messages, Resumed};
use hybrid_kem::{Address, DropReason, Instant, Layer, Retained, SendError, Transmit};

use crate::link::Inner;
use crate::messages::PQLINK_MAX_CHANNELS;
use crate::pool::Pool;
use crate::report::{Detail, Event};

/// cbindgen:ignore
pub(crate) type Channels = Messages<AtMost<'static, PQLINK_MAX_CHANNELS>>;

pub(crate) trait Above {
    fn messages(&mut self) -> &mut Channels;
    fn work(&mut self, link: &mut Inner, now: Instant, pool: &mut Pool) -> Result<(), Detail>;
    fn receive(
        &mut self,
        link: &mut Inner,
        now: Instant,
        from: Address,
        datagram: &mut [u8],
    ) -> Result<Option<usize>, DropReason>;
    fn transmit(
        &mut self,
        link: &mut Inner,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError>;
    fn on_link_event(&mut self, _: hybrid_kem::Event) {}
    fn event(&mut self, link: &mut Inner) -> Option<(Event, Detail)>;
    /// Succeeds if the application may take the channel's next message.
    fn admit(&mut self, _: &mut Inner, _: ChannelId) -> Result<(), Detail> {
        Ok(())
    }
    /// For `pqlink_device_send`.
    #[cfg(feature = "device")]
    fn send(&mut self, _: &mut Inner, _: &[u8]) -> Result<(), Detail> {
        Err(crate::status::PQLINK_ERR_ARGUMENT.into())
    }
    fn deadline(&self, link: &Inner) -> Option<Instant>;
    fn is_idle(&self) -> bool;
    fn unsettled(&self) -> u32;
    fn suspend(
        &mut self,
        link: &mut Inner,
        now: Instant,
        retained: &mut Retained<'_>,
    ) -> Result<bool, Detail>;
    fn resume(
        &mut self,
        link: &mut Inner,
        now: Instant,
        retained: &mut Retained<'_>,
        slept: Option<Duration>,
    ) -> Result<(), Detail>;
}

pub(crate) struct MessageLayer {
    messages: Channels,
    /// Retained RAM for more messages than the link's own has room for.
    retained: &'static mut [u8],
    /// The application may have given the layer something to send since the last transmit.
    touched: bool,
}

impl MessageLayer {
    pub(crate) fn new(messages: Channels, retained: &'static mut [u8]) -> Self {
        Self {
            messages,
            retained,
            touched: false,
        }
    }

    pub(crate) fn resume_from(
        &mut self,
        link: &mut Inner,
        now: Instant,
        retained: &mut Retained<'_>,
        slept: Option<Duration>,
    ) -> Result<Resumed, Detail> {
        Ok((self.messages).resume_from(link, now, retained, self.retained, slept)?)
    }
}

#[cfg(feature = "device")]
impl MessageLayer {
    /// Has the loop go round again at once.
    pub(crate) fn touch(&mut self) {
        self.touched = true;
    }

    pub(crate) fn is_touched(&self) -> bool {
        self.touched
    }

    /// As [`Above::messages`], for a call that leaves nothing to send.
    pub(crate) fn channels_mut(&mut self) -> &mut Channels {
        &mut self.messages
    }
}

impl Above for MessageLayer {
    fn messages(&mut self) -> &mut Channels {
        self.touched = true;
        &mut self.messages
    }

    fn work(&mut self, link: &mut Inner, now: Instant, pool: &mut Pool) -> Result<(), Detail> {
        self.messages.handle_timeout(link.endpoint_mut(), now);
        Ok(self.messages.work(&mut pool.0)?)
    }

    fn receive(
        &mut self,
        link: &mut Inner,
        now: Instant,
        from: Address,
        datagram: &mut [u8],
    ) -> Result<Option<usize>, DropReason> {
        let plain = self
            .messages
            .handle_datagram(link.endpoint_mut(), now, from, datagram)?;
        Ok(plain.map(|record| record.data.len()))
    }

    fn transmit(
        &mut self,
        link: &mut Inner,
        now: Instant,
        out: &mut [u8],
    ) -> Result<Option<Transmit>, SendError> {
        self.touched = false;
        self.messages.poll_transmit(link.endpoint_mut(), now, out)
    }

    fn event(&mut self, _: &mut Inner) -> Option<(Event, Detail)> {
        self.messages
            .poll_event()
            .map(|(_, event)| Event::of_messages(event))
    }

    fn deadline(&self, link: &Inner) -> Option<Instant> {
        match self.touched {
            true => Some(Instant::ZERO),
            false => self.messages.next_deadline(link.endpoint()),
        }
    }

    fn is_idle(&self) -> bool {
        self.messages.is_idle()
    }

    fn unsettled(&self) -> u32 {
        self.messages.status().unsettled
    }

    fn suspend(
        &mut self,
        link: &mut Inner,
        now: Instant,
        retained: &mut Retained<'_>,
    ) -> Result<bool, Detail> {
        Ok(self
            .messages
            .suspend_into(link, now, retained, self.retained)?)
    }

    fn resume(
        &mut self,
        link: &mut Inner,
        now: Instant,
        retained: &mut Retained<'_>,
        slept: Option<Duration>,
    ) -> Result<(), Detail> {
        Ok(self.resume_from(link, now, retained, slept)?.session?)
    }
}

//! What the store does for the application's own messages: it remembers which have been taken, and can
//! keep those that have not been sent.

use hybrid_kem::messages::{ChannelId, Event, Mark, Memory, Messages, Options, Piece};
use hybrid_kem::provider::Provider;
use hybrid_kem::storage::Storage;
use hybrid_kem::{Endpoint, RekeyPolicy};

use super::Upkeep;
use super::progress::Wear;
use crate::{Bootloader, Error, Flash};

const CHANNEL: ChannelId = ChannelId::APPLICATION;

impl<'k, F: Flash, B: Bootloader, P: Provider> Upkeep<'k, F, B, P> {
    pub(super) fn wake_application<M: Memory>(
        &mut self,
        messages: &mut Messages<M>,
        has_messages: bool,
    ) -> Result<(), Error> {
        self.progress.is_sending &= has_messages;
        if let Some(mark) = self.store.mark().filter(|_| !has_messages) {
            messages.restore_mark(CHANNEL, mark)?;
        }
        if self.has_outbox {
            messages.hold_numbers(CHANNEL)?;
        }
        Ok(())
    }

    /// Queues a message for the gateway.
    ///
    /// # Errors
    /// As for [`Messages::send`], or if the flash fails.
    pub fn send<S: Storage, R: RekeyPolicy, M: Memory>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        messages: &mut Messages<M>,
        data: &[u8],
    ) -> Result<(), Error> {
        if !self.has_outbox {
            return Ok(messages.send(data).map(drop)?);
        }
        let pushed = self.store.push(data);
        self.relink(endpoint).and(pushed)
    }

    /// The layer has one of the flash's messages at a time, so only one has a name to store.
    pub(super) fn feed_outbox<M: Memory>(&mut self, messages: &mut Messages<M>) {
        if self.has_outbox
            && !self.progress.is_sending
            && let Some((data, name)) = self.store.front()
        {
            let options = name.map_or(Options::on(CHANNEL), Options::named);
            self.progress.is_sending = messages.send_with(options, data).is_ok();
        }
    }

    /// Takes note of an event of the messages, and returns whether it concerns the application.
    ///
    /// # Errors
    /// If the flash fails. The message stays there, and is sent after the next reset.
    pub fn on_message_event<S: Storage, R: RekeyPolicy, M: Memory>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        messages: &mut Messages<M>,
        event: Event,
    ) -> Result<bool, Error> {
        let channel = match event {
            Event::Outcome { ticket, .. } | Event::Numbered { ticket, .. } => ticket.channel,
            Event::Readable(channel)
            | Event::PeerLostPlace(channel)
            | Event::PeerIsAhead(channel)
            | Event::Writable { channel, .. }
            | Event::Gap { channel, .. }
            | Event::NewFlow { channel, .. } => channel,
            _ => CHANNEL,
        };
        let stored = match event {
            _ if channel != CHANNEL || !self.progress.is_sending => Ok(()),
            Event::Numbered { name, .. } => {
                (self.store.name_front(name)).and_then(|()| Ok(messages.release(name)?))
            }
            Event::Outcome { .. } => self.store.pop().map(|()| self.progress.is_sending = false),
            _ => Ok(()),
        };
        self.relink(endpoint).and(stored)?;
        Ok(![ChannelId::MANAGEMENT, ChannelId::UPDATES].contains(&channel))
    }

    /// Whether the application may [take](Messages::take) a message, which is then already remembered
    /// as taken. So a command that resets the device runs once, and one that a power cut interrupts
    /// does not run again. A message waits while it would wear the flash too fast.
    ///
    /// # Errors
    /// If the flash fails. The message is then declined.
    pub fn admit<S: Storage, R: RekeyPolicy, M: Memory>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        messages: &mut Messages<M>,
    ) -> Result<bool, Error> {
        let piece = messages.peek(CHANNEL).filter(Piece::is_whole);
        let Some((name, mark)) = piece.map(|it| (it.name, it.mark())) else {
            return Ok(false);
        };
        if self.limits_wear && self.store.mark() != Some(mark) {
            if self.progress.wait_for(Wear::Mark) > 0 {
                return Ok(false);
            }
            self.progress.charge(Wear::Mark);
        }
        let remembered = self.remember(endpoint, mark);
        remembered
            .inspect_err(|_| _ = messages.refuse(name))
            .map(|()| true)
    }

    /// Stores a mark of the application's channel, for a program that acknowledges its messages itself.
    ///
    /// # Errors
    /// If the flash fails.
    pub fn remember<S: Storage, R: RekeyPolicy>(
        &mut self,
        endpoint: &mut Endpoint<'k, P, S, R>,
        mark: Mark,
    ) -> Result<(), Error> {
        if self.store.mark() == Some(mark) {
            return Ok(());
        }
        let stored = self.store.set_mark(mark);
        self.relink(endpoint).and(stored)
    }
}

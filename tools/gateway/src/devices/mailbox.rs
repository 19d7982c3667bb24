//! The part of a device's mail that is in memory, on its way from the store to the link.

use std::collections::VecDeque;

use hybrid_kem::messages::{self, Error, Heap, Messages, Name, Options, Ticket};
use hybrid_kem::{Instant, SendError};

use super::CHANNEL;
use crate::host::Driver;
use crate::store::{Claim, Mail, Outcome, PAGE_LEN, Page, Request, Store};

#[derive(Default)]
pub(super) struct Mailbox {
    loaded: VecDeque<Mail>,
    /// What the message layer has, in the order of the outcomes to come. One with no number in the store
    /// only holds the place of a name.
    queued: VecDeque<(Ticket, Option<i64>)>,
    /// The last downlink that was loaded.
    after: i64,
    has_more: bool,
    is_paging: bool,
    /// A plain record has gone, and a crash would repeat it until its outcome is committed.
    is_committing: bool,
}

impl Mailbox {
    pub(super) fn is_empty(&self) -> bool {
        !self.has_queued() && !self.has_unqueued() && !self.is_committing
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    pub(super) fn has_unqueued(&self) -> bool {
        !self.loaded.is_empty() || self.has_more || self.is_paging
    }

    pub(super) fn on_new_mail(&mut self) {
        self.has_more = true;
    }

    pub(super) fn on_page(&mut self, page: Page) {
        self.after = page.mail.last().map_or(self.after, |mail| mail.seq);
        self.loaded.extend(page.mail);
        (self.has_more, self.is_paging) = (self.has_more || page.has_more, false);
    }

    pub(super) fn ask_for_more(&mut self, store: &Store, claim: Claim) {
        if self.has_more && !self.is_paging && self.loaded.is_empty() {
            (self.has_more, self.is_paging) = (false, true);
            store.ask(Request::Page(claim, self.after));
        }
    }

    /// Gives the layer the mail that an earlier session has named, and that may therefore have arrived.
    /// It takes `last` if there is any.
    pub(super) fn queue_named(
        &mut self,
        messages: &mut Messages<Heap>,
        now: Instant,
        last: &mut Option<Name>,
    ) {
        let first = self.loaded.iter().find_map(|mail| mail.name);
        let Some((first, last)) = first.zip(last.take_if(|_| first.is_some())) else {
            return;
        };
        for number in (first.number..=last.number).take(PAGE_LEN) {
            let name = Name { number, ..first };
            let place = self.loaded.iter().position(|mail| mail.name == Some(name));
            let mail = place.and_then(|place| self.loaded.remove(place));
            // The names must follow one another, so one that has expired or been purged goes in empty.
            let (expiry, data) = mail
                .as_ref()
                .map_or((now, &[][..]), |it| (expiry(it, now), &it.data));
            if let Ok(ticket) = messages.send_with(Options::named(name).with_expiry(expiry), data) {
                self.queued.push_back((ticket, mail.map(|it| it.seq)));
            }
        }
    }

    /// Gives the layer as much as it has room for.
    pub(super) fn queue(
        &mut self,
        store: &Store,
        claim: Claim,
        driver: &mut Driver,
        last: &mut Option<Name>,
    ) {
        let now = driver.now();
        let Some(messages) = driver.layer_mut().peer(claim.peer) else {
            return;
        };
        while self.queued.len() < PAGE_LEN
            && let Some(mail) = self.loaded.front()
        {
            if let Some(last) = last.take() {
                // This shows whether the store has been rolled back. Nothing is queued yet.
                _ = messages.restore_flow(last);
            }
            match messages.send_with(
                Options::on(CHANNEL).with_expiry(expiry(mail, now)),
                &mail.data,
            ) {
                Ok(ticket) => self.queued.push_back((ticket, Some(mail.seq))),
                Err(Error::Full) => break,
                Err(error) => store.ask(Request::End(
                    claim,
                    mail.seq,
                    Outcome::Refused(error.name()),
                )),
            }
            self.loaded.pop_front();
        }
    }

    pub(super) fn on_numbered(&self, store: &Store, claim: Claim, ticket: Ticket, name: Name) {
        if let Some(&(_, Some(seq))) = self.queued.iter().find(|it| it.0 == ticket) {
            store.ask(Request::Name(claim, seq, name));
        }
    }

    pub(super) fn on_outcome(&mut self, store: &Store, claim: Claim, outcome: messages::Outcome) {
        let outcome = match outcome {
            messages::Outcome::Delivered => Outcome::Delivered,
            messages::Outcome::Refused(reason) => Outcome::Refused(reason.name()),
            _ => Outcome::Expired {
                reason: "timeout",
                may_have_arrived: outcome
                    != messages::Outcome::Expired {
                        may_have_arrived: false,
                    },
            },
        };
        if let Some((_, Some(seq))) = self.queued.pop_front() {
            store.ask(Request::End(claim, seq, outcome));
        }
    }

    /// Sends one downlink if the device `is_awake`, and asks for a sign of life if there is another.
    ///
    /// It goes before its outcome is committed, because a sleeper is gone again within a round trip.
    pub(super) fn send_plain(
        &mut self,
        store: &Store,
        claim: Claim,
        driver: &mut Driver,
        is_awake: bool,
    ) {
        // The store ends what has expired.
        self.loaded
            .retain(|mail| mail.expires_at > std::time::Instant::now());
        while is_awake
            && !self.is_committing
            && let Some(mail) = self.loaded.front()
        {
            let outcome = match driver.queue(claim.peer, &mail.data) {
                Ok(()) => Outcome::Sent,
                Err(error @ SendError::TooLong) => Outcome::Refused(error.name()),
                Err(_) => break,
            };
            self.is_committing = outcome == Outcome::Sent;
            store.ask(Request::End(claim, mail.seq, outcome));
            self.loaded.pop_front();
        }
        if !self.loaded.is_empty() && !self.is_committing {
            driver.probe(claim.peer);
        }
    }

    pub(super) fn on_sent_committed(&mut self) {
        self.is_committing = false;
    }
}

/// When the mail expires, on the link's clock.
fn expiry(mail: &Mail, now: Instant) -> Instant {
    now + mail
        .expires_at
        .saturating_duration_since(std::time::Instant::now())
}

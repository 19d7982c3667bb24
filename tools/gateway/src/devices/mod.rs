//! Each device that has a session here: this gateway's claim on it, and its messages both ways.
//!
//! The store knows better than memory, since another gateway may have served the device meanwhile. So
//! each session begins with a claim, and no message moves until the store has answered that.

mod mailbox;

use std::collections::{HashMap, HashSet, VecDeque};

use hybrid_kem::NodeId;
use hybrid_kem::messages::{ChannelId, Event, Heap, Messages, Name};

use self::mailbox::Mailbox;
use crate::host::Driver;
use crate::store::{Cause, Claim, Loaded, News, Outgoing, Request, Store, Topic};

/// The [weight](Outgoing::weight) of the uplinks that may be on their way to the store. Others stay in
/// their inboxes, which slows their devices down.
const MAX_UNSTORED: usize = 8 << 20;
const CHANNEL: ChannelId = ChannelId::APPLICATION;

pub(crate) struct Devices {
    store: Store,
    has_mailbox: bool,
    devices: HashMap<NodeId, Device>,
    /// Counts up from a random draw, so that no two gateways or runs share a number.
    next_claim: i64,
    unstored: usize,
    /// The devices whose uplinks wait for room, in turn.
    stalled: VecDeque<NodeId>,
    /// Their uplinks stay in their inboxes too. A new session does not end that.
    over_quota: HashSet<NodeId>,
}

struct Device {
    port: usize,
    claim: i64,
    /// Where its messages go.
    topic: Topic,
    is_loaded: bool,
    is_stalled: bool,
    /// The store has been told that the device is ahead of it.
    was_ahead: bool,
    /// The last name that the store knows of, until the message layer has been given it.
    last_name: Option<Name>,
    /// Only while it has mail.
    mailbox: Option<Box<Mailbox>>,
}

impl Devices {
    pub(crate) fn new(store: Store, has_mailbox: bool) -> anyhow::Result<Self> {
        Ok(Self {
            store,
            has_mailbox,
            devices: HashMap::new(),
            next_claim: (getrandom::u64()? >> 2).cast_signed() + 1,
            unstored: 0,
            stalled: VecDeque::new(),
            over_quota: HashSet::new(),
        })
    }

    /// The port of the device's session.
    pub(crate) fn port(&self, peer: NodeId) -> Option<usize> {
        self.devices.get(&peer).map(|device| device.port)
    }

    pub(crate) fn is_over_quota(&self, peer: NodeId) -> bool {
        self.over_quota.contains(&peer)
    }

    /// The device's messages, once the store has answered its claim, unless it takes only plain records.
    pub(crate) fn messages<'a>(
        &self,
        ports: &'a mut [Driver],
        peer: NodeId,
    ) -> Option<&'a mut Messages<Heap>> {
        let hub = ports[self.devices.get(&peer).filter(|it| it.is_loaded)?.port].layer_mut();
        // To make the layer's state again, for a device of plain records, would end its session.
        hub.get(peer)?;
        hub.peer(peer)
    }

    pub(crate) fn on_up(&mut self, ports: &mut [Driver], port: usize, peer: NodeId, topic: Topic) {
        if let Some(earlier) = self.port(peer).filter(|&earlier| earlier != port) {
            ports[earlier].endpoint_mut().close(peer);
            ports[earlier].layer_mut().remove(peer);
        }
        let session = ports[port].endpoint().session(peer);
        // A sleeper that takes only plain records must get its mail the moment that it wakes, which
        // leaves no time to ask what it takes.
        if self.has_mailbox && session.is_some_and(|it| it.takes_messages.is_none()) {
            ports[port].probe(peer);
        }
        let serial = session.and_then(|it| Some(it.credential?.serial()));
        self.claim(ports, port, peer, topic, Cause::Session(serial));
    }

    fn claim(
        &mut self,
        ports: &mut [Driver],
        port: usize,
        peer: NodeId,
        topic: Topic,
        cause: Cause,
    ) {
        if let Some(messages) = ports[port].layer_mut().peer(peer) {
            messages.reload();
        }
        let number = self.next_claim;
        self.next_claim += 1;
        self.store
            .ask(Request::Claim(Claim { peer, number }, cause));
        let device = Device {
            port,
            claim: number,
            topic,
            is_loaded: false,
            is_stalled: self.devices.get(&peer).is_some_and(|it| it.is_stalled),
            was_ahead: matches!(cause, Cause::Ahead(_)),
            last_name: None,
            mailbox: None,
        };
        self.devices.insert(peer, device);
    }

    fn claim_again(&mut self, ports: &mut [Driver], peer: NodeId, cause: fn(i64) -> Cause) {
        // A claim that is still under way will find the store as it is now.
        if let Some(device) = self.devices.get(&peer).filter(|it| it.is_loaded) {
            self.claim(ports, device.port, peer, device.topic, cause(device.claim));
        }
    }

    /// Returns false if the device has a session on another port.
    pub(crate) fn on_down(&mut self, ports: &mut [Driver], port: usize, peer: NodeId) -> bool {
        ports[port].layer_mut().remove(peer);
        if self.port(peer).is_some_and(|current| current != port) {
            return false;
        } else if let Some(Device { claim: number, .. }) = self.devices.remove(&peer) {
            self.store.ask(Request::Release(Claim { peer, number }));
        }
        true
    }

    /// A valid record has come from a device that was probed.
    pub(crate) fn on_heard(&mut self, ports: &mut [Driver], peer: NodeId) {
        self.advance_mail(ports, peer, true);
    }

    pub(crate) fn on_message_event(&mut self, ports: &mut [Driver], peer: NodeId, event: Event) {
        let Some(device) = self.devices.get_mut(&peer) else {
            return;
        };
        let (claim, mailbox) = (device.claim_on(peer), device.mailbox.as_mut());
        match (event, mailbox) {
            (Event::Readable(CHANNEL), _) => self.read_uplinks(ports, peer),
            (Event::PeerIsAhead(CHANNEL), _) if !device.was_ahead => {
                self.claim_again(ports, peer, Cause::Ahead);
            }
            (Event::Numbered { ticket, name }, Some(mailbox)) => {
                mailbox.on_numbered(&self.store, claim, ticket, name);
            }
            (
                Event::Outcome {
                    ticket, outcome, ..
                },
                Some(mailbox),
            ) if ticket.channel == CHANNEL => {
                mailbox.on_outcome(&self.store, claim, outcome);
                self.advance_mail(ports, peer, false);
            }
            _ => {}
        }
    }

    fn read_uplinks(&mut self, ports: &mut [Driver], peer: NodeId) {
        if self.is_over_quota(peer) {
            return;
        }
        let Some((messages, device)) = self.messages(ports, peer).zip(self.devices.get_mut(&peer))
        else {
            return;
        };
        while self.unstored < MAX_UNSTORED {
            let Some(message) = messages.read(CHANNEL) else {
                return;
            };
            let item = Outgoing {
                name: message.name.to_string(),
                ..Outgoing::new(peer, device.topic, message.data.into())
            };
            self.unstored += item.weight();
            (self.store).ask(Request::Uplink(device.claim_on(peer), message.mark, item));
        }
        if !std::mem::replace(&mut device.is_stalled, true) {
            self.stalled.push_back(peer);
        }
    }

    /// Returns the device whose messages have been loaded, if that is the news.
    pub(crate) fn on_news(&mut self, ports: &mut [Driver], news: News) -> Option<NodeId> {
        match news {
            News::Loaded(claim, loaded) => return self.on_loaded(ports, claim, loaded),
            News::Page(claim, page) => {
                self.claimed(claim)?.mailbox.as_mut()?.on_page(page);
                self.advance_mail(ports, claim.peer, false);
            }
            // These two fail only if the device has since left the flow, and no longer waits.
            News::Stored(claim, name) => {
                _ = ports[self.claimed(claim)?.port]
                    .layer_mut()
                    .peer(claim.peer)?
                    .acknowledge(name);
            }
            News::Named(claim, name) => {
                _ = ports[self.claimed(claim)?.port]
                    .layer_mut()
                    .peer(claim.peer)?
                    .release(name);
            }
            News::Room(weight) => {
                self.unstored -= weight;
                while self.unstored < MAX_UNSTORED {
                    let peer = self.stalled.pop_front()?;
                    (self.devices.entry(peer)).and_modify(|it| it.is_stalled = false);
                    self.read_uplinks(ports, peer);
                }
            }
            News::OverQuota(peer) => _ = self.over_quota.insert(peer),
            News::UnderQuota(peer) => {
                self.over_quota.remove(&peer);
                self.read_uplinks(ports, peer);
            }
            News::Sent(claim) => {
                self.claimed(claim)?.mailbox.as_mut()?.on_sent_committed();
                self.advance_mail(ports, claim.peer, false);
            }
            News::Mail(peer) if self.has_mailbox => {
                let device = self.devices.get_mut(&peer).filter(|it| it.is_loaded)?;
                device.mailbox.get_or_insert_default().on_new_mail();
                self.advance_mail(ports, peer, false);
            }
            News::Stale(peer) => self.claim_again(ports, peer, Cause::Stale),
            // If the device is in fact still here, it dials again and so is claimed again.
            News::Superseded(claim) => ports[self.claimed(claim)?.port]
                .endpoint_mut()
                .close(claim.peer),
            News::RolledBack => {
                for (&peer, device) in &self.devices {
                    ports[device.port].endpoint_mut().close(peer);
                }
            }
            News::Mail(_) | News::List(_) | News::Replaced => {}
        }
        None
    }

    /// The device, unless the claim has been replaced.
    fn claimed(&mut self, claim: Claim) -> Option<&mut Device> {
        (self.devices.get_mut(&claim.peer)).filter(|it| it.claim == claim.number)
    }

    fn on_loaded(&mut self, ports: &mut [Driver], claim: Claim, loaded: Loaded) -> Option<NodeId> {
        let has_mail = self.has_mailbox && !loaded.page.mail.is_empty();
        let device = self.claimed(claim)?;
        let driver = &mut ports[device.port];
        let now = driver.now();
        let messages = driver.layer_mut().peer(claim.peer)?;
        // The channel is one of the hub's, which is all that these need.
        messages.hold_numbers(CHANNEL).ok()?;
        if let Some(mark) = loaded.mark {
            messages.restore_mark(CHANNEL, mark).ok()?;
        }
        (device.is_loaded, device.last_name) = (true, loaded.last_name);
        if has_mail {
            let mailbox = device.mailbox.get_or_insert_default();
            mailbox.on_page(loaded.page);
            mailbox.queue_named(messages, now, &mut device.last_name);
        }
        messages.reloaded();
        self.advance_mail(ports, claim.peer, false);
        Some(claim.peer)
    }

    fn advance_mail(&mut self, ports: &mut [Driver], peer: NodeId, is_awake: bool) -> Option<()> {
        let device = self.devices.get_mut(&peer).filter(|it| it.is_loaded)?;
        let (claim, driver) = (device.claim_on(peer), &mut ports[device.port]);
        let takes_messages = driver.endpoint().session(peer)?.takes_messages;
        if let Some(mailbox) = &mut device.mailbox {
            match takes_messages {
                Some(true) => mailbox.queue(&self.store, claim, driver, &mut device.last_name),
                Some(false) => mailbox.send_plain(&self.store, claim, driver, is_awake),
                None => driver.probe(peer),
            }
            mailbox.ask_for_more(&self.store, claim);
        }
        device.mailbox.take_if(|mailbox| mailbox.is_empty());
        let is_queued = device.mailbox.as_ref().is_some_and(|it| it.has_queued());
        match takes_messages {
            Some(false) if !is_queued => driver.layer_mut().remove(peer),
            // This keeps a device awake for the mail that the layer has yet to be given.
            _ => (driver.layer_mut().peer(peer)?)
                .set_more_waiting(device.mailbox.as_ref().is_some_and(|it| it.has_unqueued())),
        }
        Some(())
    }

    /// Tells the store which devices have been heard within `span`.
    pub(crate) fn note_seen(&self, ports: &[Driver], span: std::time::Duration) {
        let seen = self.devices.iter().filter(|(peer, device)| {
            let session = ports[device.port].endpoint().session(**peer);
            session.is_some_and(|it| it.silence <= span)
        });
        (self.store).ask(Request::Seen(seen.map(|it| *it.0).collect()));
    }
}

impl Device {
    fn claim_on(&self, peer: NodeId) -> Claim {
        let number = self.claim;
        Claim { peer, number }
    }
}

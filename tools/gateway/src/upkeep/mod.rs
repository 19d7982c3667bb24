//! Hands devices the revocation lists, renewed credentials and updates that they lack.
//!
//! A device reports what it has at the start of each session, and when it is asked. So nothing is
//! stored here, and any gateway can go on where another stopped.

mod audience;
mod catalogue;

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use hybrid_kem::NodeId;
use hybrid_kem::fleet::{IssuerId, RevocationList};
use hybrid_kem::messages::{ChannelId, Event, Heap, Limits, Messages, Options};
use hybrid_kem_device::Error;
use hybrid_kem_device::wire::{
    Document, Downlink, Fetch, Holdings, Refused, Stage, Status, Uplink,
};
use serde_json::{Value, json};
use tracing::{info, warn};

pub(crate) use self::catalogue::Catalogue;

const CHANNELS: [ChannelId; 2] = [ChannelId::MANAGEMENT, ChannelId::UPDATES];

/// Adds the two channels. Their outboxes take memory only while something is on its way.
pub(crate) const fn with_channels(limits: Limits) -> Limits {
    const INBOX_LEN: usize = 512;
    limits
        .with_channel(ChannelId::MANAGEMENT, 40 << 20, INBOX_LEN)
        .with_channel(ChannelId::UPDATES, 64 << 10, INBOX_LEN)
}

pub(crate) struct Upkeep {
    catalogue: Arc<Catalogue>,
    /// The lists in force.
    lists: BTreeMap<IssuerId, (u64, Arc<[u8]>)>,
    /// Those with a session in which they have reported.
    devices: HashMap<NodeId, Device>,
}

#[derive(Default)]
struct Device {
    /// For each channel, the messages that have no outcome. No report is answered until there are none,
    /// which bounds what a device can make the gateway hold.
    unsettled: [u8; 2],
    /// A hash of all that there was for it when it was last asked, or first reported.
    offer: u64,
    /// Its product and the version to beat, while it may refuse an update.
    firmware: Option<Box<(String, u64)>>,
}

impl Upkeep {
    pub(crate) fn new(catalogue: Arc<Catalogue>) -> Self {
        catalogue.log();
        Self {
            catalogue,
            lists: BTreeMap::new(),
            devices: HashMap::new(),
        }
    }

    pub(crate) fn set_catalogue(&mut self, catalogue: Arc<Catalogue>) {
        catalogue.log();
        self.catalogue = catalogue;
    }

    /// Keeps a list that is in force, or has been.
    pub(crate) fn on_list(&mut self, bytes: &Arc<[u8]>) {
        if let Ok(list) = RevocationList::parse(bytes)
            && self
                .lists
                .get(&list.issuer())
                .is_none_or(|it| it.0 < list.version())
        {
            self.lists
                .insert(list.issuer(), (list.version(), bytes.clone()));
        }
    }

    fn offer_for(&self, peer: NodeId) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.lists
            .iter()
            .for_each(|(id, list)| (id.to_bytes(), list.0).hash(&mut hasher));
        self.catalogue.hash_for(peer, &mut hasher);
        hasher.finish()
    }

    /// The devices for which there is something new, and which should be [asked](Self::ask).
    pub(crate) fn outdated(&self) -> Vec<NodeId> {
        let outdated = self
            .devices
            .iter()
            .filter(|(peer, it)| it.offer != self.offer_for(**peer));
        outdated.map(|it| *it.0).collect()
    }

    pub(crate) fn ask(&mut self, peer: NodeId, messages: &mut Messages<Heap>) {
        let offer = self.offer_for(peer);
        if let Some(device) = self.devices.get_mut(&peer) {
            device.offer = offer;
            // A sleeper that has several questions waiting needs no more.
            if device.unsettled[0] < 8 {
                device.send(messages, Downlink::Ask);
            }
        }
    }

    /// The device's session has begun or ended.
    pub(crate) fn forget(&mut self, peer: NodeId) {
        self.devices.remove(&peer);
    }

    /// The device's messages have been loaded anew, which has dropped whatever was on its way.
    pub(crate) fn on_loaded(&mut self, peer: NodeId, messages: &mut Messages<Heap>) {
        self.devices
            .entry(peer)
            .and_modify(|it| it.unsettled = [0; 2]);
        self.ask(peer, messages);
    }

    /// Returns what the service is to be told about the device's updates.
    pub(crate) fn on_event(
        &mut self,
        peer: NodeId,
        messages: &mut Messages<Heap>,
        event: Event,
    ) -> Vec<Value> {
        let (channel, is_outcome) = match event {
            Event::Outcome { ticket, .. } => (ticket.channel, true),
            Event::Readable(channel) => (channel, false),
            _ => return Vec::new(),
        };
        let Some(lane) = CHANNELS.iter().position(|&it| it == channel) else {
            return Vec::new();
        };
        let mut device = self.devices.remove(&peer).unwrap_or_else(|| Device {
            offer: self.offer_for(peer),
            ..Device::default()
        });
        device.unsettled[lane] = device.unsettled[lane].saturating_sub(is_outcome.into());
        let mut reports = Vec::new();
        while device.unsettled[lane] == 0
            && let Some(bytes) = messages.take_from(channel).map(|it| it.data.to_vec())
        {
            let mut visit = Visit {
                upkeep: self,
                peer,
                device: &mut device,
                messages,
            };
            reports.extend(
                match Uplink::parse(&bytes)
                    .ok()
                    .filter(|it| it.channel() == channel)
                {
                    Some(Uplink::Holdings(holdings)) => visit.on_holdings(holdings),
                    Some(Uplink::Status(status)) => visit.on_status(status),
                    Some(Uplink::Fetch(fetch)) => visit.on_fetch(fetch),
                    Some(Uplink::Refused(refused)) => visit.on_refused(refused),
                    _ => None,
                },
            );
        }
        self.devices.insert(peer, device);
        reports
    }
}

impl Device {
    fn send(&mut self, messages: &mut Messages<Heap>, downlink: Downlink<'_>) {
        let channel = downlink.channel();
        let is_queued = messages
            .send_with(Options::on(channel), &downlink.to_vec())
            .is_ok();
        self.unsettled[usize::from(channel == ChannelId::UPDATES)] += u8::from(is_queued);
    }
}

/// The answering of one report.
struct Visit<'a> {
    upkeep: &'a Upkeep,
    peer: NodeId,
    device: &'a mut Device,
    messages: &'a mut Messages<Heap>,
}

impl Visit<'_> {
    /// The lists go first, so that the device checks its new credential against them.
    fn on_holdings(&mut self, holdings: Holdings) -> Option<Value> {
        for (&issuer, (version, list)) in &self.upkeep.lists {
            if holdings.wants_list(issuer, *version) {
                self.device.send(self.messages, Downlink::List(list));
            }
        }
        let credential = self.upkeep.catalogue.credential_for(self.peer, holdings)?;
        self.device
            .send(self.messages, Downlink::Credential(&credential));
        None
    }

    fn on_status(&mut self, status: Status<'_>) -> Option<Value> {
        let floor = status.running.max(status.rolled_back);
        let mut updates = self.upkeep.catalogue.updates_for(self.peer);
        let best = updates.find(|(it, _)| it.product == status.product && it.version > floor);
        let offered = best.filter(|(summary, _)| status.wants(summary));
        self.device.firmware = offered.map(|_| (status.product.into(), floor).into());
        if let Some((_, update)) = offered {
            self.device
                .send(self.messages, Downlink::Manifest(update.manifest()));
        }
        let mut report = json!({ "state": status.stage.name(), "product": status.product, "running": status.running });
        if !matches!(status.stage, Stage::Idle | Stage::Disabled) {
            report["version"] = status.update.version.into();
            info!(peer = %self.peer, version = status.update.version, "update {}", status.stage.name());
        }
        Some(report)
    }

    fn on_fetch(
        &mut self,
        Fetch {
            update,
            offset,
            len,
        }: Fetch,
    ) -> Option<Value> {
        let image = self.upkeep.catalogue.image(self.peer, update)?;
        let bytes = image.get(offset as usize..)?.get(..len as usize)?;
        self.device.send(
            self.messages,
            Downlink::Image {
                update,
                offset,
                bytes,
            },
        );
        let state = Stage::Downloading.name();
        Some(
            json!({ "state": state, "version": update.version, "offset": offset, "size": image.len() }),
        )
    }

    fn on_refused(
        &mut self,
        Refused {
            document,
            number,
            error,
        }: Refused,
    ) -> Option<Value> {
        // Two reports that cross draw the same offer twice.
        if error == Error::NotNewer {
            return None;
        }
        warn!(peer = %self.peer, "the device refused {} {number}: {error}", document.name());
        if document != Document::Update {
            return None;
        }
        // An earlier update may be the one that brings the key of the later.
        if let Some((product, floor)) = self.device.firmware.as_deref()
            && !matches!(error, Error::Busy | Error::BadImage)
            && let Some((_, earlier)) = (self.upkeep.catalogue.updates_for(self.peer))
                .find(|(it, _)| it.product == product && *floor < it.version && it.version < number)
        {
            self.device
                .send(self.messages, Downlink::Manifest(earlier.manifest()));
        }
        Some(json!({ "state": "refused", "version": number, "reason": error.name() }))
    }
}

//! A gateway that offers what it is given, and sends whatever else a test tells it to.

use std::sync::Arc;

use hybrid_kem::fleet::{Credential, RevocationList};
use hybrid_kem::messages::{ChannelId, GrowingPeers, Hub, Limits, Name, Options};
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::storage::Growing;
use hybrid_kem::{Address, Config, Endpoint, Event, Instant, Kem, KeySet, Layer, Root, StaticKey};
use hybrid_kem_device::manifest::Manifest;
use hybrid_kem_device::wire::{Downlink, Stage, Uplink};
use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

use crate::fleet::{DEVICE, GATEWAY, GATEWAY_SERIAL, ROOT, credential, issuer};

pub(crate) struct Gateway {
    pub(crate) endpoint: Endpoint<'static, SoftwareFleet, Growing>,
    hub: Hub<GrowingPeers>,
    rng: ChaCha8Rng,
    pub(crate) list: Option<Vec<u8>>,
    pub(crate) credential: Option<Vec<u8>>,
    /// What follows its manifest is served as the image, whatever it is.
    pub(crate) update: Option<Vec<u8>>,
    pub(crate) stages: Vec<Stage>,
    pub(crate) fetched: Vec<u32>,
    pub(crate) readings: Vec<(Name, Vec<u8>)>,
}

impl Gateway {
    /// It has a credential from each of these issuers, and trusts them.
    pub(crate) fn new(issuers: &[u8], seed: u64) -> Self {
        let mut endpoint = Endpoint::default();
        endpoint.configure(Config::new(GATEWAY)).unwrap();
        let key = Arc::new(
            StaticKey::from_seed(endpoint.provider_mut(), Kem::MlKem512, &[7; 64]).unwrap(),
        );
        let (suite, root) = (
            "fleet-mlkem512-chacha".parse().unwrap(),
            Root::shared(&ROOT).unwrap(),
        );
        let keys = Vec::from_iter(issuers.iter().map(|&number| {
            let issuer = issuer(number);
            endpoint.trust_issuer(issuer.public_key().to_vec()).unwrap();
            let credential = credential(&issuer, GATEWAY, GATEWAY_SERIAL, key.public_key());
            KeySet::fleet(suite, &root, key.clone(), credential, None).unwrap()
        }));
        endpoint.accept_fleet(keys, ()).unwrap();
        let channels = [ChannelId::MANAGEMENT, ChannelId::UPDATES].into_iter();
        Self {
            endpoint,
            hub: Hub::growing(channels.fold(Limits::new(), |limits, it| {
                limits.with_channel(it, 1 << 20, 512)
            })),
            rng: ChaCha8Rng::seed_from_u64(!seed),
            list: None,
            credential: None,
            update: None,
            stages: Vec::new(),
            fetched: Vec::new(),
            readings: Vec::new(),
        }
    }

    pub(crate) fn serial(&self) -> Option<u32> {
        Some(self.endpoint.session(DEVICE)?.credential?.serial())
    }

    pub(crate) fn send_on(&mut self, channel: ChannelId, bytes: &[u8]) {
        (self
            .hub
            .peer(DEVICE)
            .unwrap()
            .send_with(Options::on(channel), bytes))
        .unwrap();
    }

    pub(crate) fn send(&mut self, downlink: Downlink<'_>) {
        self.send_on(downlink.channel(), &downlink.to_vec());
    }

    pub(crate) fn unsettled(&self) -> u32 {
        self.hub.get(DEVICE).map_or(0, |it| it.status().unsettled)
    }

    pub(crate) fn receive(&mut self, now: Instant, mut datagram: Vec<u8>) {
        _ = self
            .hub
            .handle_datagram(&mut self.endpoint, now, Address::Other(1), &mut datagram);
        self.handle_events();
    }

    pub(crate) fn transmit(&mut self, now: Instant) -> Option<Vec<u8>> {
        self.endpoint.handle_timeout(now);
        self.hub.handle_timeout(&mut self.endpoint, now);
        while self.endpoint.work(now, &mut self.rng).unwrap() {}
        self.hub.work(&mut self.rng).unwrap();
        self.handle_events();
        let mut out = [0; 1200];
        let own = self.endpoint.poll_transmit(now, &mut out).unwrap();
        let transmit = own.or_else(|| {
            self.hub
                .poll_transmit(&mut self.endpoint, now, &mut out)
                .unwrap()
        });
        transmit.map(|it| out[..it.len].into())
    }

    fn handle_events(&mut self) {
        while let Some((peer, event)) = self.endpoint.poll_event() {
            self.hub.on_link_event(peer, &event);
            if let (Event::Up(_), Some(messages)) = (event, self.hub.peer(peer)) {
                // As in `pqlink gateway`, what was on its way to an earlier session is dropped.
                for channel in [ChannelId::MANAGEMENT, ChannelId::UPDATES] {
                    messages.cancel(channel);
                }
            }
        }
        while self.hub.poll_event().is_some() {
            for channel in [
                ChannelId::APPLICATION,
                ChannelId::MANAGEMENT,
                ChannelId::UPDATES,
            ] {
                while self
                    .hub
                    .get(DEVICE)
                    .unwrap()
                    .peek(channel)
                    .is_some_and(|it| it.is_whole())
                {
                    let message = self.hub.peer(DEVICE).unwrap().take_from(channel).unwrap();
                    let (name, data) = (message.name, message.data.to_vec());
                    match channel {
                        ChannelId::APPLICATION => self.readings.push((name, data)),
                        _ => self.answer(Uplink::parse(&data).unwrap()),
                    }
                }
            }
        }
    }

    fn answer(&mut self, uplink: Uplink<'_>) {
        let (list, credential, file) = (
            self.list.clone(),
            self.credential.clone(),
            self.update.clone(),
        );
        let update = file.as_deref().map(|it| Manifest::split(it).unwrap());
        match (uplink, update) {
            (Uplink::Holdings(holdings), _) => {
                let is_wanted =
                    |it: RevocationList<'_>| holdings.wants_list(it.issuer(), it.version());
                if let Some(list) = list.filter(|it| is_wanted(RevocationList::parse(it).unwrap()))
                {
                    self.send(Downlink::List(&list));
                }
                let is_wanted = |it: &Vec<u8>| {
                    holdings.wants_credential((&Credential::parse(it).unwrap()).into())
                };
                if let Some(credential) = credential.filter(is_wanted) {
                    self.send(Downlink::Credential(&credential));
                }
            }
            (Uplink::Status(status), update) => {
                self.stages.push(status.stage);
                if let Some((manifest, _)) = update.filter(|it| status.wants(&it.0.summary())) {
                    self.send(Downlink::Manifest(manifest.as_bytes()));
                }
            }
            (Uplink::Fetch(it), Some((_, image))) => {
                self.fetched.push(it.offset);
                let bytes = &image[image.len().min(it.offset as usize)..];
                let (update, offset, bytes) = (
                    it.update,
                    it.offset,
                    &bytes[..bytes.len().min(it.len as usize)],
                );
                self.send(Downlink::Image {
                    update,
                    offset,
                    bytes,
                });
            }
            _ => {}
        }
    }
}

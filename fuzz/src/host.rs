//! A node, with the rules that it must keep whatever the network and its peer do.

use std::rc::Rc;

use hybrid_kem::sim::{Node, address};
use hybrid_kem::storage::Growing;
use hybrid_kem::{
    Address, Endpoint, Event, Instant, Link, NodeId, Pattern, Received, SendError, Transmit,
};
use rand_core::CryptoRng;

use crate::primitives::ISSUER;
use crate::setup::{HARD_KEY_AGE, Setup};
use crate::watch::{self, Provider, WATCH};

enum Kind {
    Device(Box<Link<'static, Provider>>),
    Gateway(Box<Endpoint<'static, Provider, Growing>>),
}

pub(crate) struct Host {
    kind: Kind,
    setup: Rc<Setup>,
    side: usize,
    peer: NodeId,
    peer_is_revoked: bool,
    /// The epoch of the last event that named one.
    epoch: Option<u16>,
    /// The clock at the last turn, and how many turns have run at that reading.
    turns: (Instant, u32),
}

/// The two kinds of endpoint have the same methods, but no trait in common for them.
macro_rules! with_endpoint {
    ($host:expr, $endpoint:ident => $body:expr) => {
        match &mut $host.kind {
            Kind::Device(link) => {
                let $endpoint = link.endpoint_mut();
                $body
            }
            Kind::Gateway(gateway) => {
                let $endpoint = &mut **gateway;
                $body
            }
        }
    };
}

impl Host {
    pub(crate) fn new(setup: &Rc<Setup>, side: usize) -> Self {
        let (config, peer, keys) = (setup.config(side), setup.peer(side), [setup.keys(side)]);
        let kind = if side == 1 && setup.gateway {
            let mut gateway = Box::new(Endpoint::new(watch::provider(side)));
            gateway.configure(config).unwrap();
            match setup.suite.pattern() {
                Pattern::Fleet if !setup.private => gateway.accept_fleet(keys, ()).unwrap(),
                _ => gateway.set_peer(peer, keys).unwrap(),
            }
            Kind::Gateway(gateway)
        } else {
            let mut link = Box::new(Link::new(watch::provider(side)));
            link.configure(config, peer, keys).unwrap();
            Kind::Device(link)
        };
        let mut host = Self {
            kind,
            setup: setup.clone(),
            side,
            peer: setup.id(1 - side),
            peer_is_revoked: false,
            epoch: None,
            turns: (Instant::ZERO, 0),
        };
        with_endpoint!(host, it => it.trust_issuer(&*ISSUER).unwrap());
        host
    }

    /// A gateway cannot sleep.
    pub(crate) fn device(&mut self) -> Option<&mut Link<'static, Provider>> {
        match &mut self.kind {
            Kind::Device(link) => Some(link),
            Kind::Gateway(_) => None,
        }
    }

    pub(crate) fn rekey(&mut self, now: Instant) {
        with_endpoint!(self, it => _ = it.rekey(now, self.peer));
    }

    pub(crate) fn close_and_redial(&mut self) {
        with_endpoint!(self, it => it.close(self.peer));
        if self.side == 0 || self.setup.both_dial {
            let at = address(1 - self.side as u32);
            with_endpoint!(self, it => it.dial(self.peer, at).unwrap());
        }
    }

    pub(crate) fn revoke_peer(&mut self) {
        let list = self.setup.revocation_of(1 - self.side);
        with_endpoint!(self, it => it.load_revocations(list).unwrap());
        self.peer_is_revoked = true;
    }

    fn node(&mut self) -> &mut dyn Node {
        with_endpoint!(self, it => it)
    }

    fn check_sent(&mut self, transmit: Transmit) -> Transmit {
        assert!(transmit.len > 0, "an empty datagram");
        let session = with_endpoint!(self, it => it.session(self.peer));
        let expired = session.is_some_and(|it| it.key_age >= HARD_KEY_AGE);
        assert!(!expired, "a key is used past its hard age");
        transmit
    }
}

impl Node for Host {
    fn advance(&mut self, now: Instant, rng: &mut dyn CryptoRng) {
        let earlier = if self.turns.0 == now { self.turns.1 } else { 0 };
        self.turns = (now, earlier + 1);
        assert!(earlier < 100_000, "the node spins without time passing");
        self.node().advance(now, rng);
        let handshakes = with_endpoint!(self, it => it.handshakes());
        assert!(!self.setup.private || handshakes <= 2, "slots pile up");
    }

    fn deadline(&mut self) -> Option<Instant> {
        self.node().deadline()
    }

    fn receive<'d>(
        &mut self,
        now: Instant,
        from: Address,
        datagram: &'d mut [u8],
    ) -> Option<Received<'d>> {
        WATCH.with_borrow_mut(|watch| watch.opened = None);
        let received = self.node().receive(now, from, datagram)?;
        assert!(!self.peer_is_revoked, "data from a revoked peer");
        assert_eq!(received.peer, self.peer);
        WATCH.with_borrow_mut(|watch| {
            let (key, nonce, data) = watch.opened.take().expect("a forged delivery");
            assert_eq!(received.data, data);
            assert!(watch.delivered.insert((key, nonce)), "a repeated delivery");
        });
        Some(received)
    }

    fn transmit(&mut self, now: Instant, out: &mut [u8]) -> Option<Transmit> {
        let transmit = self.node().transmit(now, out)?;
        Some(self.check_sent(transmit))
    }

    fn event(&mut self) -> Option<(NodeId, Event)> {
        let (peer, event) = self.node().event()?;
        match event {
            Event::Up(suite) => {
                assert_eq!((peer, suite), (self.peer, self.setup.suite));
                let session = with_endpoint!(self, it => it.session(peer));
                let claims = session.and_then(|session| session.credential);
                let issued = (peer, 1 - self.side as u32, 0, None);
                let shown =
                    claims.map(|it| (it.id(), it.serial(), it.generation(), it.not_after()));
                assert!(shown.is_none_or(|it| it == issued), "a forged credential");
                self.epoch = Some(0);
            }
            Event::Rekeyed { epoch, .. } => {
                assert!(self.epoch.replace(epoch) < Some(epoch), "an epoch returns");
            }
            _ => {}
        }
        Some((peer, event))
    }

    fn seal_for(
        &mut self,
        now: Instant,
        peer: NodeId,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<Transmit, SendError> {
        let transmit = self.node().seal_for(now, peer, data, out)?;
        assert!(!self.peer_is_revoked, "data to a revoked peer");
        Ok(self.check_sent(transmit))
    }
}

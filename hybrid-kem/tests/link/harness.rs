//! Keys, and a pair of links on the virtual network.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hybrid_kem::fleet::{Claims, IssuerKey, RevocationList, Role};
use hybrid_kem::provider::Software;
use hybrid_kem::sim::{Datagram, Network, address};
use hybrid_kem::{
    Config, Event, Kem, KeySet, Link, NodeId, Pattern, Peer, ResumeError, Retained, Root,
    StaticKey, Suite,
};
use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

use crate::spy::{self, Watched};

pub(crate) type Node = Box<Link<'static, Watched, (), 4>>;
pub(crate) type Keys = KeySet<'static, Watched>;

pub(crate) const PSK: &str = "psk-mlkem512-chacha";
pub(crate) const PINNED: &str = "pinned-mlkem512-aesgcm";
pub(crate) const FLEET: &str = "fleet-mlkem512-chacha";
pub(crate) const ROOT: [u8; 32] = [0x52; 32];
pub(crate) const PASS: Duration = Duration::ZERO;

pub(crate) static ISSUERS: LazyLock<[IssuerKey; 2]> =
    LazyLock::new(|| [0x49, 0x4a].map(|byte| IssuerKey::from_seed(&[byte; 32])));

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub(crate) fn suite(name: &str) -> Suite {
    name.parse().unwrap()
}

/// A node's static key comes from 64 copies of its id's last byte.
pub(crate) fn static_seed(id: NodeId) -> [u8; 64] {
    [id.to_bytes()[7]; 64]
}

pub(crate) fn static_key(kem: Kem, id: NodeId) -> Arc<StaticKey<Watched>> {
    Arc::new(StaticKey::from_seed(&mut Watched::default(), kem, &static_seed(id)).unwrap())
}

pub(crate) fn public_key(kem: Kem, id: NodeId) -> Vec<u8> {
    StaticKey::from_seed(&mut Software::default(), kem, &static_seed(id))
        .unwrap()
        .public_key()
        .to_vec()
}

/// Claims whose serial is the id.
pub(crate) fn claims(kem: Kem, id: NodeId) -> Claims {
    Claims::new(id, kem, Role::BOTH, u64::from(id) as u32)
}

pub(crate) fn issue(issuer: usize, claims: Claims, holder: NodeId) -> Vec<u8> {
    thread_local!(static SIGNED: RefCell<HashMap<String, Vec<u8>>> = RefCell::default());
    let sign = || {
        ISSUERS[issuer]
            .issue(&claims, &public_key(claims.kem(), holder), &mut rng(0))
            .unwrap()
            .to_vec()
    };
    SIGNED.with_borrow_mut(|signed| {
        signed
            .entry(format!("{issuer} {claims:?} {holder}"))
            .or_insert_with(sign)
            .clone()
    })
}

pub(crate) fn revocations(
    issuer: usize,
    version: u64,
    min_generation: u32,
    serials: &[u32],
    ids: &[NodeId],
) -> Vec<u8> {
    let mut list = vec![0; RevocationList::encoded_len(serials.len(), ids.len())];
    ISSUERS[issuer]
        .revoke(
            version,
            min_generation,
            serials,
            ids,
            &mut list,
            &mut rng(0),
        )
        .unwrap();
    list
}

pub(crate) fn key_set(suite: Suite, root: &Root, own: NodeId, peer: NodeId) -> Keys {
    let kem = suite.kem();
    match suite.pattern() {
        Pattern::Psk => KeySet::psk(suite, root),
        Pattern::Pinned => KeySet::pinned(suite, root, static_key(kem, own), public_key(kem, peer)),
        _ => KeySet::fleet(
            suite,
            root,
            static_key(kem, own),
            issue(0, claims(kem, own), own),
            None,
        ),
    }
    .unwrap()
}

/// Node 0 dials node 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) suite: Suite,
    pub(crate) ids: [NodeId; 2],
    pub(crate) mtus: [u16; 2],
    pub(crate) private: bool,
    pub(crate) both_dial: bool,
    pub(crate) tune: fn(Config) -> Config,
}

impl Setup {
    /// The initiator leads.
    pub(crate) fn new(name: &str) -> Self {
        let suite = suite(name);
        let private = suite.pattern() == Pattern::Psk;
        Self {
            suite,
            ids: [1.into(), 2.into()],
            mtus: [1200; 2],
            private,
            both_dial: false,
            tune: |config| config,
        }
    }

    /// This, and the same with the other node leading.
    pub(crate) fn either_leader(self) -> [Self; 2] {
        [
            self,
            Self {
                ids: [self.ids[1], self.ids[0]],
                ..self
            },
        ]
    }

    pub(crate) fn leader(&self) -> usize {
        usize::from(self.ids[1] < self.ids[0])
    }

    pub(crate) fn root(&self) -> Root {
        if self.private {
            Root::private(&ROOT)
        } else {
            Root::shared(&ROOT)
        }
        .unwrap()
    }

    pub(crate) fn keys(&self, side: usize) -> Keys {
        key_set(self.suite, &self.root(), self.ids[side], self.ids[1 - side])
    }

    pub(crate) fn configure(
        &self,
        link: &mut Node,
        side: usize,
        keys: impl IntoIterator<Item = Keys>,
    ) {
        let (id, at) = (self.ids[1 - side], address(1 - side as u32));
        let peer = match side {
            _ if self.both_dial => Peer::dial_and_accept(id, at),
            0 => Peer::dial(id, at),
            _ => Peer::accept(id),
        };
        link.configure(
            (self.tune)(Config::new(self.ids[side]).with_mtu(self.mtus[side])),
            peer,
            keys,
        )
        .unwrap();
    }

    pub(crate) fn node(&self, side: usize) -> Node {
        let mut link = Node::default();
        self.configure(&mut link, side, [self.keys(side)]);
        link.trust_issuer(ISSUERS[0].public_key()).unwrap();
        link
    }

    pub(crate) fn start(self, seed: u64) -> Pair {
        let mut net = Network::new(seed);
        for side in 0..2 {
            net.add(address(side as u32), self.node(side));
        }
        spy::forget();
        Pair { net, setup: self }
    }

    /// A pair that is up and quiet, with no events waiting.
    pub(crate) fn connect(self, seed: u64) -> Pair {
        let mut pair = self.start(seed);
        pair.run_for(secs(1));
        for side in 0..2 {
            assert_eq!(pair.events(side), [Event::Up(self.suite)]);
        }
        pair
    }
}

pub(crate) struct Pair {
    net: Network<Node>,
    pub(crate) setup: Setup,
}

impl Pair {
    pub(crate) fn events(&mut self, side: usize) -> Vec<Event> {
        self.take_events(side)
            .into_iter()
            .map(|(_, event)| event)
            .collect()
    }

    pub(crate) fn epochs(&self) -> [Option<u16>; 2] {
        epochs(&self.net)
    }

    pub(crate) fn rekey(&mut self, side: usize) {
        self.with_node(side, |link, now| link.rekey(now)).unwrap();
    }

    pub(crate) fn say(&mut self, side: usize, data: &[u8]) -> Result<(), hybrid_kem::SendError> {
        self.net.send(side, self.setup.ids[1 - side], data)
    }

    pub(crate) fn heard(&mut self, side: usize) -> Vec<Vec<u8>> {
        let peer = self.setup.ids[1 - side];
        self.take_data(side)
            .into_iter()
            .inspect(|(from, _)| assert_eq!(*from, peer))
            .map(|(_, data)| data)
            .collect()
    }

    /// Sends a record each way, waits a second, and says whether both arrived.
    pub(crate) fn talks(&mut self) -> bool {
        let word = self.now().as_millis().to_be_bytes().to_vec();
        _ = (self.say(0, &word), self.say(1, &word));
        self.run_for(secs(1));
        self.heard(0).contains(&word) & self.heard(1).contains(&word)
    }

    pub(crate) fn talks_within(&mut self, seconds: u32) -> bool {
        (0..seconds).any(|_| self.talks())
    }

    pub(crate) fn restart(&mut self, side: usize) -> Node {
        self.net.reboot(side, self.setup.node(side))
    }

    /// Suspends a node, lets `span` pass, and resumes it through a reset.
    pub(crate) fn nap(&mut self, side: usize, span: Duration) -> Result<(), ResumeError> {
        let mut memory = [0; Retained::LEN];
        self.with_node(side, |link, now| {
            link.suspend(now, &mut Retained::new(&mut memory))
        });
        self.set_awake(side, false);
        self.run_for(span);
        self.restart(side);
        self.with_node(side, |link, now| {
            link.resume(now, &mut Retained::new(&mut memory), span)
        })
    }

    /// Records every datagram from now on.
    pub(crate) fn record(&mut self) -> Rc<RefCell<Vec<Datagram>>> {
        let log = Rc::<RefCell<Vec<_>>>::default();
        let kept = log.clone();
        self.set_tap(move |datagram| {
            kept.borrow_mut().push(datagram.clone());
            vec![PASS]
        });
        log
    }

    /// Drops the datagrams that `lost` picks, in place of any earlier tap.
    pub(crate) fn lose(&mut self, mut lost: impl FnMut(&Datagram) -> bool + 'static) {
        self.set_tap(move |datagram| if lost(datagram) { vec![] } else { vec![PASS] });
    }

    /// Runs `steps` arrivals and deadlines of a cold start followed by a rekey that `asker` calls
    /// for. Returns false if there are not that many.
    pub(crate) fn run_to_state(&mut self, asker: usize, steps: u32) -> bool {
        let (mut left, mut asked) = (steps, false);
        self.run_until(secs(8), |net| {
            if !asked && epochs(net) == [Some(0); 2] {
                asked = net.with_node(asker, |link, now| link.rekey(now)).is_ok();
            }
            left.checked_sub(1).map(|fewer| left = fewer).is_none()
        })
    }
}

pub(crate) fn epochs(net: &Network<Node>) -> [Option<u16>; 2] {
    [0, 1].map(|side| net.node(side).session().map(|session| session.epoch))
}

impl Deref for Pair {
    type Target = Network<Node>;

    fn deref(&self) -> &Self::Target {
        &self.net
    }
}

impl DerefMut for Pair {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.net
    }
}

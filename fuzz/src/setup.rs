//! The two nodes' settings and keys, chosen by two bytes.

use std::sync::Arc;
use std::time::Duration;

use hybrid_kem::fleet::IssuerId;
use hybrid_kem::sim::address;
use hybrid_kem::{Config, KeySet, NodeId, Pattern, Peer, Root, StaticKey, Suite};

use crate::forger::mac;
use crate::primitives::{ISSUER, sign};
use crate::watch::{self, Key, Provider};

pub(crate) const HARD_KEY_AGE: Duration = Duration::from_secs(400);
const ROOT: Key = [1; 32];

/// Side 0 is a device, which dials. Side 1 accepts.
pub(crate) struct Setup {
    pub(crate) suite: Suite,
    pub(crate) both_dial: bool,
    /// Side 1 is an endpoint with growing storage, not a link.
    pub(crate) gateway: bool,
    pub(crate) private: bool,
    pub(crate) mtus: [u16; 2],
    /// The side that misbehaves, in `hostile_peer`.
    pub(crate) liar: usize,
    leader: usize,
    statics: [Arc<StaticKey<Provider>>; 2],
}

impl Setup {
    pub(crate) fn new([first, second]: [u8; 2]) -> Self {
        let suite = 16 * (first % 3 + 1) + 8 * (first >> 7) + (first >> 5 & 3) + 1;
        let suite = Suite::from_byte(suite).unwrap();
        let flag = |bit: u8| second >> bit & 1 != 0;
        let mtus = [[1200, 1200], [300, 1472], [1472, 577], [64, 128]];
        Self {
            suite,
            both_dial: flag(0),
            gateway: flag(1),
            private: flag(0) || flag(2) || suite.pattern() == Pattern::Psk,
            liar: flag(3).into(),
            leader: flag(4).into(),
            mtus: mtus[usize::from(second >> 6)],
            statics: [0, 1].map(|side| {
                let seed = [side as u8 + 1; 64];
                let key = StaticKey::from_seed(&mut watch::provider(side), suite.kem(), &seed);
                key.unwrap().into()
            }),
        }
    }

    pub(crate) fn id(&self, side: usize) -> NodeId {
        (1 + (side ^ self.leader) as u64).into()
    }

    pub(crate) fn config(&self, side: usize) -> Config {
        Config::new(self.id(side))
            .with_mtu(self.mtus[side])
            .with_key_age(HARD_KEY_AGE / 4, HARD_KEY_AGE)
            .with_session_age(2 * HARD_KEY_AGE)
    }

    /// The other side, as `side` knows it.
    pub(crate) fn peer(&self, side: usize) -> Peer {
        let (id, at) = (self.id(1 - side), address(1 - side as u32));
        match side {
            _ if self.both_dial => Peer::dial_and_accept(id, at),
            0 => Peer::dial(id, at),
            _ => Peer::accept(id),
        }
    }

    pub(crate) fn keys(&self, side: usize) -> KeySet<'static, Provider> {
        let root = match self.private {
            true => Root::private(&ROOT),
            false => Root::shared(&ROOT),
        };
        let (root, own) = (root.unwrap(), self.statics[side].clone());
        let theirs = self.statics[1 - side].public_key().to_vec();
        match self.suite.pattern() {
            Pattern::Psk => KeySet::psk(self.suite, &root),
            Pattern::Pinned => KeySet::pinned(self.suite, &root, own, theirs),
            _ => KeySet::fleet(self.suite, &root, own, self.credential(side), None),
        }
        .unwrap()
    }

    /// The gate of a cold start that `side` dials.
    pub(crate) fn gate(&self, side: usize) -> Key {
        let [own, theirs] = [side, 1 - side].map(|side| self.statics[side].public_key());
        let binding = match self.suite.pattern() {
            Pattern::Psk => Vec::new(),
            Pattern::Pinned => [own, theirs].concat(),
            _ => IssuerId::of(&*ISSUER).to_bytes().into(),
        };
        mac(&ROOT, &[b"pqlink1 gate", &binding])
    }

    /// For both roles and for ever. The serial is the side.
    fn credential(&self, side: usize) -> Vec<u8> {
        let claims = [
            &[1, self.suite.kem() as u8, 0, 3][..],
            &self.id(side).to_bytes(),
            &IssuerId::of(&*ISSUER).to_bytes(),
            &(side as u32).to_be_bytes(),
            &[0; 4],
            &[0xff; 8],
        ]
        .concat();
        let message = [&claims, self.statics[side].public_key()];
        [&claims[..], &sign(b"pqlink1 cred", &message)].concat()
    }

    /// A list that denies `side`: by serial if it has a credential, and otherwise by id.
    pub(crate) fn revocation_of(&self, side: usize) -> Vec<u8> {
        let entries = match self.suite.pattern() {
            Pattern::Fleet => [1, 0, side as u32].map(u32::to_be_bytes).concat(),
            _ => [1u64.to_be_bytes(), self.id(side).to_bytes()].concat(),
        };
        let issuer = IssuerId::of(&*ISSUER).to_bytes();
        let list = [&[1][..], &issuer, &1u64.to_be_bytes(), &[0; 4], &entries].concat();
        [&list[..], &sign(b"pqlink1 revoke", &[&list])].concat()
    }
}

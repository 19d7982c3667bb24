//! Gives a changed datagram the tag that a holder of every key would, by `docs/reference/protocol.md`.

use hmac::{Hmac, KeyInit, Mac};
use hybrid_kem::sim::Datagram;
use hybrid_kem::{Cipher, HEADER_LEN, TAG_LEN};
use sha2::Sha256;

use crate::setup::Setup;
use crate::toy::{self, Key, WATCH};

const HELLO: u8 = 0x01;
const COOKIE: u8 = 0x02;
const QUERY: u8 = 0x05;
const HERE: u8 = 0x06;
const GONE: u8 = 0x07;

pub(crate) fn mac(key: &Key, parts: &[&[u8]]) -> Key {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

pub(crate) fn is_record(datagram: &[u8]) -> bool {
    datagram[0] >= 0x10
}

/// What made a datagram's tag.
pub(crate) enum Seal {
    /// The key, and what follows the packet in the MAC's input.
    Mac(Key, Vec<u8>),
    Record(Key, Cipher),
}

impl Seal {
    /// Finds it by trial among the keys in use, newest first. `log` has every datagram so far.
    pub(crate) fn of(datagram: &[u8], setup: &Setup, log: &[Datagram]) -> Self {
        let (body, tag) = datagram.split_last_chunk::<TAG_LEN>().unwrap();
        let fits = |seal: &Self| seal.tag(body) == *tag;
        if is_record(datagram) {
            let seal = |key: &Key| Self::Record(*key, setup.suite.cipher());
            let found = WATCH.with_borrow(|watch| watch.keys.iter().rev().map(seal).find(fits));
            return found.expect("a record is sealed as the protocol says");
        }
        let logged = |kind| {
            let packets = log.iter().rev().map(|it| &it.bytes[..]);
            packets
                .filter(move |it| it[0] == kind && it.len() == if kind == QUERY { 50 } else { 48 })
        };
        let gates = [0, 1].map(|side| setup.gate(side));
        let found = logged(HELLO).find_map(|hello| {
            let hello = &hello[1..32];
            gates.iter().find_map(|gate| match datagram[0] {
                HERE | GONE => logged(QUERY)
                    .map(|query| Self::Mac(*gate, query[..34].into()))
                    .find(fits),
                HELLO | QUERY => Some(Self::Mac(*gate, Vec::new())).filter(fits),
                COOKIE => Some(Self::Mac(*gate, hello.into())).filter(fits),
                _ => logged(COOKIE)
                    .filter(|cookie| cookie[4..8] == hello[3..7])
                    .map(|cookie| {
                        mac(
                            gate,
                            &[b"pqlink1 open", hello, &cookie[2..4], &cookie[8..32]],
                        )
                    })
                    .map(|key| Self::Mac(key, Vec::new()))
                    .find(fits),
            })
        });
        found.expect("a handshake packet is tagged as the protocol says")
    }

    pub(crate) fn tag(&self, body: &[u8]) -> [u8; TAG_LEN] {
        match self {
            Self::Mac(key, more) => *mac(key, &[body, more]).first_chunk().unwrap(),
            Self::Record(key, cipher) => {
                let Some((header, data)) = body.split_first_chunk::<HEADER_LEN>() else {
                    return [0; TAG_LEN];
                };
                let mut nonce = [0; 12];
                nonce[8..].copy_from_slice(&header[8..]);
                if *cipher == Cipher::ChaCha {
                    nonce[4..].reverse();
                }
                toy::tag(key, &nonce, header, data)
            }
        }
    }

    /// `datagram`, after `change` has worked on all but its tag.
    pub(crate) fn forge(&self, datagram: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut body = datagram[..datagram.len() - TAG_LEN].to_vec();
        change(&mut body);
        [&body[..], &self.tag(&body)].concat()
    }
}

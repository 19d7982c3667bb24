//! Gives a changed datagram the tag that a holder of every key would, by `docs/reference/protocol.md`.

use hmac::{Hmac, KeyInit, Mac};
use hybrid_kem::sim::Datagram;
use hybrid_kem::{Cipher, HEADER_LEN, TAG_LEN};
use sha2::Sha256;

use crate::primitives::{self, CipherKey};
use crate::setup::Setup;
use crate::watch::{Key, WATCH};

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
    Record(CipherKey),
}

impl Seal {
    /// Finds it by trial among the keys in use, newest first. `log` has every datagram so far.
    pub(crate) fn of(datagram: &[u8], setup: &Setup, log: &[Datagram]) -> Self {
        if is_record(datagram) {
            return Self::of_record(datagram, setup.suite.cipher());
        }
        let fits = |seal: &Self| seal.forge(datagram, |_| {}) == datagram;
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

    pub(crate) fn of_record(record: &[u8], cipher: Cipher) -> Self {
        let found = WATCH.with_borrow(|watch| {
            let mut keys = watch.keys.iter().rev().map(|key| (cipher, *key));
            keys.find(|key| open(key, record).is_some())
        });
        Self::Record(found.expect("a record is sealed as the protocol says"))
    }

    /// `datagram`, after `change` has worked on all but its tag. Of a record it gets the plaintext.
    pub(crate) fn forge(&self, datagram: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut body = match self {
            Self::Mac(..) => datagram[..datagram.len() - TAG_LEN].to_vec(),
            Self::Record(key) => open(key, datagram).unwrap(),
        };
        change(&mut body);
        let tag = match self {
            Self::Mac(key, more) => *mac(key, &[&body, more]).first_chunk().unwrap(),
            Self::Record(key) => match body.split_first_chunk_mut() {
                Some((header, data)) => primitives::seal(key, &nonce(key.0, header), header, data),
                None => [0; TAG_LEN],
            },
        };
        [&body[..], &tag].concat()
    }
}

fn nonce(cipher: Cipher, header: &[u8; HEADER_LEN]) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[8..].copy_from_slice(&header[8..]);
    if cipher == Cipher::ChaCha {
        nonce[4..].reverse();
    }
    nonce
}

/// The record's header and plaintext, if `key` sealed it.
fn open(key: &CipherKey, record: &[u8]) -> Option<Vec<u8>> {
    let (body, tag) = record.split_last_chunk()?;
    let mut body = body.to_vec();
    let (header, data) = body.split_first_chunk_mut()?;
    primitives::open(key, &nonce(key.0, header), header, data, tag).ok()?;
    Some(body)
}

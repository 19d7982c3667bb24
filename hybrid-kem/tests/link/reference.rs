//! Every byte of a run, rebuilt from `docs/reference/protocol.md` with `clatter` as the Noise library. Apart
//! from the KEM, which NIST's answers check, it shares no code with the crate.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use clatter::crypto::cipher::{AesGcm, ChaChaPoly};
use clatter::crypto::hash::Sha256;
use clatter::error::KemResult;
use clatter::handshakepattern::{noise_pqkk, noise_pqnn_psk2, noise_pqxx};
use clatter::traits::{Cipher, CryptoComponent, Hash, Kem, Rng};
use clatter::{Handshaker, KeyPair, PqHandshakeCore};
use hybrid_kem::provider::{AnyKem, KemBackend};
use hybrid_kem::{Pattern, Suite};

use crate::harness::*;
use crate::spy::SEEDS;

const KEMS: [(hybrid_kem::Kem, &str); 4] = [
    (hybrid_kem::Kem::MlKem512, "MLKEM512"),
    (hybrid_kem::Kem::MlKem768, "MLKEM768"),
    (hybrid_kem::Kem::MlKem1024, "MLKEM1024"),
    (hybrid_kem::Kem::XWing, "Xwing"),
];

/// A KEM for `clatter` that takes its randomness from the run being rebuilt.
#[derive(Clone)]
struct Replayed<const K: usize, const P: usize, const C: usize>;

impl<const K: usize, const P: usize, const C: usize> Replayed<K, P, C> {
    fn pair(seed: [u8; 64]) -> KeyPair<[u8; P], [u8; 64]> {
        let mut public = [0; P];
        AnyKem.generate(KEMS[K].0, &seed, &mut public).unwrap();
        KeyPair::new(public, seed)
    }
}

fn next_seed() -> [u8; 64] {
    SEEDS.with_borrow_mut(|seeds| seeds.remove(0))
}

impl<const K: usize, const P: usize, const C: usize> CryptoComponent for Replayed<K, P, C> {
    fn name() -> &'static str {
        KEMS[K].1
    }
}

impl<const K: usize, const P: usize, const C: usize> Kem for Replayed<K, P, C> {
    type SecretKey = [u8; 64];
    type PubKey = [u8; P];
    type Ct = [u8; C];
    type Ss = [u8; 32];

    fn genkey_rng<R: Rng>(_: &mut R) -> KemResult<KeyPair<[u8; P], [u8; 64]>> {
        Ok(Self::pair(next_seed()))
    }

    fn encapsulate<R: Rng>(public: &[u8], _: &mut R) -> KemResult<([u8; C], [u8; 32])> {
        let (mut ciphertext, mut shared) = ([0; C], [0; 32]);
        AnyKem
            .encapsulate(
                KEMS[K].0,
                public,
                &next_seed(),
                &mut ciphertext,
                &mut shared,
            )
            .unwrap();
        Ok((ciphertext, shared))
    }

    fn decapsulate(ciphertext: &[u8], seed: &[u8]) -> KemResult<[u8; 32]> {
        let (mut public, mut shared) = ([0; P], [0; 32]);
        let secret = AnyKem
            .generate(KEMS[K].0, seed.try_into().unwrap(), &mut public)
            .unwrap();
        AnyKem
            .decapsulate(&secret, &public, ciphertext, &mut shared)
            .unwrap();
        Ok(shared)
    }
}

#[derive(Clone, Default)]
struct NoRandom;

impl rand_core_06::CryptoRng for NoRandom {}

impl rand_core_06::RngCore for NoRandom {
    fn next_u32(&mut self) -> u32 {
        unreachable!()
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!()
    }

    fn fill_bytes(&mut self, _: &mut [u8]) {
        unreachable!()
    }

    fn try_fill_bytes(&mut self, _: &mut [u8]) -> Result<(), rand_core_06::Error> {
        unreachable!()
    }
}

fn mac(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    *Sha256::hmac_many(key, parts)
}

/// The datagrams of the run, with the side that sent each.
struct Transcript(VecDeque<(usize, Vec<u8>)>);

impl Transcript {
    fn peek(&self) -> Vec<u8> {
        self.0[0].1.clone()
    }

    fn expect(&mut self, side: usize, parts: &[&[u8]]) {
        assert_eq!(self.0.pop_front(), Some((side, parts.concat())));
    }

    fn expect_tagged(&mut self, side: usize, key: &[u8], parts: &[&[u8]], more: &[u8]) {
        let packet = parts.concat();
        self.expect(side, &[&packet, &mac(key, &[&packet, more])[..16]]);
    }
}

/// One epoch as `clatter` derived it. Arrays are by side.
struct Epoch<A: Cipher> {
    number: u16,
    senders: [clatter::cipherstate::CipherState<A>; 2],
    sids: [Vec<u8>; 2],
    chain: [u8; 32],
    h: [u8; 32],
}

impl<A: Cipher> Epoch<A> {
    fn new(
        number: u16,
        noise: &impl Handshaker<A, Sha256>,
        opener: usize,
        sids: [Vec<u8>; 2],
    ) -> Self {
        let state = noise.get_state();
        let pair = state.split().unwrap();
        let mut senders = [
            pair.initiator_to_responder.clone(),
            pair.responder_to_initiator.clone(),
        ];
        senders.rotate_left(opener);
        Self {
            number,
            senders,
            sids,
            chain: *Sha256::hkdf3(&*state.get_chaining_key(), &[]).2,
            h: *state.get_hash(),
        }
    }

    fn expect(&mut self, run: &mut Transcript, side: usize, kind: u8, plaintext: &[u8]) {
        let counter = (self.senders[side].get_nonce() as u32).to_be_bytes();
        let header = [
            &[kind, 0][..],
            &self.number.to_be_bytes(),
            &self.sids[1 - side],
            &counter,
        ]
        .concat();
        let mut sealed = vec![0; plaintext.len() + 16];
        self.senders[side]
            .encrypt_with_ad(&header, plaintext, &mut sealed)
            .unwrap();
        run.expect(side, &[&header, &sealed]);
    }

    /// CONFIRM and its ACK, and then the data of `script`.
    fn expect_start(&mut self, run: &mut Transcript, confirmer: usize) {
        self.expect(run, confirmer, 0x11, &[0x04]);
        // No message layer, and hard ages of 4 and 24 hours in units of 1,024 ms.
        let ack = [0x05, 0, 0, 0, 0x36, 0xef, 0, 0x01, 0x49, 0x97];
        self.expect(run, 1 - confirmer, 0x11, &ack);
        self.expect(run, 0, 0x10, b"ping");
        self.expect(run, 1, 0x10, b"");
    }
}

/// Has one side write its next message and the other read it.
fn exchange<A: Cipher>(
    sides: &mut [impl Handshaker<A, Sha256>; 2],
    writer: usize,
    payload: &[u8],
) -> Vec<u8> {
    let (mut message, mut read) = (vec![0; 8192], vec![0; 8192]);
    let len = sides[writer].write_message(payload, &mut message).unwrap();
    message.truncate(len);
    assert_eq!(
        sides[1 - writer].read_message(&message, &mut read).unwrap(),
        payload.len()
    );
    message
}

/// A cold start, a record each way, a rekey that the follower asks for, a record each way, CLOSE.
/// Returns what the nodes sent. What they receive is `recorded`, as far as that goes.
pub(crate) fn script(setup: Setup, recorded: Vec<Vec<u8>>) -> Vec<(usize, Vec<u8>)> {
    let mut pair = setup.start(7);
    let (log, mut recorded) = (Rc::new(RefCell::new(Vec::new())), recorded.into_iter());
    let sent = log.clone();
    pair.set_tap(move |datagram| {
        sent.borrow_mut().push(datagram.clone());
        datagram.bytes = recorded.next().unwrap_or(datagram.bytes.clone());
        vec![PASS]
    });
    for rekey in [false, true] {
        if rekey {
            pair.rekey(1 - setup.leader());
        }
        pair.run_for(secs(1));
        pair.say(0, b"ping").unwrap();
        pair.say(1, b"").unwrap();
        pair.run_for(secs(1));
        assert_eq!(
            (pair.heard(1), pair.heard(0)),
            (vec![b"ping".to_vec()], vec![vec![]])
        );
    }
    pair.with_node(0, |link, _| link.close());
    pair.run_for(secs(60));
    assert_eq!(pair.epochs(), [None; 2]);
    let side = |from| usize::from(from != hybrid_kem::sim::address(0));
    log.take()
        .into_iter()
        .map(|datagram| (side(datagram.from), datagram.bytes))
        .collect()
}

fn rebuild<const K: usize, const P: usize, const C: usize, A: Cipher>(setup: Setup) {
    type Noise<E, A> = PqHandshakeCore<E, E, A, Sha256, NoRandom>;
    let run = &mut Transcript(script(setup, Vec::new()).into());
    let (suite, pattern) = ([setup.suite.to_byte()], setup.suite.pattern());
    let statics = setup
        .ids
        .map(|id| Replayed::<K, P, C>::pair(static_seed(id)));
    let credentials = setup.ids.map(|id| issue(0, claims(KEMS[K].0, id), id));
    let gate = match pattern {
        Pattern::Psk => mac(&ROOT, &[b"pqlink1 gate"]),
        Pattern::Pinned => mac(
            &ROOT,
            &[b"pqlink1 gate", &statics[0].public, &statics[1].public],
        ),
        _ => mac(
            &ROOT,
            &[b"pqlink1 gate", &Sha256::hash(ISSUERS[0].public_key())[..8]],
        ),
    };
    let [mtu_i, mtu_r] = setup.mtus.map(u16::to_be_bytes);
    let mtu = usize::from(setup.mtus[0].min(setup.mtus[1]));

    // Only the random fields are copied from the run: the sids, the nonce, `t` and the cookie.
    let hello = run.peek();
    let (sid_i, nonce) = (&hello[4..8], &hello[24..32]);
    let body = [
        &suite[..],
        &mtu_i,
        sid_i,
        &setup.ids[0].to_bytes(),
        &setup.ids[1].to_bytes(),
        nonce,
    ]
    .concat();
    run.expect_tagged(0, &gate, &[&[0x01], &body], &[]);
    let reply = run.peek();
    let (sid_r, t, cookie) = (&reply[8..12], &reply[12..16], &reply[16..32]);
    run.expect_tagged(
        1,
        &gate,
        &[&[0x02], &suite, &mtu_r, sid_i, sid_r, t, cookie],
        &body,
    );
    let prologue = [&b"pqlink1 open"[..], &body, &mtu_r, sid_r, t, cookie].concat();
    let kf = mac(&gate, &[&prologue]);
    run.expect_tagged(0, &kf, &[&[0x03], &body, sid_r, t], &[]);

    let sids = [sid_i.to_vec(), sid_r.to_vec()];
    let psk_side = |prologue: &[u8], opener, psk: &[u8]| {
        let mut noise = Noise::<Replayed<K, P, C>, A>::new(
            noise_pqnn_psk2(),
            prologue,
            opener,
            None,
            None,
            None,
            None,
        )
        .unwrap();
        noise.push_psk(psk);
        noise
    };
    let mut sides = [0, 1].map(|side| {
        let (own, peer) = (Some(statics[side].clone()), Some(statics[1 - side].public));
        match pattern {
            Pattern::Psk => psk_side(&prologue, side == 0, &mac(&ROOT, &[b"pqlink1 psk"])),
            Pattern::Pinned => {
                Noise::new(noise_pqkk(), &prologue, side == 0, own, None, peer, None).unwrap()
            }
            _ => Noise::new(noise_pqxx(), &prologue, side == 0, own, None, None, None).unwrap(),
        }
    });
    for number in 1..=if pattern == Pattern::Fleet { 4 } else { 2 } {
        let side = usize::from(1 - number % 2);
        let payload = if pattern == Pattern::Fleet && matches!(number, 2 | 3) {
            &credentials[side][..]
        } else {
            &[]
        };
        let size = (mtu - 24) / 32 * 32;
        for (index, data) in cut(&exchange(&mut sides, side, payload), mtu - 24).enumerate() {
            let offset = ((index * size) as u16).to_be_bytes();
            run.expect_tagged(
                side,
                &kf,
                &[&[0x04, number], &offset, &sids[1 - side], data],
                &[],
            );
        }
    }
    let mut first = Epoch::new(0, &sides[0], 0, sids.clone());
    first.expect_start(run, 0);

    // The rekey's prologue holds `h` and its psk is `chain`, so its bytes prove both.
    let leader = setup.leader();
    first.expect(run, 1 - leader, 0x11, &[0x01]);
    let prologue = [&b"pqlink1 rekey"[..], &suite, &first.h, &[0, 1]].concat();
    let mut sides = [0, 1].map(|side| psk_side(&prologue, side == leader, &first.chain));
    for (kind, side) in [(0x02, leader), (0x03, 1 - leader)] {
        for (index, data) in cut(&exchange(&mut sides, side, &[]), mtu - 32).enumerate() {
            let unit = (index * ((mtu - 32) / 32)) as u8;
            first.expect(run, side, 0x11, &[&[kind, 0, 1, unit], data].concat());
        }
    }
    let mut second = Epoch::new(1, &sides[0], leader, sids);
    second.expect_start(run, leader);
    second.expect(run, 0, 0x11, &[0x06]);
    assert_eq!(run.0, []);
}

/// The largest fragments that fit in `room`.
fn cut(mut message: &[u8], room: usize) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = if message.len() <= room {
            message.len()
        } else {
            room / 32 * 32
        };
        message.split_off(..len).filter(|data| !data.is_empty())
    })
}

fn with_kem<A: Cipher>(setup: Setup) {
    match setup.suite.kem() {
        hybrid_kem::Kem::MlKem512 => rebuild::<0, 800, 768, A>(setup),
        hybrid_kem::Kem::MlKem768 => rebuild::<1, 1184, 1088, A>(setup),
        hybrid_kem::Kem::MlKem1024 => rebuild::<2, 1568, 1568, A>(setup),
        _ => rebuild::<3, 1216, 1120, A>(setup),
    }
}

#[test]
fn every_suite_equals_clatter_byte_for_byte() {
    for suite in Suite::all() {
        let [first, second] = Setup::new(&suite.to_string()).either_leader();
        for setup in [
            first,
            Setup {
                mtus: [1472, 300],
                ..second
            },
        ] {
            match suite.cipher() {
                hybrid_kem::Cipher::ChaCha => with_kem::<ChaChaPoly>(setup),
                _ => with_kem::<AesGcm>(setup),
            }
        }
    }
}

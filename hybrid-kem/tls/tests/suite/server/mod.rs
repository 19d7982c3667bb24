//! A server that follows a script, right or wrong.
//!
//! It holds the real keys, and signs and finishes whatever transcript it has sent. So when a client
//! refuses it, that is for the planted fault and for nothing else.

mod keys;
pub(crate) mod records;

use std::collections::{BTreeMap, BTreeSet};

use hybrid_kem_crypto::{AnyKem, Kem, KemBackend};
use hybrid_kem_tls::provider::{Curve, Group, X25519};

use self::keys::{Keys, expand, hash, hmac};
use self::records::{ACK, ALERT, DATA, HANDSHAKE, Records};
use crate::end::{Peer, Transport};
use crate::pki::{Key, Pki};

pub(crate) const GREETING: &[u8] = b"greeting";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Retry,
    Hello,
    Extensions,
    Request,
    Certificate,
    Verify,
    Finished,
    Ticket,
    KeyUpdate,
    /// The greeting, under whatever keys are in use.
    Data,
    /// Moves on to the application keys, which `Finished` also does the first time.
    Switch,
}

pub(crate) type Extensions = Vec<(u16, Vec<u8>)>;
type Edit<T> = Box<dyn Fn(Step, &mut T)>;

pub(crate) struct Script {
    pub(crate) steps: Vec<Step>,
    pub(crate) psk: Option<Vec<u8>>,
    pub(crate) chain: Vec<Vec<u8>>,
    pub(crate) key: Option<Key>,
    /// The group that a `Retry` asks for, if the client has sent no share of it.
    pub(crate) group: Group,
    pub(crate) connection_id: Vec<u8>,
    pub(crate) fragment: usize,
    pub(crate) padding: usize,
    pub(crate) edit_extensions: Edit<Extensions>,
    pub(crate) edit_body: Edit<Vec<u8>>,
}

impl Script {
    pub(crate) fn psk(key: &[u8]) -> Self {
        use Step::*;
        Self {
            steps: vec![Retry, Hello, Extensions, Finished, Data],
            psk: Some(key.to_vec()),
            chain: Vec::new(),
            key: None,
            group: Group::MlKem512,
            connection_id: Vec::new(),
            fragment: 1100,
            padding: 0,
            edit_extensions: Box::new(|_, _| {}),
            edit_body: Box::new(|_, _| {}),
        }
    }

    pub(crate) fn chain(pki: &Pki) -> Self {
        use Step::*;
        Self {
            steps: vec![
                Retry,
                Hello,
                Extensions,
                Certificate,
                Verify,
                Finished,
                Data,
            ],
            psk: None,
            chain: pki.chain.clone(),
            key: Some(pki.key),
            ..Self::psk(&[])
        }
    }
}

pub(crate) fn vector(width: usize, bytes: &[u8]) -> Vec<u8> {
    [
        &bytes.len().to_be_bytes()[size_of::<usize>() - width..],
        bytes,
    ]
    .concat()
}

/// The client's bytes. What is malformed fails the test.
struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, len: usize) -> &'a [u8] {
        self.0.split_off(..len).unwrap()
    }

    fn number(&mut self, width: usize) -> usize {
        self.take(width)
            .iter()
            .fold(0, |number, &byte| number << 8 | usize::from(byte))
    }

    fn vector(&mut self, width: usize) -> Self {
        let len = self.number(width);
        Self(self.take(len))
    }
}

pub(crate) struct Server {
    transport: Transport,
    script: Script,
    records: Records,
    transcript: Vec<u8>,
    /// The handshake secret, and both handshake traffic secrets.
    secrets: [Vec<u8>; 3],
    /// The extensions of the latest ClientHello.
    pub(crate) offer: BTreeMap<u16, Vec<u8>>,
    /// The types of the client's messages.
    pub(crate) messages: Vec<u8>,
    pub(crate) data: Vec<Vec<u8>>,
    pub(crate) alerts: Vec<u8>,
    pub(crate) acks: usize,
    pub(crate) finished: bool,
    pub(crate) last_id: Vec<u8>,
    seen: BTreeSet<(u64, u64)>,
    updating: bool,
    /// Whether the next `exchange` starts with a retransmission.
    pub(crate) timer_expired: bool,
}

impl Server {
    pub(crate) fn new(transport: Transport, script: Script) -> Self {
        Self {
            transport,
            script,
            records: Records::default(),
            transcript: Vec::new(),
            secrets: Default::default(),
            offer: BTreeMap::new(),
            messages: Vec::new(),
            data: Vec::new(),
            alerts: Vec::new(),
            acks: 0,
            finished: false,
            last_id: Vec::new(),
            seen: BTreeSet::new(),
            updating: false,
            timer_expired: false,
        }
    }

    pub(crate) fn key_update(&mut self, request: u8) -> Vec<Vec<u8>> {
        let records = self.message(24, &[request]);
        if let Some(next) = self.records.writing.last().map(Keys::next) {
            self.records.writing.push(next);
            self.updating = self.transport == Transport::Dtls;
            self.records.epoch += u64::from(!self.updating);
        }
        records
    }

    fn derive(&self, secret: &[u8], label: &str, transcript: &[u8]) -> Vec<u8> {
        expand(self.transport, secret, label, &hash(transcript), 32)
    }

    fn verify_data(&self, secret: &[u8], transcript: &[u8]) -> Vec<u8> {
        hmac(
            &expand(self.transport, secret, "finished", &[], 32),
            &hash(transcript),
        )
    }

    fn install(&mut self, epoch: u64, client: Vec<u8>, server: Vec<u8>) {
        self.records
            .reading
            .push(Keys::new(self.transport, epoch, client));
        self.records
            .writing
            .push(Keys::new(self.transport, epoch, server));
        self.records.epoch = epoch;
    }

    fn extensions(&self, step: Step, mut list: Extensions) -> Vec<u8> {
        (self.script.edit_extensions)(step, &mut list);
        let encode =
            |(kind, data): &(u16, Vec<u8>)| [&kind.to_be_bytes()[..], &vector(2, data)].concat();
        vector(2, &Vec::from_iter(list.iter().flat_map(encode)))
    }

    fn hello(&self, step: Step, random: &[u8], mut list: Extensions) -> Vec<u8> {
        let (legacy, version) = match self.transport {
            Transport::Tls => ([3, 3], [3, 4]),
            Transport::Dtls => ([0xfe, 0xfd], [0xfe, 0xfc]),
        };
        list.insert(0, (43, version.to_vec()));
        [
            &legacy,
            random,
            &[0, 0x13, 0x01, 0],
            &self.extensions(step, list),
        ]
        .concat()
    }

    /// The server's `key_share`, and the shared secret.
    fn exchange_keys(&self) -> (Vec<u8>, Vec<u8>) {
        let mut shares = Bytes(&self.offer[&51]).vector(2);
        if shares.0.is_empty() {
            return (vec![2, 0, 0, 1, 0], vec![]);
        }
        let (code, share) = (shares.take(2), shares.vector(2).0);
        let kem = if code == [2, 0] {
            Kem::MlKem512
        } else {
            Kem::MlKem768
        };
        let (public, point) = share.split_at(kem.public_key_len());
        let (mut reply, mut shared) = (vec![0; kem.ciphertext_len()], [[0; 32]; 2]);
        AnyKem
            .encapsulate(kem, public, &[5; 64], &mut reply, &mut shared[0])
            .unwrap();
        if let Ok(point) = point.try_into() {
            let mut own = [0; 32];
            X25519.public_key(&[6; 32], &mut own).unwrap();
            X25519.agree(&[6; 32], point, &mut shared[1]).unwrap();
            reply.extend(own);
        }
        (
            [code, &vector(2, &reply)].concat(),
            shared.as_flattened()[..32 + point.len()].to_vec(),
        )
    }

    fn early_secret(&self) -> Vec<u8> {
        hmac(&[0; 32], self.script.psk.as_deref().unwrap_or(&[0; 32]))
    }

    fn play(&mut self, step: Step) -> Vec<Vec<u8>> {
        let (kind, mut body) = match step {
            Step::Retry => {
                let code = self.script.group.code().to_be_bytes();
                let mut list = vec![(44, vector(2, &[0xc0; 70]))];
                if self.offer[&51].get(2..4) != Some(&code) {
                    list.push((51, code.to_vec()));
                }
                self.transcript = [&[254, 0, 0, 32][..], &hash(&self.transcript)].concat();
                (2, self.hello(step, &hash(b"HelloRetryRequest"), list))
            }
            Step::Hello => {
                let mut list = vec![(51, self.exchange_keys().0)];
                list.extend(self.script.psk.iter().map(|_| (41, vec![0, 0])));
                if !self.script.connection_id.is_empty() {
                    list.push((54, vector(1, &self.script.connection_id)));
                }
                (2, self.hello(step, &[4; 32], list))
            }
            Step::Extensions => (8, self.extensions(step, vec![])),
            Step::Request => {
                let schemes = vec![(13, vector(2, &[9, 4, 4, 3]))];
                (13, [vec![0], self.extensions(step, schemes)].concat())
            }
            Step::Certificate => {
                let entry =
                    |der: &Vec<u8>| [vector(3, der), self.extensions(step, vec![])].concat();
                let list = Vec::from_iter(self.script.chain.iter().flat_map(entry));
                (11, [vec![0], vector(3, &list)].concat())
            }
            Step::Verify => {
                let key = self.script.key.unwrap();
                let context = b"TLS 1.3, server CertificateVerify\0";
                let signature =
                    key.sign(&[&[b' '; 64][..], context, &hash(&self.transcript)].concat());
                (
                    15,
                    [
                        &key.signer().scheme().to_be_bytes()[..],
                        &vector(2, &signature),
                    ]
                    .concat(),
                )
            }
            Step::Finished => (20, self.verify_data(&self.secrets[2], &self.transcript)),
            Step::Ticket => return self.message(4, &[0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 1, 7, 0, 0]),
            Step::KeyUpdate => return self.key_update(0),
            Step::Data => return vec![self.record(DATA, GREETING)],
            Step::Switch => {
                let master = hmac(&self.derive(&self.secrets[0], "derived", &[]), &[0; 32]);
                let [client, server] = ["c ap traffic", "s ap traffic"]
                    .map(|it| self.derive(&master, it, &self.transcript));
                self.install(3, client, server);
                return vec![];
            }
        };
        (self.script.edit_body)(step, &mut body);
        self.transcript
            .extend([vec![kind], vector(3, &body)].concat());
        let records = self.message(kind, &body);
        match (step, self.records.epoch) {
            (Step::Hello, 0) => {
                let salt = self.derive(&self.early_secret(), "derived", &[]);
                let secret = hmac(&salt, &self.exchange_keys().1);
                let [client, server] = ["c hs traffic", "s hs traffic"]
                    .map(|it| self.derive(&secret, it, &self.transcript));
                self.secrets = [secret, client.clone(), server.clone()];
                self.install(2, client, server);
            }
            (Step::Finished, 2) => _ = self.play(Step::Switch),
            _ => {}
        }
        records
    }

    fn take_hello(&mut self, message: &[u8]) -> Vec<Vec<u8>> {
        let mut body = Bytes(&message[4 + 2 + 32..]);
        for _ in 0..1 + usize::from(self.transport == Transport::Dtls) {
            assert!(body.vector(1).0.is_empty());
        }
        let (_, _, mut block) = (body.vector(2), body.vector(1), body.vector(2));
        self.offer.clear();
        while !block.0.is_empty() {
            let (kind, data) = (block.number(2) as u16, block.vector(2).0.to_vec());
            assert!(self.offer.insert(kind, data).is_none());
        }
        self.records.unacknowledged.clear();
        let mut records = Vec::new();
        while !self.script.steps.is_empty() {
            let step = self.script.steps.remove(0);
            records.extend(self.play(step));
            if step == Step::Retry {
                break;
            }
        }
        records
    }

    fn take_message(&mut self, message: &[u8]) -> Vec<Vec<u8>> {
        let before = self.transcript.clone();
        self.transcript.extend(message);
        self.messages.push(message[0]);
        match message[0] {
            1 => return self.take_hello(message),
            20 => {
                self.finished = message[4..] == self.verify_data(&self.secrets[1], &before);
                self.records.unacknowledged.retain(|(epoch, ..)| *epoch > 2);
            }
            24 => self
                .records
                .reading
                .push(self.records.reading.last().unwrap().next()),
            _ => return vec![],
        }
        if self.transport == Transport::Tls {
            self.records.reading.remove(0);
        }
        match message {
            [24, .., 1] => self.key_update(0),
            _ => vec![],
        }
    }

    fn take_ack(&mut self, content: &[u8]) {
        let list = Bytes(content).vector(2).0.chunks(16);
        let list = Vec::from_iter(
            list.map(|it| (Bytes(it).number(8) as u64, Bytes(&it[8..]).number(8) as u64)),
        );
        assert!(list.is_sorted());
        let waiting = &mut self.records.unacknowledged;
        waiting.retain(|(epoch, sent, _)| !sent.iter().any(|it| list.contains(&(*epoch, *it))));
        if waiting.is_empty() && std::mem::take(&mut self.updating) {
            self.records.epoch += 1;
        }
        self.acks += 1;
    }
}

impl Peer for Server {
    fn exchange(&mut self, input: &[u8]) -> Vec<Vec<u8>> {
        let (mut input, mut out) = (Bytes(input), Vec::new());
        if std::mem::take(&mut self.timer_expired) {
            out = self.retransmit();
        }
        while !input.0.is_empty() {
            match self.read_record(&mut input) {
                Some((HANDSHAKE, content)) => {
                    for message in self.reassemble(&content) {
                        out.extend(self.take_message(&message));
                    }
                }
                Some((DATA, content)) if self.finished => {
                    out.push(self.record(DATA, &content));
                    self.data.push(content);
                }
                Some((ALERT, content)) => self.alerts.push(content[1]),
                Some((ACK, content)) => self.take_ack(&content),
                _ => {}
            }
        }
        let numbers = self.records.to_acknowledge.drain(..);
        let list = Vec::from_iter(
            numbers
                .flat_map(|(epoch, sequence)| [epoch, sequence])
                .flat_map(u64::to_be_bytes),
        );
        if !list.is_empty() {
            out.push(self.record(ACK, &vector(2, &list)));
        }
        out
    }
}

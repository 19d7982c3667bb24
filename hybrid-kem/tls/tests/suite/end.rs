//! Either client behind one face, with all that it has reported.

use hybrid_kem_tls::provider::{MlDsa, P256, Software};
use hybrid_kem_tls::{Config, Error, Identity, Instant, Session, Stats, dtls, tls};
use rand_core::SeedableRng;

pub(crate) type Everything = Software<(MlDsa, P256)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Transport {
    Tls,
    Dtls,
}

impl Transport {
    pub(crate) const BOTH: [Self; 2] = [Self::Tls, Self::Dtls];
}

/// A server, which echoes data.
pub(crate) trait Peer {
    /// Takes a datagram or some of the stream, and returns what there is to send.
    fn exchange(&mut self, input: &[u8]) -> Vec<Vec<u8>>;
}

pub(crate) struct Memory {
    pub(crate) buffer: Vec<u8>,
    pub(crate) record: Vec<u8>,
}

impl Memory {
    pub(crate) fn new() -> Self {
        Self {
            buffer: vec![0; 20_000],
            record: vec![0; tls::MAX_RECORD_LEN],
        }
    }
}

pub(crate) fn random() -> rand_chacha::ChaCha8Rng {
    rand_chacha::ChaCha8Rng::seed_from_u64(9)
}

pub(crate) enum Client<'a> {
    Tls(Box<tls::Client<'a, Everything>>),
    Dtls(Box<dtls::Client<'a, Everything>>),
}

macro_rules! either {
    ($end:expr, $client:ident => $call:expr) => {
        match $end {
            Client::Tls($client) => $call,
            Client::Dtls($client) => $call,
        }
    };
}

pub(crate) struct End<'a> {
    pub(crate) client: Client<'a>,
    pub(crate) now: Instant,
    pub(crate) connected: bool,
    pub(crate) data: Vec<Vec<u8>>,
    pub(crate) closed: bool,
    pub(crate) error: Option<Error>,
}

impl<'a> End<'a> {
    pub(crate) fn new(transport: Transport, config: Config<'a>, memory: &'a mut Memory) -> Self {
        let (all, Memory { buffer, record }) = (Everything::default(), memory);
        Self::of(match transport {
            Transport::Tls => Client::Tls(
                tls::Client::new(all, config, buffer, record, &mut random())
                    .unwrap()
                    .into(),
            ),
            Transport::Dtls => Client::Dtls(
                dtls::Client::new(all, config, buffer, &mut random())
                    .unwrap()
                    .into(),
            ),
        })
    }

    pub(crate) fn of(client: Client<'a>) -> Self {
        Self {
            client,
            now: Instant::ZERO,
            connected: false,
            data: Vec::new(),
            closed: false,
            error: None,
        }
    }

    pub(crate) fn dtls(&mut self) -> &mut dtls::Client<'a, Everything> {
        match &mut self.client {
            Client::Dtls(client) => client,
            Client::Tls(_) => panic!("not DTLS"),
        }
    }

    pub(crate) fn set_identity(&mut self, identity: Identity<'a>) {
        either!(&mut self.client, it => it.set_identity(identity));
    }

    pub(crate) fn session(&self) -> Option<Session<'a>> {
        either!(&self.client, it => it.session())
    }

    pub(crate) fn stats(&self) -> Stats {
        either!(&self.client, it => it.stats())
    }

    pub(crate) fn update_keys(&mut self) {
        either!(&mut self.client, it => it.update_keys());
    }

    pub(crate) fn close(&mut self) {
        either!(&mut self.client, it => it.close());
    }

    /// Takes a datagram or some of the stream, and returns what there is to send.
    pub(crate) fn exchange(&mut self, input: &[u8]) -> Vec<Vec<u8>> {
        self.error = self.feed(input).err();
        let mut out = [0; 1500];
        let next = || match &mut self.client {
            Client::Tls(client) => client.poll_transmit(&mut out).map(<[u8]>::to_vec),
            Client::Dtls(client) => client.poll_transmit(self.now, &mut out).map(<[u8]>::to_vec),
        };
        std::iter::from_fn(next).collect()
    }

    fn feed(&mut self, mut input: &[u8]) -> Result<(), Error> {
        let mut copy = input.to_vec();
        let mut datagram = dtls::Datagram::new(&mut copy);
        loop {
            match &mut self.client {
                Client::Dtls(client) => match client.poll(self.now, &mut datagram)? {
                    dtls::Step::Connected => assert!(!std::mem::replace(&mut self.connected, true)),
                    dtls::Step::Data(data) => self.data.push(data.to_vec()),
                    dtls::Step::Closed => self.closed = true,
                    dtls::Step::Idle => return Ok(()),
                    _ => {}
                },
                Client::Tls(client) => match client.poll()? {
                    tls::Step::Connected => assert!(!std::mem::replace(&mut self.connected, true)),
                    tls::Step::Readable => {
                        let mut data = vec![0; 1 << 14];
                        let len = client.read(&mut data);
                        self.data.push(data[..len].to_vec());
                    }
                    tls::Step::Closed => {
                        self.closed = true;
                        return Ok(());
                    }
                    tls::Step::Idle if input.is_empty() => return Ok(()),
                    tls::Step::Idle => {
                        let len = std::io::Read::read(&mut input, client.receive_buffer()).unwrap();
                        client.received(len);
                    }
                    _ => {}
                },
            }
        }
    }

    pub(crate) fn seal(&mut self, mut data: &[u8]) -> Vec<u8> {
        let (mut out, mut records) = (vec![0; tls::MAX_RECORD_LEN], Vec::new());
        match &mut self.client {
            Client::Dtls(client) => records.extend(client.seal(data, &mut out).unwrap()),
            Client::Tls(client) => {
                while !data.is_empty() {
                    let (taken, record) = client.seal(data, &mut out).unwrap();
                    records.extend(record);
                    data = &data[taken..];
                }
            }
        }
        records
    }

    /// Carries everything both ways, without loss, until neither side has more.
    pub(crate) fn settle(&mut self, peer: &mut impl Peer) {
        self.settle_after(peer, Vec::new());
    }

    /// The same, after `down` has reached the client.
    pub(crate) fn settle_after(&mut self, peer: &mut impl Peer, mut down: Vec<Vec<u8>>) {
        down.push(Vec::new());
        while !down.is_empty() {
            let up = Vec::from_iter(down.iter().flat_map(|bytes| self.exchange(bytes)));
            down = up.iter().flat_map(|bytes| peer.exchange(bytes)).collect();
        }
    }

    #[track_caller]
    pub(crate) fn assert_echo(&mut self, peer: &mut impl Peer, data: &[u8]) {
        self.settle(peer);
        assert_eq!(self.error, None);
        self.data.clear();
        let echo = peer.exchange(&self.seal(data));
        self.settle_after(peer, echo);
        assert_eq!((self.error, self.data.concat()), (None, data.to_vec()));
    }
}

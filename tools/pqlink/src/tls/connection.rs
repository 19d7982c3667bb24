//! The TLS client and the DTLS client behind one face.

use std::collections::VecDeque;
use std::io::Read;

use anyhow::Result;
use hybrid_kem_tls::provider::{MlDsa, P256, Software};
use hybrid_kem_tls::{Config, Error, Identity, Instant, SendError, Session, dtls, tls};

type Everything = Software<(MlDsa, P256)>;

pub(super) struct Memory {
    handshake: Vec<u8>,
    record: Vec<u8>,
}

impl Memory {
    pub(super) fn new(handshake_len: usize, record_len: usize) -> Self {
        Self {
            handshake: vec![0; handshake_len],
            record: vec![0; record_len],
        }
    }
}

enum Client<'a> {
    Tls(Box<tls::Client<'a, Everything>>),
    Dtls(Box<dtls::Client<'a, Everything>>),
}

pub(super) struct Connection<'a> {
    client: Client<'a>,
    scratch: Vec<u8>,
    /// Records or datagrams for the socket.
    pub(super) outgoing: VecDeque<Vec<u8>>,
    /// The server's data.
    pub(super) incoming: Vec<u8>,
    /// Stays after a failure.
    pub(super) session: Option<Session<'a>>,
    pub(super) closed_by_server: bool,
}

impl<'a> Connection<'a> {
    pub(super) fn new(
        is_dtls: bool,
        config: Config<'a>,
        identity: Option<Identity<'a>>,
        memory: &'a mut Memory,
    ) -> Result<Self> {
        let (all, random) = (
            Everything::default(),
            &mut pqlink_gateway::host::generator()?,
        );
        let Memory { handshake, record } = memory;
        let mut client = match is_dtls {
            true => Client::Dtls(dtls::Client::new(all, config, handshake, random)?.into()),
            false => Client::Tls(tls::Client::new(all, config, handshake, record, random)?.into()),
        };
        match (&mut client, identity) {
            (Client::Tls(client), Some(identity)) => client.set_identity(identity),
            (Client::Dtls(client), Some(identity)) => client.set_identity(identity),
            (_, None) => {}
        }
        Ok(Self {
            client,
            scratch: vec![0; tls::MAX_RECORD_LEN],
            outgoing: VecDeque::new(),
            incoming: Vec::new(),
            session: None,
            closed_by_server: false,
        })
    }

    pub(super) fn is_dtls(&self) -> bool {
        matches!(self.client, Client::Dtls(_))
    }

    /// A DTLS server drops data until it has the client's Finished, so that is waited for.
    pub(super) fn takes_data(&self) -> bool {
        match &self.client {
            Client::Tls(client) => client.session().is_some(),
            Client::Dtls(client) => client.is_idle(),
        }
    }

    pub(super) fn is_inside_record(&self) -> bool {
        matches!(&self.client, Client::Tls(client) if client.is_inside_record())
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        match &self.client {
            Client::Tls(_) => None,
            Client::Dtls(client) => client.next_deadline(),
        }
    }

    /// Takes what the socket gave, if anything, and queues all that is to be sent.
    pub(super) fn advance(
        &mut self,
        now: Instant,
        received: Option<&mut [u8]>,
    ) -> Result<(), Error> {
        let outcome = self.receive(now, received);
        while let Some(bytes) = match &mut self.client {
            Client::Tls(client) => client.poll_transmit(&mut self.scratch),
            Client::Dtls(client) => client.poll_transmit(now, &mut self.scratch),
        } {
            self.outgoing.push_back(bytes.to_vec());
        }
        outcome
    }

    fn receive(&mut self, now: Instant, received: Option<&mut [u8]>) -> Result<(), Error> {
        match &mut self.client {
            Client::Dtls(client) => {
                let mut datagram = dtls::Datagram::new(received.unwrap_or_default());
                loop {
                    match client.poll(now, &mut datagram)? {
                        dtls::Step::Connected => self.session = client.session(),
                        dtls::Step::Data(data) => self.incoming.extend(data),
                        dtls::Step::Closed => self.closed_by_server = true,
                        dtls::Step::Idle => return Ok(()),
                        _ => {}
                    }
                }
            }
            Client::Tls(client) => {
                let mut received = received.as_deref();
                while !self.closed_by_server {
                    match (client.poll()?, &mut received) {
                        (tls::Step::Connected, _) => self.session = client.session(),
                        (tls::Step::Readable, _) => {
                            let len = client.read(&mut self.scratch);
                            self.incoming.extend(&self.scratch[..len]);
                        }
                        (tls::Step::Closed, _) => self.closed_by_server = true,
                        (tls::Step::Idle, None) => break,
                        // An empty read is the end of the stream, to the client as to the socket.
                        (tls::Step::Idle, Some(bytes)) => {
                            let len = bytes.read(client.receive_buffer()).unwrap_or(0);
                            client.received(len);
                            received = received.filter(|rest| !rest.is_empty());
                        }
                        _ => {}
                    }
                }
                Ok(())
            }
        }
    }

    /// Queues one record from the start of `data`, and says how much of it that took.
    pub(super) fn send(&mut self, data: &[u8]) -> Result<usize, SendError> {
        let (taken, record) = match &mut self.client {
            Client::Tls(client) => client.seal(data, &mut self.scratch)?,
            Client::Dtls(client) => {
                let taken = data.len().min(client.max_data());
                (taken, client.seal(&data[..taken], &mut self.scratch)?)
            }
        };
        self.outgoing.push_back(record.to_vec());
        Ok(taken)
    }

    /// The socket took `len` bytes of the first thing queued.
    pub(super) fn sent(&mut self, len: usize) {
        self.outgoing[0].drain(..len);
        self.outgoing.retain(|bytes| !bytes.is_empty());
    }

    pub(super) fn close(&mut self) {
        match &mut self.client {
            Client::Tls(client) => client.close(),
            Client::Dtls(client) => client.close(),
        }
    }
}

//! The client's handshake (RFC 8446, section 4 and appendix A.1), under either record layer.
//!
//! The record layer announces each message with [`Handshake::begin`] and passes its body, in order,
//! to [`Handshake::feed`]. Whenever [`Handshake::has_work`], it calls [`Handshake::work`] first, and
//! acts on the [`Progress`]. It must also see to it that each message came under the right keys.

mod auth;
mod chain;
mod extensions;
mod flight;
mod inbox;
mod key_share;
mod offer;
mod server_hello;
mod terms;

use rand_core::TryCryptoRng;

use self::auth::{Authenticated, Vouched};
use self::chain::{Chain, TrustedKey};
use self::flight::Answer;
pub(crate) use self::flight::{Flight, Message};
use self::inbox::Inbox;
use self::key_share::KeyShare;
use self::offer::Offer;
pub(crate) use self::offer::suite;
use self::server_hello::{PskSelected, Reply};
pub use self::terms::Session;
pub(crate) use self::terms::{ConnectionId, Terms};
use crate::config::Trust;
use crate::error::require;
use crate::provider::{Curve, Provider, RunningHash, Verifier};
use crate::schedule::{Digest, Schedule, TrafficSecrets};
use crate::wire::{Protocol, Reader, message};
use crate::{Config, ConfigError, Error, Identity, Incompatible, Misbehaviour};

/// The room that a ServerHello needs beside its key share.
const HELLO_OVERHEAD: usize = 128;

pub(crate) struct Handshake<'a, P: Provider> {
    state: State,
    offer: Offer<'a>,
    identity: Option<Identity<'a>>,
    answer: Answer,
    inbox: Inbox<'a>,
    /// The type of the message that is arriving.
    arriving: u8,
    transcript: RunningHash,
    /// The transcript's hash before the message that is arriving.
    before: Digest,
    key_share: KeyShare<P>,
    schedule: Schedule,
    verify_data: [u8; 32],
    pub(crate) terms: Terms,
}

/// A noun is the message that is awaited, and a verb is work that needs no message.
enum State {
    Begin,
    GenerateKem,
    GenerateCurve,
    Offer,
    ServerHello,
    Agree([u8; 32], Option<PskSelected>),
    EncryptedExtensions(Option<PskSelected>),
    CertificateOrRequest,
    Certificate,
    RestOfCertificate(Chain),
    CertificateVerify(TrustedKey),
    Finished(Vouched),
    Conclude(Authenticated),
    Established,
    Failed,
}

/// What the record layer must do after a step.
pub(crate) enum Progress {
    Nothing,
    /// Send this in the clear.
    Hello(Flight),
    /// Stop sending the first ClientHello. Another will follow.
    Retry,
    /// Stop sending the ClientHello, and protect both directions with these.
    HandshakeKeys(TrafficSecrets),
    /// The server is authenticated. Send this under the handshake keys, and then use these.
    Established(Flight, TrafficSecrets),
    /// The server has changed its keys, and may want the client to.
    KeyUpdate {
        requested: bool,
    },
}

impl<'a, P: Provider> Handshake<'a, P> {
    /// A handshake that does nothing until it is started or resumed.
    pub(crate) fn new(config: Config<'a>, protocol: Protocol, buffer: &'a mut [u8]) -> Self {
        Self {
            state: State::Failed,
            offer: Offer::new(config, protocol),
            identity: None,
            answer: Answer::NotAsked,
            inbox: Inbox::new(buffer),
            arriving: 0,
            transcript: RunningHash::new(),
            before: [0; 32],
            key_share: KeyShare::empty(),
            schedule: Schedule::empty(protocol),
            verify_data: [0; 32],
            terms: Terms::INITIAL,
        }
    }

    pub(crate) fn start<G>(&mut self, provider: &mut P, random: &mut G) -> Result<(), ConfigError>
    where
        G: TryCryptoRng + ?Sized,
    {
        self.offer.choose(provider)?;
        // The client's share stays while the server's, which is no longer, arrives.
        let share_room = self.offer.share_room();
        let needed = 2 * share_room + HELLO_OVERHEAD;
        require(self.inbox.buffer_mut().len() >= needed, ConfigError::Buffer)?;
        self.inbox.keep(share_room, 0..0);
        // The client is yet to be moved into place, which would leave copies of a seed inside it.
        let seed = self
            .inbox
            .buffer_mut()
            .first_chunk_mut()
            .ok_or(ConfigError::Buffer)?;
        for bytes in [&mut self.offer.random, seed] {
            (random.try_fill_bytes(bytes)).map_err(|_| ConfigError::Random)?;
        }
        self.state = State::Begin;
        Ok(())
    }

    /// Takes the seed out of the buffer, and derives the early secret.
    fn take_secrets(&mut self) -> Result<(), Error> {
        let seed = self.inbox.buffer_mut().first_chunk_mut();
        self.key_share
            .take_seed(seed.ok_or(Error::HandshakeBuffer)?);
        self.schedule.start(match self.offer.config.trust {
            Trust::Psk { key, .. } => Some(key),
            _ => None,
        });
        Ok(())
    }

    /// Carries on a session whose handshake ended before a sleep.
    pub(crate) fn resume(&mut self) {
        self.state = State::Established;
    }

    /// Wipes the secrets, and refuses all further messages.
    pub(crate) fn abandon(&mut self) {
        self.state = State::Failed;
        self.key_share = KeyShare::empty();
        self.schedule = Schedule::empty(self.offer.protocol);
        self.inbox.close();
    }

    /// Has no effect once the server has asked for a certificate.
    pub(crate) fn set_identity(&mut self, identity: Identity<'a>) {
        if self.answer == Answer::NotAsked {
            self.identity = Some(identity);
        }
    }

    pub(crate) fn config(&self) -> &Config<'a> {
        &self.offer.config
    }

    pub(crate) fn is_established(&self) -> bool {
        matches!(self.state, State::Established)
    }

    pub(crate) fn session(&self) -> Option<Session<'a>> {
        let alpn = |index| self.config().alpn.get(usize::from(index)).copied();
        self.is_established().then(|| Session {
            group: self.terms.group,
            cipher: self.terms.aead,
            alpn: self.terms.alpn.and_then(alpn),
            has_connection_id: !self.terms.connection_id.is_empty(),
        })
    }

    pub(crate) fn is_inside_message(&self) -> bool {
        self.inbox.is_open()
    }

    pub(crate) fn has_work(&self) -> bool {
        use State::*;
        matches!(
            self.state,
            Begin | GenerateKem | GenerateCurve | Offer | Agree(..) | Conclude(_)
        ) || self.inbox.has_piece()
    }

    /// A message of this type and length begins. This is the one place that says which message
    /// may come when.
    #[inline(never)]
    pub(crate) fn begin(&mut self, kind: u8, len: usize) -> Result<(), Error> {
        use message::*;
        self.inbox.open(len);
        match (&self.state, kind) {
            (State::ServerHello, SERVER_HELLO)
            | (State::EncryptedExtensions(_), ENCRYPTED_EXTENSIONS)
            | (State::CertificateOrRequest, CERTIFICATE_REQUEST)
            | (State::CertificateVerify(_), CERTIFICATE_VERIFY)
            | (State::Finished(_), FINISHED)
            | (State::Established, KEY_UPDATE) => self.inbox.expect(len)?,
            (State::CertificateOrRequest | State::Certificate, CERTIFICATE) => {
                self.state = State::RestOfCertificate(Chain::begin(&mut self.inbox)?);
            }
            // RFC 9147, section 9. The client's own id is empty, so it may not be asked for more.
            (State::Established, NEW_CONNECTION_ID) if self.terms.takes_ids => {
                self.inbox.expect(len)?;
            }
            // Tickets are never used.
            (State::Established, NEW_SESSION_TICKET) => self.inbox.skip(len)?,
            (State::ServerHello, HELLO_VERIFY_REQUEST) if self.offer.protocol == Protocol::Dtls => {
                return Err(Incompatible::Version.into());
            }
            _ => return Err(Misbehaviour::UnexpectedMessage.into()),
        }
        self.arriving = kind;
        if !self.is_established() {
            self.before = self.digest();
            self.transcript.update(&header(kind, len));
        }
        Ok(())
    }

    /// Takes the start of `body`, as much as can be taken before the next call of `work`.
    pub(crate) fn feed(&mut self, body: &[u8]) -> usize {
        let taken = self.inbox.feed(body);
        if !self.is_established() {
            self.transcript.update(taken);
        }
        taken.len()
    }

    /// Takes one step, with one costly operation at most. After an error the state is `Failed`.
    pub(crate) fn work(&mut self, provider: &mut P) -> Result<Progress, Error> {
        let (body, share) = (self.inbox.piece(), self.offer.share);
        // These constants keep a firmware from linking what its back ends rule out.
        let (has_curve, has_verifier) = (P::Curve::PRESENT, P::Verifier::PRESENT);
        self.state = match core::mem::replace(&mut self.state, State::Failed) {
            State::Begin => self.take_secrets().map(|()| State::GenerateKem)?,
            State::GenerateKem => {
                if let Some(group) = share {
                    (self.key_share).generate_kem(provider, group, self.inbox.buffer_mut())?;
                }
                State::GenerateCurve
            }
            State::GenerateCurve => {
                if let Some(group) = share.filter(|it| has_curve && it.curve_len() > 0) {
                    (self.key_share).generate_curve(provider, group, self.inbox.buffer_mut())?;
                }
                State::Offer
            }
            State::Offer => return Ok(self.send_hello()),
            State::ServerHello => return self.read_server_hello(provider),
            State::Agree(point, psk) if has_curve => {
                self.key_share.agree(provider, self.terms.group, &point)?;
                return Ok(self.derive_handshake_keys(psk));
            }
            State::EncryptedExtensions(psk) => {
                self.terms.read_extensions(&self.offer, body)?;
                psk.map_or(State::CertificateOrRequest, |psk| {
                    State::Finished(psk.into())
                })
            }
            State::CertificateOrRequest if has_verifier => {
                let scheme = self.identity.as_ref().map(|it| it.signer.scheme());
                let scheme = scheme.filter(|&it| auth::signs_handshakes(it));
                self.answer = match terms::request_admits(&self.offer, body, scheme)? {
                    true => Answer::Sign,
                    false => Answer::Decline,
                };
                State::Certificate
            }
            State::RestOfCertificate(mut chain) if has_verifier => {
                let key = chain.step(&mut self.inbox, &self.offer.config, provider.verifier())?;
                self.state = key.map_or(State::RestOfCertificate(chain), State::CertificateVerify);
                return Ok(Progress::Nothing);
            }
            State::CertificateVerify(key) if has_verifier => {
                let (bytes, offered) = (self.inbox.kept(), self.offer.schemes());
                let verifier = provider.verifier();
                let server =
                    Vouched::by_signature(key, bytes, offered, &self.before, body, verifier);
                State::Finished(server?)
            }
            State::Finished(server) => {
                State::Conclude(server.finish(&self.schedule, &self.before, body, self.digest())?)
            }
            State::Conclude(server) => return self.send_finished(server),
            State::Established => return self.read_late_message(),
            _ => return Err(Misbehaviour::UnexpectedMessage.into()),
        };
        self.inbox.close();
        Ok(Progress::Nothing)
    }

    #[inline(never)]
    fn read_server_hello(&mut self, provider: &mut P) -> Result<Progress, Error> {
        let body = self.inbox.piece();
        let progress = match server_hello::parse(&self.offer, body)? {
            Reply::Retry(retry) => {
                // Section 4.4.1: the first ClientHello's hash takes its place in the transcript.
                self.transcript = RunningHash::new();
                let hash = message::header(message::MESSAGE_HASH, self.before.len());
                let header = message::header(message::SERVER_HELLO, body.len());
                for part in [&hash[..], &self.before, &header, body] {
                    self.transcript.update(part);
                }
                self.offer.retried = Some(retry.aead);
                self.offer.share = retry.group.or(self.offer.share);
                self.state = retry.group.map_or(State::Offer, |_| State::GenerateKem);
                let cookie = retry.cookie.map_or(0..0, |it| self.inbox.range_of(it));
                self.inbox.keep(self.offer.share_room(), cookie);
                Progress::Retry
            }
            Reply::Hello(hello) => {
                let terms = &mut self.terms;
                (terms.group, terms.aead) = (hello.group, hello.aead);
                terms.connection_id = hello.connection_id;
                terms.takes_ids = !hello.connection_id.is_empty();
                let ours = self.inbox.kept();
                match (self.key_share).decapsulate(provider, hello.group, ours, hello.share)? {
                    Some(point) => {
                        self.state = State::Agree(point, hello.psk);
                        Progress::Nothing
                    }
                    None => self.derive_handshake_keys(hello.psk),
                }
            }
        };
        self.inbox.close();
        Ok(progress)
    }

    #[inline(never)]
    fn derive_handshake_keys(&mut self, psk: Option<PskSelected>) -> Progress {
        let transcript = self.digest();
        let shared = self.key_share.shared(self.terms.group);
        let secrets = self.schedule.handshake(&shared, &transcript);
        self.key_share = KeyShare::empty();
        self.inbox.keep(0, 0..0);
        self.state = State::EncryptedExtensions(psk);
        Progress::HandshakeKeys(secrets)
    }

    /// Section 4.6.
    fn read_late_message(&mut self) -> Result<Progress, Error> {
        let body = self.inbox.piece();
        let mut progress = Progress::Nothing;
        match self.arriving {
            message::KEY_UPDATE => {
                let request = Reader::new(body).last_number(1)?;
                require(request <= 1, Misbehaviour::IllegalParameter)?;
                let requested = request == 1;
                progress = Progress::KeyUpdate { requested };
            }
            message::NEW_CONNECTION_ID => self.terms.read_new_ids(body)?,
            _ => {}
        }
        self.inbox.close();
        self.state = State::Established;
        Ok(progress)
    }

    fn digest(&self) -> Digest {
        self.transcript.digest()
    }
}

//! The messages that the client sends.

use super::auth::{Authenticated, signed_content};
use super::offer::BINDERS_LEN;
use super::{Handshake, Progress, State};
use crate::Error;
use crate::provider::{Provider, RunningHash};
use crate::schedule::Schedule;
use crate::wire::{Protocol, Writer, message};

/// A message of the client's. Its body is written anew whenever it is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Message {
    ClientHello,
    /// The answer to a request that the client cannot meet (RFC 8446, section 4.4.2).
    NoCertificate,
    Certificate,
    CertificateVerify,
    Finished,
    KeyUpdate {
        request: bool,
    },
}

/// Messages that are sent together.
pub(crate) type Flight = &'static [Message];

impl Message {
    pub(crate) const fn kind(self) -> u8 {
        match self {
            Self::ClientHello => message::CLIENT_HELLO,
            Self::NoCertificate | Self::Certificate => message::CERTIFICATE,
            Self::CertificateVerify => message::CERTIFICATE_VERIFY,
            Self::Finished => message::FINISHED,
            Self::KeyUpdate { .. } => message::KEY_UPDATE,
        }
    }

    pub(crate) const fn key_update(request: bool) -> Flight {
        match request {
            true => &[Self::KeyUpdate { request: true }],
            false => &[Self::KeyUpdate { request: false }],
        }
    }
}

/// How the client answers a CertificateRequest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    NotAsked,
    Decline,
    Sign,
}

impl<P: Provider> Handshake<'_, P> {
    pub(crate) fn write_body(&self, message: Message, out: &mut Writer<'_>) {
        match (message, &self.identity) {
            (Message::ClientHello, _) => self.offer.write(self.inbox.kept(), out),
            (Message::Certificate, Some(identity)) => {
                out.opaque(1, &[]);
                out.vector(3, &|out| {
                    for certificate in identity.chain {
                        out.opaque(3, certificate);
                        out.opaque(2, &[]);
                    }
                });
            }
            (Message::CertificateVerify, Some(identity)) => {
                out.u16(identity.signer.scheme());
                out.opaque(2, self.inbox.kept());
            }
            // An empty context and an empty list.
            (Message::NoCertificate | Message::Certificate | Message::CertificateVerify, _) => {
                out.number(1 + 3, 0);
            }
            (Message::Finished, _) => out.bytes(&self.verify_data),
            (Message::KeyUpdate { request }, _) => out.u8(request.into()),
        }
    }

    pub(crate) fn body_len(&self, message: Message) -> usize {
        Writer::measure(&|out| self.write_body(message, out))
    }

    /// The message as TLS frames it, and as the transcript of either protocol has it.
    pub(crate) fn write_message(&self, message: Message, out: &mut Writer<'_>) {
        out.u8(message.kind());
        out.vector(3, &|out| self.write_body(message, out));
    }

    /// The transcript followed by the first `len` bytes of `message`.
    fn transcript_with(&self, message: Message, len: usize) -> RunningHash {
        let mut transcript = self.transcript.clone();
        Writer::hash(&mut transcript, len, &|out| {
            self.write_message(message, out)
        });
        transcript
    }

    fn append(&mut self, message: Message) {
        self.transcript = self.transcript_with(message, usize::MAX);
    }

    /// Withholds the key share from a first ClientHello that would be over `room` bytes.
    ///
    /// A DTLS server that keeps no state before the cookie cannot put fragments together. It asks
    /// for the share in the HelloRetryRequest that it sends anyway (RFC 8446, section 4.2.8).
    pub(crate) fn fit_first_hello(&mut self, room: usize) {
        if self.offer.protocol == Protocol::Dtls && self.body_len(Message::ClientHello) > room {
            self.offer.share = None;
        }
    }

    /// Completes a ClientHello whose share has been made.
    #[inline(never)]
    pub(super) fn send_hello(&mut self) -> Progress {
        if self.offer.config.is_psk() {
            // Section 4.2.11.2: the binder covers the transcript, and this hello up to the binders.
            let len = 4 + self.body_len(Message::ClientHello) - BINDERS_LEN;
            let truncated = self.transcript_with(Message::ClientHello, len);
            self.offer.binder = self.schedule.binder(&truncated.digest());
        }
        self.append(Message::ClientHello);
        self.state = State::ServerHello;
        Progress::Hello(&[Message::ClientHello])
    }

    /// Makes the last flight. With a client certificate this is a costly operation.
    #[inline(never)]
    pub(super) fn send_finished(&mut self, server: Authenticated) -> Result<Progress, Error> {
        use Message::*;
        self.inbox.keep(0, 0..0);
        let flight: Flight = match self.answer {
            Answer::NotAsked => &[Finished],
            Answer::Decline => {
                self.append(NoCertificate);
                &[NoCertificate, Finished]
            }
            Answer::Sign => {
                self.append(Certificate);
                self.sign()?;
                self.append(CertificateVerify);
                &[Certificate, CertificateVerify, Finished]
            }
        };
        self.verify_data = self.schedule.client_verify_data(&self.digest());
        let secrets = server.application_secrets(&self.schedule);
        self.schedule = Schedule::empty(self.offer.protocol);
        self.state = State::Established;
        Ok(Progress::Established(flight, secrets))
    }

    /// Leaves the signature as what the inbox keeps.
    fn sign(&mut self) -> Result<(), Error> {
        let content = signed_content(b"client", &self.digest());
        if let Some(identity) = &mut self.identity {
            let room = self.inbox.buffer_mut();
            let room = room.get_mut(..identity.signer.max_len().min(0xffff));
            let room = room.ok_or(Error::HandshakeBuffer)?;
            let len = identity.signer.sign(&content, room)?.min(room.len());
            self.inbox.keep(len, 0..0);
        }
        Ok(())
    }
}

//! The server's side of CoAP (RFC 7252), for any secure transport. It touches no socket or clock.
//!
//! Every answer to a confirmable request is piggybacked, so the server never retransmits by itself.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::time::{Duration, Instant};

use coap_lite::{CoapOption, MessageClass, MessageType, Packet, RequestType, ResponseType};
use sha2::{Digest, Sha256};
use zeroize::{Zeroize, Zeroizing};

use super::resource::{Answer, Format, RETRY_SECONDS, Resource, Secret, Status};

/// Section 4.6.
pub(crate) const MAX_REQUEST: usize = 1152;
/// Section 4.8.2.
const EXCHANGE_LIFETIME: Duration = Duration::from_secs(247);
/// A client has one request outstanding (NSTART, section 4.7), so this leaves a wide margin.
const EXCHANGES_A_SESSION: usize = 16;
const MAX_SESSIONS: usize = 4096;

/// The latest exchanges of each secure session `S`.
///
/// A duplicate gets the first answer again (section 4.5): one response, sent twice to the same
/// session. A request that is no longer remembered is served afresh, as section 4.5 allows for
/// idempotent methods. So bytes never appear in two different responses.
pub(crate) struct Exchanges<S> {
    sessions: HashMap<S, VecDeque<Exchange>>,
    /// For answers to non-confirmable requests.
    next_id: u16,
}

struct Exchange {
    /// Of the whole request, so that an id that is used again for another is not a duplicate.
    digest: [u8; 32],
    began: Instant,
    /// None while the source is being read, or if a duplicate is to be ignored.
    reply: Option<Secret>,
}

pub(crate) enum Step {
    Ignore,
    Reply(Secret),
    /// Answer this, and give the answer to [`Exchanges::finish`].
    Serve(Resource, Request),
}

pub(crate) struct Request {
    digest: [u8; 32],
    confirmable: bool,
    id: u16,
    token: Vec<u8>,
    /// The longest datagram that the transport takes.
    room: usize,
}

/// Why a request reaches no resource.
enum Rejection {
    Answer(Answer),
    Coap(ResponseType, &'static str),
}

/// Whether a datagram begins as a request does: version 1, confirmable or not.
pub(crate) fn is_request(datagram: &[u8]) -> bool {
    matches!(datagram, [0x40..=0x5f, _, _, _, ..])
}

impl<S: Copy + Eq + Hash> Exchanges<S> {
    pub(crate) fn new(first_id: u16) -> Self {
        Self {
            sessions: HashMap::new(),
            next_id: first_id,
        }
    }

    /// No reply is longer than `room`, if that is at least 32.
    pub(crate) fn receive(&mut self, now: Instant, from: S, datagram: &[u8], room: usize) -> Step {
        if !is_request(datagram) {
            return Step::Ignore;
        }
        let digest = Sha256::digest(datagram).into();
        if let Some(earlier) = self.find(from, digest) {
            return earlier.reply.clone().map_or(Step::Ignore, Step::Reply);
        }
        let confirmable = datagram[0] & 0x10 == 0;
        let Some(packet) = parse(datagram) else {
            // This is also the answer to a ping (sections 4.2 and 4.3).
            let reset = vec![0x70, 0, datagram[2], datagram[3]];
            return match confirmable {
                true => Step::Reply(Zeroizing::new(reset)),
                false => Step::Ignore,
            };
        };
        let request = Request {
            digest,
            confirmable,
            id: packet.header.message_id,
            token: packet.get_token().to_vec(),
            room,
        };
        self.remember(now, from, digest);
        match route(&packet, datagram.len()) {
            Ok(resource) => Step::Serve(resource, request),
            Err(Rejection::Answer(answer)) => Step::Reply(self.finish(from, request, answer)),
            // Section 5.4.1.
            Err(Rejection::Coap(ResponseType::BadOption, _)) if !confirmable => Step::Ignore,
            Err(Rejection::Coap(code, text)) => {
                let answer = Answer::text(Status::BadRequest, text);
                Step::Reply(self.reply(from, &request, code, answer))
            }
        }
    }

    /// Returns the datagram to send.
    pub(crate) fn finish(&mut self, to: S, request: Request, answer: Answer) -> Secret {
        let code = match answer.status {
            Status::Ok => ResponseType::Content,
            Status::BadRequest => ResponseType::BadRequest,
            Status::NotFound => ResponseType::NotFound,
            Status::MethodNotAllowed => ResponseType::MethodNotAllowed,
            Status::TooLarge => ResponseType::RequestEntityTooLarge,
            Status::RateLimited => ResponseType::TooManyRequests,
            Status::Unavailable => ResponseType::ServiceUnavailable,
        };
        self.reply(to, &request, code, answer)
    }

    /// For a session that has ended or been replaced.
    pub(crate) fn forget(&mut self, session: S) {
        self.sessions.remove(&session);
    }

    /// Wipes the answers that no duplicate can ask for any more.
    pub(crate) fn expire(&mut self, now: Instant) {
        self.sessions.retain(|_, exchanges| {
            exchanges.retain(|it| now.duration_since(it.began) < EXCHANGE_LIFETIME);
            !exchanges.is_empty()
        });
    }

    fn find(&mut self, session: S, digest: [u8; 32]) -> Option<&mut Exchange> {
        let mut exchanges = self.sessions.get_mut(&session)?.iter_mut();
        exchanges.find(|exchange| exchange.digest == digest)
    }

    fn remember(&mut self, began: Instant, session: S, digest: [u8; 32]) {
        if self.sessions.len() < MAX_SESSIONS || self.sessions.contains_key(&session) {
            let exchanges = self.sessions.entry(session).or_default();
            exchanges.truncate(EXCHANGES_A_SESSION - 1);
            exchanges.push_front(Exchange {
                digest,
                began,
                reply: None,
            });
        }
    }

    fn reply(&mut self, to: S, request: &Request, code: ResponseType, answer: Answer) -> Secret {
        let id = if request.confirmable {
            request.id
        } else {
            self.next_id = self.next_id.wrapping_add(1);
            self.next_id
        };
        let mut reply = encode(request, id, code, &answer);
        if reply.len() > request.room {
            let (code, shorter) = match answer.status {
                Status::Ok => {
                    let text = "too long for the MTU";
                    let answer = Answer::text(Status::BadRequest, text);
                    (ResponseType::BadRequest, answer)
                }
                status => (code, Answer::text(status, "")),
            };
            reply = encode(request, id, code, &shorter);
            reply.truncate(request.room);
        }
        if let Some(exchange) = self.find(to, request.digest) {
            exchange.reply = request.confirmable.then(|| reply.clone());
        }
        reply
    }
}

/// A well-formed request. Of one that is too long, only the header and the token.
fn parse(datagram: &[u8]) -> Option<Packet> {
    let datagram = match datagram.len() {
        ..=MAX_REQUEST => datagram,
        _ => &datagram[..4 + usize::from(datagram[0] & 15)],
    };
    let packet = Packet::from_bytes(datagram).ok()?;
    // `coap-lite` lets a payload marker without a payload pass, and does not write it back.
    let whole = packet.to_bytes_unlimited().ok()?.len() == datagram.len();
    (whole && matches!(datagram[1], 1..32)).then_some(packet)
}

fn route(packet: &Packet, len: usize) -> Result<Resource, Rejection> {
    let too_large = |text| Err(Rejection::Answer(Answer::text(Status::TooLarge, text)));
    if len > MAX_REQUEST {
        return too_large("a request is at most 1152 bytes");
    } else if !packet.options().all(|(&number, values)| {
        number & 1 == 0 || is_understood(number.into(), values.iter().map(Vec::len))
    }) {
        let text = "a critical option is unknown or malformed";
        return Err(Rejection::Coap(ResponseType::BadOption, text));
    } else if packet.header.code != MessageClass::Request(RequestType::Get) {
        return Err(Rejection::Answer(Answer::only_get()));
    } else if !packet.payload.is_empty() {
        return too_large("a GET has no payload");
    }
    // Proxy-Uri takes the place of the path (section 5.10.2). Its scheme and host are never used.
    let proxy_uri = packet.get_first_option(CoapOption::ProxyUri);
    let resource = match proxy_uri.map(|uri| http::Uri::try_from(&uri[..])) {
        Some(Ok(uri)) if uri.scheme().is_some() => Resource::from_path(uri.path()),
        Some(_) => None,
        None => {
            let path = packet.get_option(CoapOption::UriPath).into_iter().flatten();
            Resource::from_segments(path.map(Vec::as_slice))
        }
    };
    let proxied = proxy_uri.or(packet.get_first_option(CoapOption::ProxyScheme));
    let resource = resource.ok_or_else(|| match proxied {
        Some(_) => Rejection::Coap(ResponseType::ProxyingNotSupported, "nothing is forwarded"),
        None => Rejection::Answer(Answer::not_found()),
    })?;
    let accept = packet.get_first_option(CoapOption::Accept);
    let accept = accept.map(|it| it.iter().fold(0, |sum, &byte| sum << 8 | u16::from(byte)));
    if accept.is_some_and(|format| format != resource.format() as u16) {
        return Err(Rejection::Coap(ResponseType::NotAcceptable, ""));
    }
    Ok(resource)
}

/// The critical options that are served, with the lengths and repeats of section 5.10.
fn is_understood(option: CoapOption, mut lens: impl ExactSizeIterator<Item = usize>) -> bool {
    let (allowed, repeatable) = match option {
        CoapOption::UriPath | CoapOption::UriQuery => (0..=255, true),
        CoapOption::UriHost | CoapOption::ProxyScheme => (1..=255, false),
        CoapOption::UriPort | CoapOption::Accept => (0..=2, false),
        CoapOption::ProxyUri => (1..=1034, false),
        _ => return false,
    };
    (repeatable || lens.len() == 1) && lens.all(|len| allowed.contains(&len))
}

fn encode(request: &Request, id: u16, code: ResponseType, answer: &Answer) -> Secret {
    let mut packet = Packet::new();
    packet.header.set_type(match request.confirmable {
        true => MessageType::Acknowledgement,
        false => MessageType::NonConfirmable,
    });
    (packet.header.code, packet.header.message_id) = (MessageClass::Response(code), id);
    packet.set_token(request.token.clone());
    // Text is a diagnostic payload, which has no format (section 5.5.2).
    if answer.format != Format::Text {
        packet.add_option(CoapOption::ContentFormat, vec![answer.format as u8]);
    }
    // Without the option, a proxy could hand the answer out again for a minute (section 5.10.5).
    let max_age = answer.asks_to_retry().then_some(RETRY_SECONDS);
    packet.add_option(CoapOption::MaxAge, Vec::from_iter(max_age));
    packet.payload = answer.body.to_vec();
    let reply = packet.to_bytes_unlimited().expect("there is no limit");
    packet.payload.zeroize();
    Zeroizing::new(reply)
}

//! Follows handshakes by their session ids. Nothing here is authenticated.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use hybrid_kem::wire::{Fragment, Header, Hello, Lacking, Packet, message_len};
use hybrid_kem::{DropReason, OVERHEAD};

use super::capture::Route;

/// Fragments begin at multiples of this.
const UNIT: usize = 32;
/// What a FRAG adds to its data.
const FRAG_OVERHEAD: usize = 24;

#[derive(Default)]
pub(super) struct Story {
    attempts: Vec<Attempt>,
    /// For each session id: its attempt, and the node that receives under it.
    sids: HashMap<u32, (usize, Side)>,
    /// The records and fragments under session ids whose handshakes were not captured.
    strays: BTreeMap<u32, usize>,
}

#[derive(Clone, Copy)]
enum Side {
    Initiator,
    Responder,
}

struct Attempt {
    hello: Hello,
    route: Option<Route>,
    hellos: usize,
    cookie: bool,
    open: bool,
    /// The responder said at some point that it had no such slot or session.
    gone: bool,
    /// For each Noise message: the length of the data seen in each unit.
    messages: [BTreeMap<usize, usize>; 4],
    /// By the side that received them.
    records: [usize; 2],
    epoch: u16,
}

/// Splits the fragments that segmentation offload shows to a capture as one long datagram.
pub(super) fn separate(datagram: &[u8]) -> Vec<&[u8]> {
    let Ok(Packet::Fragment(first)) = Packet::parse(datagram) else {
        return vec![datagram];
    };
    let mut lengths = (UNIT..first.data.len().saturating_sub(FRAG_OVERHEAD)).step_by(UNIT);
    let follows = |&len: &usize| {
        matches!(Packet::parse(&datagram[FRAG_OVERHEAD + len..]), Ok(Packet::Fragment(next))
            if (next.number, next.sid) == (first.number, first.sid)
                && usize::from(next.offset) == usize::from(first.offset) + len)
    };
    let stride = lengths
        .find(follows)
        .map_or(datagram.len(), |len| FRAG_OVERHEAD + len);
    datagram.chunks(stride).collect()
}

impl Story {
    /// Takes note of a datagram, and says what it is.
    pub(super) fn tell(
        &mut self,
        datagram: &[u8],
        route: Option<Route>,
    ) -> Result<String, DropReason> {
        Ok(match Packet::parse(datagram)? {
            Packet::Hello(hello) => {
                self.begin(hello, route).1.hellos += 1;
                let Hello {
                    initiator,
                    responder,
                    suite,
                    mtu,
                    sid,
                    ..
                } = hello;
                format!(
                    "HELLO    {initiator} dials {responder} under {suite}, MTU {mtu}, session {sid:08x}"
                )
            }
            Packet::Cookie(cookie) => {
                let (own, theirs) = (cookie.responder_sid, cookie.initiator_sid);
                if let Some(&(index, Side::Initiator)) = self.sids.get(&theirs) {
                    self.attempts[index].cookie = true;
                    self.sids.entry(own).or_insert((index, Side::Responder));
                }
                format!(
                    "COOKIE   answers session {theirs:08x} with {own:08x}, MTU {}",
                    cookie.mtu
                )
            }
            Packet::Open(open) => {
                let (index, attempt) = self.begin(open.hello, route);
                (attempt.hello, attempt.open) = (open.hello, true);
                self.sids
                    .insert(open.responder_sid, (index, Side::Responder));
                format!(
                    "OPEN     {} asks for slot {:08x}",
                    open.hello.initiator, open.responder_sid
                )
            }
            Packet::Fragment(fragment) => self.fragment(&fragment),
            Packet::Record(header) => self.record(&header, datagram.len() - OVERHEAD),
            Packet::Query(query) => format!(
                "QUERY    {} asks whether {} still has session {:08x}",
                query.asker, query.peer, query.peer_sid
            ),
            Packet::Answer(answer) if answer.here => {
                format!("HERE     answers session {:08x}", answer.sid)
            }
            Packet::Answer(answer) => {
                if let Some((attempt, _)) = self.find(answer.sid) {
                    attempt.gone = true;
                }
                format!("GONE     answers session {:08x}", answer.sid)
            }
            Packet::Missing(missing) => {
                let Lacking {
                    number,
                    size,
                    bitmap,
                    ..
                } = missing.lacking;
                let units: u32 = bitmap.iter().map(|byte| byte.count_ones()).sum();
                format!(
                    "MISSING  {units} units of message {number}, in datagrams up to {size}, to session {:08x}",
                    missing.sid
                )
            }
            _ => return Err(DropReason::UnknownType),
        })
    }

    fn begin(&mut self, hello: Hello, route: Option<Route>) -> (usize, &mut Attempt) {
        let known = self.sids.get(&hello.sid).map(|known| known.0);
        let same = |&index: &usize| {
            let old = self.attempts[index].hello;
            (old.sid, old.initiator) == (hello.sid, hello.initiator)
        };
        let index = known.filter(same).unwrap_or(self.attempts.len());
        if index == self.attempts.len() {
            self.sids.insert(hello.sid, (index, Side::Initiator));
            self.attempts.push(Attempt {
                hello,
                route,
                hellos: 0,
                cookie: false,
                open: false,
                gone: false,
                messages: Default::default(),
                records: [0; 2],
                epoch: 0,
            });
        }
        (index, &mut self.attempts[index])
    }

    fn find(&mut self, sid: u32) -> Option<(&mut Attempt, Side)> {
        let Some(&(index, side)) = self.sids.get(&sid) else {
            *self.strays.entry(sid).or_default() += 1;
            return None;
        };
        Some((&mut self.attempts[index], side))
    }

    fn fragment(&mut self, fragment: &Fragment<'_>) -> String {
        let (number, sid, start) = (fragment.number, fragment.sid, usize::from(fragment.offset));
        let end = start + fragment.data.len();
        let whole = self.find(sid).and_then(|(attempt, _)| {
            let len = message_len(attempt.hello.suite, number)?;
            let units = attempt
                .messages
                .get_mut(usize::from(number).checked_sub(1)?)?;
            if end <= len && start.is_multiple_of(UNIT) {
                units.extend((start / UNIT..).zip(fragment.data.chunks(UNIT).map(<[u8]>::len)));
            }
            Some(format!(" of {len}"))
        });
        let whole = whole.unwrap_or_default();
        format!("FRAG     message {number}, bytes {start}..{end}{whole}, to session {sid:08x}")
    }

    fn record(&mut self, header: &Header, len: usize) -> String {
        let &Header {
            epoch,
            counter,
            sid,
            ..
        } = header;
        if let Some((attempt, side)) = self.find(sid) {
            attempt.records[side as usize] += 1;
            attempt.epoch = attempt.epoch.max(epoch);
        }
        // What a control record says is encrypted, but its length narrows that down.
        let kind = match (header.control, len) {
            _ if header.messages => format!("MESSAGES {len} bytes of frames"),
            (false, _) => format!("DATA     {len} bytes"),
            (true, ..=1) => "CONTROL  confirm, ack, rekey request or close".into(),
            (true, ..=13) => "CONTROL  ack, or what is missing of a rekey".into(),
            (true, _) => "CONTROL  rekey fragment or size probe".into(),
        };
        format!("{kind}, epoch {epoch}, counter {counter}, to session {sid:08x}")
    }
}

impl Attempt {
    fn outcome(&self) -> String {
        let [back, forth] = self.records;
        if back > 0 {
            let epoch = self.epoch;
            return format!(
                "up: {forth} records from the initiator and {back} back, in epochs up to {epoch}"
            );
        } else if forth > 0 {
            return "stopped after the last message: no record came back, so the responder does \
                    not have the same keys, has revoked the initiator, or the reply was lost"
                .into();
        } else if !self.open && !self.cookie {
            return format!(
                "stopped at HELLO: {} sent and none answered. Check the address, both ids, the \
                 suite and the key or root, and that the initiator is not revoked",
                self.hellos
            );
        } else if !self.open {
            return "stopped at COOKIE: no OPEN followed. Check that replies reach the initiator"
                .into();
        }
        for (number, units) in (1..).zip(&self.messages) {
            let Some(len) = message_len(self.hello.suite, number) else {
                break;
            };
            let seen: usize = units.values().sum();
            let why = match (seen, number) {
                _ if seen >= len => continue,
                (1.., _) | (_, 1) => "Check the path's MTU, and for loss",
                (_, 2) => {
                    "The responder is full or restarted, the initiator's address changed, or message 1 was lost or refused"
                }
                (_, 3) => "Message 2 was lost, or the initiator refuses the responder's credential",
                _ => "Message 3 was lost, or the responder refuses the initiator's credential",
            };
            return format!(
                "stopped at message {number}: {seen} of its {len} bytes were seen. {why}"
            );
        }
        "stopped after the last message: it was lost, or the initiator found it not authentic"
            .into()
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for attempt in &self.attempts {
            let Hello {
                initiator,
                responder,
                suite,
                ..
            } = attempt.hello;
            write!(f, "{initiator} to {responder}, {suite}")?;
            if let Some([from, to]) = attempt.route {
                write!(f, ", {from} > {to}")?;
            }
            writeln!(f, "\n    {}", attempt.outcome())?;
            if attempt.gone {
                writeln!(
                    f,
                    "    the responder answered GONE: it had restarted, ended the session, or missed OPEN"
                )?;
            }
        }
        for (sid, count) in &self.strays {
            writeln!(
                f,
                "session {sid:08x}\n    {count} datagrams; its handshake is not in the capture"
            )?;
        }
        if self.attempts.is_empty() && self.strays.is_empty() {
            writeln!(f, "no handshake or session was found")?;
        }
        Ok(())
    }
}

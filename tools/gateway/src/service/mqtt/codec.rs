//! MQTT 5 and 3.1.1 behind one set of packets. Section numbers are those of MQTT 5.0.
//!
//! The packets are `rumqttc`'s, but not the event loop. In 0.25 that keeps a packet id collision
//! across a reconnection and then publishes no more, reads a packet of any size whole, and does not
//! say which publication an acknowledgement is for.

use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use rumqttc::mqttbytes::{self as old, v4};
use rumqttc::v5::mqttbytes::{self as new, v5};

/// How much of a packet is kept: the longest downlink, and more than its properties should take.
const MAX_KEPT: usize = 1 << 18;
/// How long the broker keeps a session's subscription and downlinks for a gateway that is away.
const SESSION_SECONDS: u32 = 7 * 24 * 3600;
/// A broker drops what its own queue cannot hold, so it may send nearly any number unacknowledged.
const RECEIVE_MAXIMUM: u16 = 60_000;
const PUBLISH: u8 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Version {
    V5,
    V311,
}

pub(super) enum Incoming {
    Accepted(Terms),
    /// The broker lacks MQTT 5.
    WrongVersion,
    /// The broker keeps no retained messages.
    NoRetain,
    Publish(Publish),
    /// With the reason, if it refuses the publication.
    PubAck(u16, Option<String>),
    /// With whether it grants the subscription.
    SubAck(u16, bool),
    Pong,
    Other,
}

/// What CONNACK says of the broker (3.2.2.3).
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub(super) receive_maximum: Option<u16>,
    pub(super) max_packet: Option<u32>,
    pub(super) keep_alive: Option<u16>,
}

#[derive(Default)]
pub(super) struct Publish {
    pub(super) topic: String,
    /// It has one at QoS 1.
    pub(super) id: Option<u16>,
    pub(super) dup: bool,
    pub(super) retain: bool,
    /// A payload that is too long for any purpose of ours comes cut short.
    pub(super) payload: Bytes,
    pub(super) expiry: Option<u32>,
    pub(super) correlation: Bytes,
    /// Sent as a user property, unless it is empty.
    pub(super) name: String,
}

pub(super) struct Connect<'a> {
    pub(super) client_id: &'a str,
    pub(super) keep_alive: u16,
    pub(super) login: Option<(&'a str, &'a str)>,
    pub(super) will: Option<&'a Publish>,
}

/// The bytes from and to one connection.
pub(super) struct Codec {
    pub(super) version: Version,
    pub(super) input: BytesMut,
    pub(super) output: BytesMut,
    /// What is still to come of a packet that was cut short.
    skip: usize,
    /// How many PINGREQs have been written.
    pub(super) pings: u64,
}

impl Codec {
    pub(super) fn new(version: Version) -> Self {
        Self {
            version,
            input: BytesMut::new(),
            output: BytesMut::new(),
            skip: 0,
            pings: 0,
        }
    }

    pub(super) fn read(&mut self) -> Result<Option<Incoming>> {
        let Some(mut frame) = self.frame()? else {
            return Ok(None);
        };
        let malformed = |error: &dyn std::fmt::Display| anyhow!("a packet is malformed: {error}");
        Ok(Some(match self.version {
            // The answer of an earlier broker to a version that it lacks (3.1.1, section 3.1.2.2).
            Version::V5 if frame[..] == [0x20, 2, 0, 1] => Incoming::WrongVersion,
            // `rumqttc` cannot read a DISCONNECT that leaves out its properties.
            Version::V5 if frame.first() == Some(&0xe0) => {
                bail!(
                    "the broker hung up with reason {:#04x}",
                    frame.get(2).unwrap_or(&0)
                )
            }
            Version::V5 => {
                from_v5(v5::Packet::read(&mut frame, None).map_err(|it| malformed(&it))?)?
            }
            Version::V311 => {
                from_v4(v4::Packet::read(&mut frame, usize::MAX).map_err(|it| malformed(&it))?)?
            }
        }))
    }

    /// A whole packet. We state no maximum packet size, because a broker drops what is over it in
    /// silence (3.1.2.11.4). A long PUBLISH is cut short as it arrives instead, and so can be refused.
    fn frame(&mut self) -> Result<Option<BytesMut>> {
        let skipped = self.skip.min(self.input.len());
        self.input.advance(skipped);
        self.skip -= skipped;
        // The remaining length has one to four bytes (1.5.5).
        let length = self
            .input
            .get(1..self.input.len().min(5))
            .unwrap_or_default();
        let Some(last) = length.iter().position(|byte| byte & 0x80 == 0) else {
            anyhow::ensure!(length.len() < 4, "a packet's length is malformed");
            return Ok(None);
        };
        let digits = length[..=last].iter().rev();
        let (head, len) = (
            last + 2,
            digits.fold(0, |sum, it| sum << 7 | usize::from(it & 0x7f)),
        );
        if self.input.len() < head + len.min(MAX_KEPT) {
            return Ok(None);
        } else if len <= MAX_KEPT {
            return Ok(Some(self.input.split_to(head + len)));
        }
        anyhow::ensure!(self.input[0] >> 4 == PUBLISH, "a packet has {len} bytes");
        let mut frame = BytesMut::from(&[self.input[0], 0x80, 0x80, (MAX_KEPT >> 14) as u8][..]);
        frame.put(&self.input.split_to(head + MAX_KEPT)[head..]);
        self.skip = len - MAX_KEPT;
        Ok(Some(frame))
    }

    fn write(
        &mut self,
        new: impl FnOnce() -> v5::Packet,
        old: impl FnOnce() -> v4::Packet,
    ) -> Result<()> {
        match self.version {
            Version::V5 => new().write(&mut self.output, None)?,
            Version::V311 => old().write(&mut self.output, usize::MAX)?,
        };
        Ok(())
    }

    /// The session is a persistent one.
    pub(super) fn connect(&mut self, it: &Connect<'_>) -> Result<()> {
        let new = || {
            let connect = v5::Connect {
                keep_alive: it.keep_alive,
                client_id: it.client_id.into(),
                clean_start: false,
                properties: Some(v5::ConnectProperties {
                    session_expiry_interval: Some(SESSION_SECONDS),
                    receive_maximum: Some(RECEIVE_MAXIMUM),
                    ..v5::ConnectProperties::new()
                }),
            };
            let will = it.will.map(|will| {
                let qos = new::QoS::AtLeastOnce;
                v5::LastWill::new(&will.topic, will.payload.clone(), qos, will.retain, None)
            });
            v5::Packet::Connect(connect, will, it.login.map(|it| v5::Login::new(it.0, it.1)))
        };
        let old = || {
            v4::Packet::Connect(v4::Connect {
                keep_alive: it.keep_alive,
                clean_session: false,
                last_will: it.will.map(|will| {
                    let qos = old::QoS::AtLeastOnce;
                    v4::LastWill::new(&will.topic, will.payload.clone(), qos, will.retain)
                }),
                login: it.login.map(|it| v4::Login::new(it.0, it.1)),
                ..v4::Connect::new(it.client_id)
            })
        };
        self.write(new, old)
    }

    pub(super) fn publish(&mut self, it: &Publish) -> Result<()> {
        let new = || {
            let name = (!it.name.is_empty()).then(|| ("name".into(), it.name.clone()));
            v5::Packet::Publish(v5::Publish {
                dup: it.dup,
                qos: it
                    .id
                    .map_or(new::QoS::AtMostOnce, |_| new::QoS::AtLeastOnce),
                retain: it.retain,
                topic: it.topic.clone().into(),
                pkid: it.id.unwrap_or(0),
                payload: it.payload.clone(),
                properties: Some(v5::PublishProperties {
                    correlation_data: Some(it.correlation.clone()).filter(|it| !it.is_empty()),
                    message_expiry_interval: it.expiry,
                    user_properties: Vec::from_iter(name),
                    ..Default::default()
                }),
            })
        };
        let old = || {
            v4::Packet::Publish(v4::Publish {
                dup: it.dup,
                qos: it
                    .id
                    .map_or(old::QoS::AtMostOnce, |_| old::QoS::AtLeastOnce),
                retain: it.retain,
                topic: it.topic.clone(),
                pkid: it.id.unwrap_or(0),
                payload: it.payload.clone(),
            })
        };
        self.write(new, old)
    }

    /// A subscription to `commands` is at QoS 1. Under MQTT 5 it gets no retained message from before
    /// it, and sees which of the others were published as retained (3.8.3.1).
    pub(super) fn subscribe(&mut self, id: u16, filter: &str, commands: bool) -> Result<()> {
        let new = || {
            let mut filter = v5::Filter::new(filter, new::QoS::AtMostOnce);
            if commands {
                (filter.qos, filter.preserve_retain) = (new::QoS::AtLeastOnce, true);
                filter.retain_forward_rule = v5::RetainForwardRule::Never;
            }
            let subscribe = v5::Subscribe::new(filter, None);
            v5::Packet::Subscribe(v5::Subscribe {
                pkid: id,
                ..subscribe
            })
        };
        let old = || {
            let qos = if commands {
                old::QoS::AtLeastOnce
            } else {
                old::QoS::AtMostOnce
            };
            v4::Packet::Subscribe(v4::Subscribe {
                pkid: id,
                ..v4::Subscribe::new(filter, qos)
            })
        };
        self.write(new, old)
    }

    pub(super) fn unsubscribe(&mut self, pkid: u16, filter: &str) -> Result<()> {
        self.write(
            || {
                v5::Packet::Unsubscribe(v5::Unsubscribe {
                    pkid,
                    ..v5::Unsubscribe::new(filter, None)
                })
            },
            || {
                v4::Packet::Unsubscribe(v4::Unsubscribe {
                    pkid,
                    ..v4::Unsubscribe::new(filter)
                })
            },
        )
    }

    pub(super) fn acknowledge(&mut self, id: u16) -> Result<()> {
        self.write(
            || v5::Packet::PubAck(v5::PubAck::new(id, None)),
            || v4::Packet::PubAck(v4::PubAck::new(id)),
        )
    }

    pub(super) fn ping(&mut self) -> Result<()> {
        self.pings += 1;
        self.write(|| v5::Packet::PingReq(v5::PingReq), || v4::Packet::PingReq)
    }

    pub(super) fn disconnect(&mut self) -> Result<()> {
        let reason = v5::DisconnectReasonCode::NormalDisconnection;
        self.write(
            || v5::Packet::Disconnect(v5::Disconnect::new(reason)),
            || v4::Packet::Disconnect,
        )
    }
}

fn from_v5(packet: v5::Packet) -> Result<Incoming> {
    use v5::{ConnectReturnCode as Code, PubAckReason, SubscribeReasonCode};
    Ok(match packet {
        v5::Packet::ConnAck(ack) => match (ack.code, ack.properties) {
            (Code::Success, Some(it)) if it.max_qos == Some(0) => bail!("the broker lacks QoS 1"),
            (Code::Success, it) => Incoming::Accepted(it.map_or(Terms::default(), |it| Terms {
                receive_maximum: it.receive_max,
                max_packet: it.max_packet_size,
                keep_alive: it.server_keep_alive,
            })),
            (Code::UnsupportedProtocolVersion, _) => Incoming::WrongVersion,
            (Code::RetainNotSupported, _) => Incoming::NoRetain,
            (code, _) => bail!("the broker refuses the connection: {code:?}"),
        },
        v5::Packet::Publish(it) => {
            let properties = it.properties.unwrap_or_default();
            Incoming::Publish(Publish {
                topic: String::from_utf8_lossy(&it.topic).into(),
                id: (it.qos != new::QoS::AtMostOnce).then_some(it.pkid),
                dup: it.dup,
                retain: it.retain,
                payload: it.payload,
                expiry: properties.message_expiry_interval,
                correlation: properties.correlation_data.unwrap_or_default(),
                name: String::new(),
            })
        }
        v5::Packet::PubAck(ack) => {
            let taken = matches!(
                ack.reason,
                PubAckReason::Success | PubAckReason::NoMatchingSubscribers
            );
            Incoming::PubAck(ack.pkid, (!taken).then(|| format!("{:?}", ack.reason)))
        }
        v5::Packet::SubAck(ack) => {
            let granted = matches!(ack.return_codes[..], [SubscribeReasonCode::Success(_)]);
            Incoming::SubAck(ack.pkid, granted)
        }
        v5::Packet::PingResp(_) => Incoming::Pong,
        _ => Incoming::Other,
    })
}

fn from_v4(packet: v4::Packet) -> Result<Incoming> {
    Ok(match packet {
        v4::Packet::ConnAck(ack) => match ack.code {
            v4::ConnectReturnCode::Success => Incoming::Accepted(Terms::default()),
            code => bail!("the broker refuses the connection: {code:?}"),
        },
        v4::Packet::Publish(it) => Incoming::Publish(Publish {
            topic: it.topic,
            id: (it.qos != old::QoS::AtMostOnce).then_some(it.pkid),
            dup: it.dup,
            retain: it.retain,
            payload: it.payload,
            ..Publish::default()
        }),
        v4::Packet::PubAck(ack) => Incoming::PubAck(ack.pkid, None),
        v4::Packet::SubAck(ack) => {
            let granted = matches!(ack.return_codes[..], [v4::SubscribeReasonCode::Success(_)]);
            Incoming::SubAck(ack.pkid, granted)
        }
        v4::Packet::PingResp => Incoming::Pong,
        _ => Incoming::Other,
    })
}

impl FromStr for Version {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "5" | "5.0" => Ok(Self::V5),
            "3.1.1" => Ok(Self::V311),
            _ => bail!("the MQTT version is \"5\" or \"3.1.1\""),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::{Rng, SeedableRng};

    use super::*;

    fn encode(version: Version, lens: &[usize]) -> BytesMut {
        let mut codec = Codec::new(version);
        for (id, &len) in (1..).zip(lens) {
            let publish = Publish {
                topic: "pqlink/0000000000000001/downlink".into(),
                id: Some(id),
                payload: vec![id as u8; len].into(),
                expiry: Some(60),
                correlation: "tag".into(),
                name: "name".into(),
                ..Publish::default()
            };
            codec.publish(&publish).unwrap();
        }
        codec.output
    }

    #[test]
    fn a_long_publication_takes_bounded_memory_and_spoils_none_after_it() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for version in [Version::V5, Version::V311] {
            let lens = [0, 127, 65_000, MAX_KEPT, 20 << 20, 5];
            let (mut stream, mut codec) = (encode(version, &lens), Codec::new(version));
            let mut seen = Vec::new();
            while !stream.is_empty() {
                let len = stream.len().min(1 << (rng.next_u32() % 16));
                codec.input.put(stream.split_to(len));
                assert!(codec.input.len() < 2 * MAX_KEPT);
                while let Some(Incoming::Publish(it)) = codec.read().unwrap() {
                    assert!(it.payload.iter().all(|&byte| Some(byte.into()) == it.id));
                    seen.push(it.payload.len().min(100_000));
                }
            }
            assert_eq!(seen, lens.map(|len| len.min(100_000)));
        }
    }

    #[test]
    fn damaged_packets_end_in_an_error_or_a_wait() {
        let (mut rng, mut errors) = (ChaCha8Rng::seed_from_u64(2), 0);
        for version in [Version::V5, Version::V311]
            .into_iter()
            .cycle()
            .take(200_000)
        {
            let mut codec = Codec::new(version);
            codec.input = encode(version, &[3, 0]);
            codec.input[0] = rng.next_u32() as u8;
            for _ in 0..rng.next_u32() % 8 {
                let at = rng.next_u32() as usize % codec.input.len();
                codec.input[at] = rng.next_u32() as u8 >> (rng.next_u32() % 8);
            }
            let mut reads = std::iter::repeat_with(|| codec.read()).take(200);
            let end = reads.find(|read| !matches!(read, Ok(Some(_))));
            errors += u32::from(end.expect("each read takes bytes").is_err());
        }
        assert!(errors > 50_000);
    }
}

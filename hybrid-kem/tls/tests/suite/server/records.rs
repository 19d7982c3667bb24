//! The server's two record layers.

use std::collections::BTreeMap;

use super::keys::Keys;
use super::{Bytes, Server, vector};
use crate::end::Transport;

pub(crate) const ALERT: u8 = 21;
pub(crate) const HANDSHAKE: u8 = 22;
pub(crate) const DATA: u8 = 23;
pub(crate) const ACK: u8 = 26;

#[derive(Default)]
pub(super) struct Records {
    pub(super) reading: Vec<Keys>,
    pub(super) writing: Vec<Keys>,
    /// The epoch of what is sent next.
    pub(super) epoch: u64,
    plain_sequence: u64,
    sent_messages: u16,
    received_messages: usize,
    stream: Vec<u8>,
    partial: BTreeMap<usize, (u8, Vec<Option<u8>>)>,
    /// The fragments that the client has not acknowledged: epoch, record numbers and bytes.
    pub(super) unacknowledged: Vec<(u64, Vec<u64>, Vec<u8>)>,
    pub(super) to_acknowledge: Vec<(u64, u64)>,
}

impl Server {
    /// A record in the current epoch.
    pub(crate) fn record(&mut self, kind: u8, content: &[u8]) -> Vec<u8> {
        self.record_in(self.records.epoch, kind, content).1
    }

    pub(crate) fn record_in(&mut self, epoch: u64, kind: u8, content: &[u8]) -> (u64, Vec<u8>) {
        let (is_tls, records) = (self.transport == Transport::Tls, &mut self.records);
        let Some(keys) = records.writing.iter_mut().find(|keys| keys.epoch == epoch) else {
            let sequence = records.plain_sequence;
            records.plain_sequence += 1;
            let header = match is_tls {
                true => vec![kind, 3, 3],
                false => [&[kind, 0xfe, 0xfd][..], &sequence.to_be_bytes()].concat(),
            };
            return (sequence, [header, vector(2, content)].concat());
        };
        let sequence = keys.sequence;
        keys.sequence += 1;
        let inner = [content, &[kind], &vec![0; self.script.padding]].concat();
        let [high, low] = (inner.len() as u16 + 16).to_be_bytes();
        let mut header = match is_tls {
            true => vec![DATA, 3, 3, high, low],
            // Every other record has a short sequence number.
            false if sequence % 2 == 0 => vec![0x24 | epoch as u8 & 3, sequence as u8, high, low],
            false => vec![
                0x2c | epoch as u8 & 3,
                (sequence >> 8) as u8,
                sequence as u8,
                high,
                low,
            ],
        };
        let (payload, end) = (keys.seal(sequence, &header, inner), header.len() - 2);
        if !is_tls {
            keys.mask(&payload, &mut header[1..end]);
        }
        (sequence, [header, payload].concat())
    }

    /// The records of a handshake message. Over DTLS its fragments overlap.
    pub(crate) fn message(&mut self, kind: u8, body: &[u8]) -> Vec<Vec<u8>> {
        let (size, whole) = (
            self.script.fragment,
            [&[kind][..], &vector(3, body)].concat(),
        );
        if self.transport == Transport::Tls {
            return whole
                .chunks(size)
                .map(|part| self.record(HANDSHAKE, part))
                .collect();
        }
        let (number, epoch) = (self.records.sent_messages.to_be_bytes(), self.records.epoch);
        self.records.sent_messages += 1;
        let pieces = (0..body.len().max(1)).step_by(size).map(|start| {
            let (offset, end) = (start.saturating_sub(3), body.len().min(start + size));
            let place = &(offset as u32).to_be_bytes()[1..];
            let fragment = [&whole[..4], &number, place, &vector(3, &body[offset..end])].concat();
            let (sequence, record) = self.record_in(epoch, HANDSHAKE, &fragment);
            self.records
                .unacknowledged
                .push((epoch, vec![sequence], fragment));
            record
        });
        pieces.collect()
    }

    /// Sends again all that the client has not acknowledged.
    pub(crate) fn retransmit(&mut self) -> Vec<Vec<u8>> {
        let (mut fragments, mut records) =
            (std::mem::take(&mut self.records.unacknowledged), Vec::new());
        for (epoch, sequences, fragment) in &mut fragments {
            let (sequence, record) = self.record_in(*epoch, HANDSHAKE, fragment);
            sequences.push(sequence);
            records.push(record);
        }
        self.records.unacknowledged = fragments;
        records
    }

    /// Takes one record off `input`, and returns its type and content if it can be read.
    pub(super) fn read_record(&mut self, input: &mut Bytes<'_>) -> Option<(u8, Vec<u8>)> {
        let (start, records) = (input.0, &mut self.records);
        let first = input.take(1)[0];
        if self.transport == Transport::Tls {
            assert_eq!(input.take(2), [3, 3]);
            let payload = input.vector(2).0;
            let Some(keys) = records.reading.first_mut().filter(|_| first == DATA) else {
                return Some((first, payload.to_vec()));
            };
            keys.sequence += 1;
            return keys.open(keys.sequence - 1, &start[..5], payload);
        }
        if first < 0x20 {
            input.take(10);
            return Some((first, input.vector(2).0.to_vec()));
        }
        let id = &self.script.connection_id;
        assert_eq!(first & 0xfc, if id.is_empty() { 0x2c } else { 0x3c });
        self.last_id = input.take(id.len()).to_vec();
        let (mut header, at) = (start[..5 + id.len()].to_vec(), 1 + id.len());
        input.take(2);
        let payload = input.vector(2).0;
        let keys = records
            .reading
            .iter()
            .rfind(|keys| keys.epoch & 3 == u64::from(first & 3))?;
        keys.mask(payload, &mut header[at..at + 2]);
        let sequence = Bytes(&header[at..]).number(2) as u64;
        assert!(
            self.seen.insert((keys.epoch, sequence)),
            "a nonce came twice"
        );
        let (kind, content) = keys.open(sequence, &header, payload)?;
        if kind == HANDSHAKE {
            records.to_acknowledge.push((keys.epoch, sequence));
        }
        Some((kind, content))
    }

    /// The client's messages that a handshake record completes, with their TLS headers.
    pub(super) fn reassemble(&mut self, content: &[u8]) -> Vec<Vec<u8>> {
        let (records, mut messages) = (&mut self.records, Vec::new());
        if self.transport == Transport::Tls {
            records.stream.extend(content);
            while let Some(len) = records.stream.get(1..4).map(|it| 4 + Bytes(it).number(3))
                && len <= records.stream.len()
            {
                messages.push(records.stream.drain(..len).collect());
            }
            return messages;
        }
        let mut fragment = Bytes(content);
        let [kind, total, number, offset] = [1, 3, 2, 3].map(|width| fragment.number(width));
        let (_, body) = records
            .partial
            .entry(number)
            .or_insert((kind as u8, vec![None; total]));
        for (slot, &byte) in body[offset..].iter_mut().zip(fragment.vector(3).0) {
            assert!(
                slot.replace(byte).is_none_or(|old| old == byte),
                "a retransmission differs"
            );
        }
        while let Some((kind, body)) = records.partial.get(&records.received_messages)
            && let Some(body) = body.iter().copied().collect::<Option<Vec<u8>>>()
        {
            messages.push([vec![*kind], vector(3, &body)].concat());
            records.received_messages += 1;
        }
        messages
    }
}

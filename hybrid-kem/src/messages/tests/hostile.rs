//! A peer that has the keys and breaks the rules, and retained RAM with anything in it.

use std::vec::Vec;

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use super::{APP, End};
use crate::Instant;
use crate::messages::frame::{Header, Kind, Writer};
use crate::messages::{Event, Options, Outcome};

fn record(number: u32, kind: Kind, numbers: &[u32], tail: &[u8]) -> Vec<u8> {
    let mut out = std::vec![0; 2000];
    let mut writer = Writer::record(&mut out, number);
    assert!(writer.frame(kind, APP, numbers, tail));
    let header = Header {
        number,
        waiting: false,
        elicits: true,
        alone: false,
    };
    let len = writer.finish(header, 0);
    out[..len].into()
}

fn floor(number: u32) -> Vec<u8> {
    record(number, Kind::Floor, &[number, 0], &[9; 8])
}

#[test]
fn a_peer_can_make_us_hold_only_what_we_granted() {
    let mut end = End::new(0, 1000);
    end.0.handle_record(&floor(1)).unwrap();
    let mut number = 1;
    let mut offer = |end: &mut End, position, bytes: &[u8]| {
        number += 1;
        let data = record(number, Kind::Data, &[position], bytes);
        end.0.handle_record(&data).is_some()
    };
    let held = allocation_counter::measure(|| {
        for position in [1000, 1001, 1 << 20, u32::MAX - 1, u32::MAX] {
            assert!(!offer(&mut end, position, b"x"), "{position}");
        }
        assert!(!offer(&mut end, 0, &[1; 1001]));
        // Holes have a table of their own, which is bounded too.
        let kept = (1..500).filter(|half| offer(&mut end, 2 * half, b"x"));
        assert_eq!(kept.count(), 256);
        assert!(offer(&mut end, 0, &[1; 1000]));
    });
    assert_eq!(end.0.status().unread, 1000);
    assert!(held.bytes_current <= 2 * 1000 + 256 * 8 + 256, "{held:?}");
}

#[test]
fn a_length_beyond_the_limit_is_refused_before_its_bytes_come() {
    for length in [&[0xe7, 0x07][..], &[0xff; 5]] {
        let mut end = End::new(0, 1000);
        end.0.handle_record(&floor(1)).unwrap();
        end.records(100, 1);
        end.0.handle_record(&record(2, Kind::Data, &[0], length));
        assert!(end.records(100, 1)[0].ends_with(&[0x40, 0, 1]));
        assert_eq!(end.0.status().unread, 0);
    }
}

#[test]
fn a_mark_cannot_deliver_what_was_never_numbered() {
    let mut end = End::new(1000, 0);
    end.0.send(b"reading").unwrap();
    end.records(100, 1);
    end.0
        .handle_record(&record(1, Kind::Place, &[1, 0, 0, 0, 99], &[]));
    end.0.handle_record(&record(2, Kind::Mark, &[50, 0], &[]));
    assert_eq!(end.event(), None);
}

#[test]
fn a_receiver_that_is_ahead_of_a_live_flow_ends_the_flow() {
    let mut end = End::new(1000, 0);
    end.0.send(b"reading").unwrap();
    end.records(100, 1);
    end.0
        .handle_record(&record(1, Kind::Place, &[1, 0, 0, 0, 99], &[]));
    end.0.handle_record(&record(2, Kind::Mark, &[0, 99], &[]));
    end.records(100, 1);
    end.begin_session();
    end.records(100, 1);
    end.0
        .handle_record(&record(1, Kind::Place, &[1, 0, 7, 0, 99], &[]));
    end.0.handle_record(&record(2, Kind::Mark, &[7, 99], &[]));
    let Some(Event::Outcome { outcome, .. }) = end.event() else {
        panic!("the message has no outcome");
    };
    let may_have_arrived = true;
    assert_eq!(outcome, Outcome::Expired { may_have_arrived });
    end.0.send(b"next").unwrap();
    assert!(end.0.wants_flow());
}

/// Two honest ends talk while `spoil` works on one. Nothing may panic, overflow or run on for ever.
fn converse(seed: u64, spoil: impl Fn(&mut ChaCha8Rng, &mut End, &mut Vec<u8>)) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut ends = [End::new(120, 90), End::new(120, 90)];
    for round in 0..200 {
        let [one, other] = &mut ends;
        one.wait_until(Instant::from_millis(round * 40));
        let len = rng.next_u32() % 130;
        _ = one.0.begin(Options::on(APP), len);
        for _ in 0..1000 {
            match one.event() {
                Some(Event::Writable { offset, .. }) => _ = one.0.write(APP, offset, &[1; 200]),
                Some(_) => {}
                None => break,
            }
        }
        assert_eq!(one.event(), None);
        if let Some(name) = one.0.read_piece(APP, len as usize).map(|piece| piece.name) {
            _ = if len % 16 == 0 {
                one.0.refuse(name)
            } else {
                one.0.acknowledge(name)
            };
        }
        for mut record in one.records(40, round) {
            spoil(&mut rng, other, &mut record);
            other.0.handle_record(&record);
            assert!(other.0.status().unread <= 90);
        }
        ends.swap(0, 1);
    }
}

fn mutate(rng: &mut ChaCha8Rng, bytes: &mut Vec<u8>) {
    let [at, how, value, _] = rng.next_u32().to_le_bytes();
    let at = usize::from(at) % bytes.len();
    match how % 4 {
        0 => bytes[at] = value,
        1 => bytes[at] = bytes[at].wrapping_add(value % 5).wrapping_sub(2),
        2 => drop(bytes.splice(at..=at, [value | 0xfc, 0xff, 0xff, 0xff, 0x0f])),
        _ => bytes.truncate(at),
    }
}

#[test]
fn no_record_causes_a_panic() {
    for seed in 0..1000 {
        converse(seed, |rng, _, record| {
            if rng.next_u32() % 12 == 0 {
                mutate(rng, record);
            }
        });
    }
}

#[test]
fn no_snapshot_causes_a_panic_whatever_its_checksum() {
    for seed in 0..1000 {
        converse(seed, |rng, end, _| {
            if rng.next_u32() % 12 == 0 {
                let mut body = std::vec![0; end.0.save(&mut [])];
                end.0.save(&mut body);
                mutate(rng, &mut body);
                end.0.load(&body, end.0.state.reading, 5);
                end.0.connect(Some(true));
            }
        });
    }
}

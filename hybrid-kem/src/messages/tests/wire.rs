//! The encodings, against the vectors of `docs/reference/protocol.md`.

use std::string::String;
use std::vec::Vec;

use super::{APP, End};
use crate::bytes::Reader;
use crate::messages::frame::{self, Writer, number_len};
use crate::messages::{ChannelId, Limits, Messages, Options};

#[test]
fn numbers_are_leb128_of_at_most_32_bits() {
    let cases: [(u32, &[u8]); 5] = [
        (0, &[0]),
        (127, &[0x7f]),
        (128, &[0x80, 0x01]),
        (624_485, &[0xe5, 0x8e, 0x26]),
        (u32::MAX, &[0xff, 0xff, 0xff, 0xff, 0x0f]),
    ];
    for (number, bytes) in cases {
        let mut out = [0; 5];
        Writer::new(&mut out).number(number);
        assert_eq!(&out[..number_len(number)], bytes);
        assert_eq!(frame::read_number(&mut Reader(bytes)), Some(number));
    }
    for bytes in [
        &[][..],
        &[0x80],
        &[0xff, 0xff, 0xff, 0xff, 0x10],
        &[0x80; 9],
    ] {
        assert_eq!(frame::read_number(&mut Reader(bytes)), None);
    }
}

/// Two ends, and the plaintexts between them as the specification lists them.
struct Transcript {
    ends: [End; 2],
    lines: Vec<String>,
}

impl Transcript {
    fn send(&mut self, from: usize, arrives: bool) {
        for record in self.ends[from].records(100, 0x0102_0304_0506_0708) {
            let direction = ["a>b", "b>a"][from];
            self.lines
                .push([direction, " ", &hex::encode(&record)].concat());
            if arrives {
                self.ends[1 - from].0.handle_record(&record).unwrap();
            }
        }
    }

    fn exchange(&mut self, turns: &[usize]) {
        turns.iter().for_each(|&from| self.send(from, true));
    }
}

#[test]
fn the_specifications_conversation_is_reproduced() {
    let limits = Limits::new().with_channel(ChannelId::UPDATES, 100, 100);
    let mut a = End(Messages::growing(limits));
    a.begin_session();
    let mut run = Transcript {
        ends: [a, End::new(0, 256)],
        lines: Vec::new(),
    };
    run.ends[0].0.send(b"ping").unwrap();
    run.exchange(&[0, 1, 0]);
    assert_eq!(run.ends[1].0.take().unwrap().data, b"ping");
    run.exchange(&[1]);

    for (message, arrives) in [(b"a", true), (b"b", false), (b"c", true)] {
        run.ends[0].0.send(message).unwrap();
        run.send(0, arrives);
    }
    let name = run.ends[1].0.peek(APP).unwrap().name;
    run.ends[1].0.refuse(name).unwrap();
    run.exchange(&[1]);

    let updates = Options::on(ChannelId::UPDATES);
    run.ends[0].0.send_with(updates, b"").unwrap();
    run.exchange(&[0, 1]);
    let mark = run.ends[1].0.mark(APP).unwrap();
    run.ends[1].0.restore_mark(APP, mark).unwrap();
    run.exchange(&[1]);

    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/protocol.md");
    let page = std::fs::read_to_string(page).unwrap();
    let listed = page.lines().filter_map(|line| {
        // Bytes are grouped by single spaces, and two begin the comment.
        let (direction, bytes) = line.strip_prefix("    ")?.split_once(' ')?;
        let bytes = bytes.split("  ").next()?.replace(' ', "");
        matches!(direction, "a>b" | "b>a").then(|| [direction, " ", &bytes].concat())
    });
    assert_eq!(run.lines, Vec::from_iter(listed));
}

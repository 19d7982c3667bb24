//! A series that is accepted is in order, and reads the same with Windows line ends.
#![no_main]
#![allow(dead_code)]

#[path = "../../tools/pqlink/src/ask.rs"]
mod ask;
#[path = "../../tools/pqlink/src/input.rs"]
mod input;
#[path = "../../tools/pqlink/src/table.rs"]
mod table;
#[path = "../../tools/gateway/src/text.rs"]
mod text;
#[path = "../../tools/pqlink/src/policy/trace/mod.rs"]
mod trace;

use trace::{Options, Row, Trace};

fn read(text: &str) -> Option<Vec<Row>> {
    let trace = Trace::read(text.as_bytes(), &Options::default()).ok()?;
    let rows: Vec<_> = trace.rows().map(Result::unwrap).collect();
    assert!(trace.step > 0 && rows.len() as u64 <= trace.row_count);
    assert!(rows.is_sorted_by_key(|row| row.time));
    // Names from the file reach the terminal, and must not steer it.
    assert!(!trace.notes.concat().contains(char::is_control));
    Some(rows)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let rows = read(text);
    if rows.is_some() && !text.contains(['\r', '"']) {
        assert_eq!(read(&text.replace('\n', "\r\n")), rows);
    }
});

//! The message layer, against a peer that has the keys and rewrites its own frames.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pqlink_fuzz::messages(input));

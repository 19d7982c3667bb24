//! Any file is refused, or gives a printable report that ends in its summary.
#![no_main]
#![allow(dead_code)]

#[path = "../../tools/pqlink/src/decode/mod.rs"]
mod decode;
#[path = "../../tools/pqlink/src/hexdump.rs"]
mod hexdump;
#[path = "../../tools/pqlink/src/input.rs"]
mod input;
#[path = "../../tools/gateway/src/text.rs"]
mod text;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let report = |summary| {
        let mut out = Vec::new();
        decode::decode(data, None, summary, &mut out)
            .ok()
            .map(|_| out)
    };
    if let Some(full) = report(false) {
        assert!(full.ends_with(&report(true).unwrap()));
        assert!(
            full.iter()
                .all(|&c| c == b'\n' || (b' '..=b'~').contains(&c))
        );
    }
});

//! Any file, under any options, is refused or gives samples that fit their width.
//! The first two bytes choose the options.
#![no_main]
#![allow(dead_code)]

#[path = "../../tools/pqlink/src/ask.rs"]
mod ask;
#[path = "../../tools/pqlink/src/entropy/capture/mod.rs"]
mod capture;
#[path = "../../tools/pqlink/src/hexdump.rs"]
mod hexdump;
#[path = "../../tools/pqlink/src/input.rs"]
mod input;
#[path = "../../tools/pqlink/src/table.rs"]
mod table;
#[path = "../../tools/gateway/src/text.rs"]
mod text;

use capture::{Capture, Options};
use clap::ValueEnum;

fn pick<T: ValueEnum>(index: u8) -> Option<T> {
    let index = usize::from(index).checked_sub(1)?;
    T::value_variants().get(index).cloned()
}

fn samples(file: &[u8], options: &Options) -> Option<Vec<u8>> {
    let capture = Capture::parse(file, options, false).ok()?;
    assert!((1..=8).contains(&capture.bits) && capture.sample_count() > 0);
    let samples: Vec<u8> = capture.samples().take(4096).collect();
    assert!(samples.iter().all(|&it| u16::from(it) < 1 << capture.bits));
    Some(samples)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [a, b, file @ ..] = data else { return };
    // Two spaces choose the defaults, which keeps the seeds readable.
    let (a, b) = (a ^ b' ', b ^ b' ');
    let options = Options {
        format: pick(a & 7),
        packed: pick(a >> 3 & 3),
        word: Some(a >> 5)
            .filter(|it| (1..=4).contains(it))
            .map(|it| 1 << (it - 1)),
        bits: Some(b & 15).filter(|bits| (1..=8).contains(bits)),
        low_bits: b & 16 != 0,
        swap_bytes: b & 32 != 0,
        column: (b & 64 != 0).then(|| "2".to_owned()),
        prefix: (b & 128 != 0).then(|| "rng".to_owned()),
        ..Options::default()
    };
    samples(file, &options);

    // Written out as a C array, any bytes but a container's come back unchanged.
    let bytes = &file[..file.len().min(64)];
    let list: String = bytes.iter().map(|byte| format!("{byte:#04x},")).collect();
    let read = samples(list.as_bytes(), &Options::default());
    assert!(read.map_or(
        input::refuse_containers(bytes).is_err() || bytes.is_empty(),
        |it| it == bytes
    ));
});

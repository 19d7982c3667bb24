//! Whatever frames came before, the next datagram that is split is joined again.
#![no_main]

use hybrid_kem::Medium;
use hybrid_kem::adapter::split::{Joiner, MAX_FRAME, Splitter};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [size, room, rest @ ..] = data else {
        return;
    };
    let mut rest = rest;
    let size = 20 + u16::from(size % 44);
    let mut splitter = Splitter::new(Medium::BLE.with_frame_size(size)).unwrap();
    let (mut joiner, mut buffer) = (Joiner::new(), vec![0; (*room).into()]);

    while let [kind, len, more @ ..] = rest {
        let bytes;
        (bytes, rest) = more.split_at(more.len().min((*len).into()));
        if kind & 1 == 0 {
            let joined = joiner.join(bytes, &mut buffer);
            assert!(joined.is_none_or(|len| len <= buffer.len()));
            continue;
        }
        let joined = loop {
            let mut frame = [0; MAX_FRAME];
            let frame = splitter.frame(bytes, &mut frame);
            assert!(frame.len() <= size.into());
            let joined = joiner.join(frame, &mut buffer);
            if splitter.advance() {
                break joined;
            }
            assert_eq!(joined, None);
        };
        let fits = bytes.len() <= buffer.len();
        assert_eq!(joined.map(|len| &buffer[..len]), fits.then_some(bytes));
    }
});

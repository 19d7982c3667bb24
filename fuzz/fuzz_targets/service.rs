//! What a gateway reads from its service: an MQTT broker's bytes, and a UDP service's datagrams.
#![no_main]
#![allow(dead_code)]

#[path = "../../tools/gateway/src/service/mqtt/codec.rs"]
mod codec;

#[path = "../../tools/gateway/src/envelope.rs"]
mod envelope;

use codec::{Codec, Incoming, Version};

/// The publications in `stream`, up to its first fault, when it arrives `step` bytes at a time.
fn publications(version: Version, stream: &[u8], step: usize) -> Vec<(String, bytes::Bytes)> {
    let (mut codec, mut found) = (Codec::new(version), Vec::new());
    for piece in stream.chunks(step) {
        codec.input.extend_from_slice(piece);
        loop {
            match codec.read() {
                Ok(Some(Incoming::Publish(it))) => found.push((it.topic, it.payload)),
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => return found,
            }
        }
    }
    found
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((kind, peer, data)) = envelope::decode(bytes) {
        assert_eq!(envelope::encode(kind, peer, data), bytes);
    }
    for version in [Version::V5, Version::V311] {
        assert_eq!(
            publications(version, bytes, usize::MAX),
            publications(version, bytes, 3)
        );
    }
});

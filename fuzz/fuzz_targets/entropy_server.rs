//! The entropy server's own parsers: CoAP requests, paths, and the filter before OpenSSL.
#![no_main]
#![allow(dead_code)]

#[path = "../../tools/pqlink/src/entropy/service/coap.rs"]
mod coap;
#[path = "../../tools/pqlink/src/entropy/service/dtls/records.rs"]
mod records;
#[path = "../../tools/pqlink/src/entropy/service/resource.rs"]
mod resource;

use std::time::Instant;

use coap_lite::{CoapOption, MessageType, Packet};

use self::coap::{Exchanges, Step};
use self::resource::{MAX_BYTES, Resource};

/// A reply is well formed, fits, matches its request and is not cacheable. A duplicate never draws
/// from the source, and another session never gets what this one drew.
fn serve(datagram: &[u8], room: usize) {
    let (mut exchanges, now, mut draws) = (Exchanges::new(0), Instant::now(), 0);
    let mut ask = |session| match exchanges.receive(now, session, datagram, room) {
        Step::Ignore => (None, false),
        Step::Reply(reply) => (Some(reply), false),
        Step::Serve(resource, request) => {
            let meanwhile = exchanges.receive(now, session, datagram, room);
            assert!(matches!(meanwhile, Step::Ignore) && resource.needs() <= MAX_BYTES);
            draws += 1;
            let answer = resource.answer(Ok(vec![draws; resource.needs()].into()));
            (Some(exchanges.finish(session, request, answer)), true)
        }
    };
    let [(first, served), duplicate, other] = [0, 0, 1].map(&mut ask);
    let confirmable = datagram.len() >= 4 && datagram[0] >> 4 == 4;
    assert!(first.is_some() || !confirmable);
    assert!(duplicate == (first.clone().filter(|_| confirmable), false));
    assert_eq!(other.1, served);
    let Some(bytes) = first else { return };
    let reply = Packet::from_bytes(&bytes).unwrap();
    assert!(bytes.len() <= room && (!confirmable || bytes[2..4] == datagram[2..4]));
    if reply.header.get_type() != MessageType::Reset {
        let token = &datagram[4..][..usize::from(datagram[0] & 15)];
        assert_eq!(reply.get_token(), token);
        assert_eq!(reply.get_first_option(CoapOption::MaxAge), Some(&vec![]));
        assert!(served || reply.header.get_code() != "2.05");
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&room, input)) = input.split_first() else {
        return;
    };
    serve(input, 32 + 5 * usize::from(room));

    let path = String::from_utf8_lossy(input);
    if let Some(Resource::Entropy(Some(count))) = Resource::from_path(&path) {
        let digits = path.strip_prefix("/entropy/").unwrap();
        assert_eq!(digits.trim_start_matches('0'), count.to_string());
        assert!(count <= MAX_BYTES);
    }

    let kept = records::without_acks(input);
    assert_eq!(records::without_acks(&kept), kept);
    let mut original = input.iter();
    assert!(kept.iter().all(|byte| original.any(|other| other == byte)));
    if let Some(random) = records::hello_random(input) {
        assert!(!records::is_encrypted(input) && random == input[27..59]);
    }
});

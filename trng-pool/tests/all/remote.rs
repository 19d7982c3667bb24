//! The entropy server's client, against messages that `coap-lite` reads and writes.

use std::time::Duration;

use coap_lite::{CoapOption, ContentFormat, MessageClass, MessageType, Packet, ResponseType};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};
use trng_pool::remote::{Client, Config, Event, Failure, Instant};
use trng_pool::{Error, Pool};

const TRUSTING: Config = Config::DEFAULT.trust_server(8000);
const START: Instant = Instant::from_millis(5000);

fn client(config: Config, seed: u64) -> Client {
    Client::new(config, &mut ChaCha8Rng::seed_from_u64(seed)).unwrap()
}

fn sent(client: &mut Client, now: Instant) -> Packet {
    Packet::from_bytes(client.poll_transmit(now).unwrap().as_bytes()).unwrap()
}

/// Piggybacked, with a payload that differs from one request to the next.
fn answer(request: &Packet, code: ResponseType, len: usize) -> Packet {
    let mut answer = Packet::new();
    answer.header.set_type(MessageType::Acknowledgement);
    answer.header.message_id = request.header.message_id;
    answer.header.code = MessageClass::Response(code);
    answer.set_token(request.get_token().to_vec());
    answer.payload = vec![0; len];
    ChaCha8Rng::seed_from_u64(request.header.message_id.into()).fill_bytes(&mut answer.payload);
    answer
}

fn empty(kind: MessageType, id: u16) -> Packet {
    let mut packet = Packet::new();
    packet.header.set_type(kind);
    (packet.header.code, packet.header.message_id) = (MessageClass::Empty, id);
    packet
}

/// Returns what the client would give to its pool.
fn give(client: &mut Client, now: Instant, packet: &Packet) -> Option<Vec<u8>> {
    let (mut datagram, mut taken) = (packet.to_bytes().unwrap(), None);
    assert!(client.handle_datagram_with(now, &mut datagram, |bytes| {
        taken = Some(bytes.to_vec());
        Ok(())
    }));
    assert!(datagram.iter().all(|&byte| byte == 0));
    taken
}

fn wait(client: &Client, now: Instant) -> u64 {
    client.next_deadline().as_millis() - now.as_millis()
}

#[test]
fn every_length_is_asked_for_and_taken() {
    for asked in 0..=1025 {
        let mut client = client(Config::DEFAULT.with_bytes(asked), asked.into());
        let (request, len) = (sent(&mut client, START), asked.clamp(1, 1024));
        assert_eq!(request.header.get_type(), MessageType::Confirmable);
        assert_eq!(request.header.get_code(), "0.01");
        let path = Vec::from_iter(request.get_option(CoapOption::UriPath).unwrap().clone());
        assert_eq!(path, [b"entropy", len.to_string().as_bytes()]);

        let mut good = answer(&request, ResponseType::Content, len.into());
        good.set_content_format(ContentFormat::ApplicationOctetStream);
        good.add_option(CoapOption::MaxAge, vec![]);
        let overhead = good.to_bytes().unwrap().len() - good.payload.len();
        assert_eq!(overhead, Config::OVERHEAD);
        // Elective, with each size of delta and length.
        good.add_option(CoapOption::Unknown(100), vec![0xff; 20]);
        good.add_option(CoapOption::Unknown(2000), vec![]);
        assert_eq!(give(&mut client, START, &good), Some(good.payload));
        assert_eq!(client.poll_event(), Some(Event::Refilled));
    }
}

#[test]
fn only_a_trusted_server_seeds_a_pool() {
    for (config, seeds) in [
        (Config::DEFAULT, 0),
        (Config::DEFAULT.trust_server(3999), 0),
        (Config::DEFAULT.trust_server(4000), 1),
        (Config::DEFAULT.trust_server(u16::MAX), 2),
    ] {
        let (mut client, mut pool) = (client(config, 1), Pool::new_lean(()));
        let good = answer(&sent(&mut client, START), ResponseType::Content, 80);
        for _duplicate in 0..10 {
            assert!(client.handle_datagram(START, &mut good.to_bytes().unwrap(), &mut pool));
        }
        assert_eq!(pool.seeds(), seeds);
        let expected = (seeds > 0).then_some(()).ok_or(Error::NeedsEntropy);
        assert_eq!(pool.fill(&mut [0; 8]), expected);
    }
}

#[test]
fn untrusted_bytes_still_change_the_output() {
    let output = |refill| {
        let (mut client, mut pool) = (client(Config::DEFAULT, 1), Pool::new_lean(()));
        pool.add_trusted_entropy(&[1; 40], 320).unwrap();
        let good = answer(&sent(&mut client, START), ResponseType::Content, 80);
        if refill {
            client.handle_datagram(START, &mut good.to_bytes().unwrap(), &mut pool);
        }
        let mut output = [0; 16];
        pool.fill(&mut output).map(|()| output).unwrap()
    };
    assert_ne!(output(true), output(false));
}

#[test]
fn retries_follow_rfc_7252_and_failures_back_off() {
    for seed in 0..50 {
        let (mut client, mut now) = (client(Config::DEFAULT, seed), START);
        for minutes in [1, 2, 4, 8, 16, 32, 60, 60] {
            let request = sent(&mut client, now);
            let first = wait(&client, now);
            assert!((2000..=3000).contains(&first));
            for retry in 1..=4 {
                now = client.next_deadline();
                let early = Instant::from_millis(now.as_millis() - 1);
                assert!(client.poll_transmit(early).is_none());
                assert_eq!(sent(&mut client, now), request);
                assert_eq!(wait(&client, now), first << retry);
            }
            now = client.next_deadline();
            assert!(client.poll_transmit(now).is_none() && client.is_idle());
            assert_eq!(client.poll_event(), Some(Event::Failed(Failure::NoReply)));
            client.refill_early(now, Duration::MAX);
            assert!((minutes * 60_000..=minutes * 67_500).contains(&wait(&client, now)));
            now = client.next_deadline();
        }
    }
}

#[test]
fn a_bad_answer_gives_its_reason_and_no_bytes() {
    type Spoil = fn(&mut Packet);
    let cases: [(Spoil, Failure); 9] = [
        (|it| it.payload.truncate(79), Failure::BadAnswer),
        (|it| it.payload.push(0), Failure::BadAnswer),
        (|it| it.header.message_id ^= 1, Failure::BadAnswer),
        (
            |it| it.set_content_format(ContentFormat::TextPlain),
            Failure::BadAnswer,
        ),
        (
            |it| it.add_option(CoapOption::Block2, vec![8]),
            Failure::BadAnswer,
        ),
        (|it| it.header.set_code("5.03"), Failure::Unavailable),
        (|it| it.header.set_code("4.29"), Failure::RateLimited),
        (|it| it.header.set_code("4.04"), Failure::Refused(0x84)),
        (
            |it| *it = empty(MessageType::Reset, it.header.message_id),
            Failure::Refused(0),
        ),
    ];
    for (spoil, why) in cases {
        let mut client = client(TRUSTING, 2);
        let mut bad = answer(&sent(&mut client, START), ResponseType::Content, 80);
        spoil(&mut bad);
        assert_eq!(give(&mut client, START, &bad), None);
        assert_eq!(client.poll_event(), Some(Event::Failed(why)));
    }
}

#[test]
fn the_server_sets_the_pause_up_to_the_interval() {
    for (asked, seconds) in [(1, 60), (600, 600), (u32::MAX, 3600)] {
        let mut client = client(Config::DEFAULT, 3);
        let request = sent(&mut client, START);
        let mut busy = answer(&request, ResponseType::ServiceUnavailable, 0);
        busy.add_option(CoapOption::MaxAge, asked.to_be_bytes().to_vec());
        give(&mut client, START, &busy);
        assert!((seconds * 1000..=seconds * 1125).contains(&wait(&client, START)));
    }
}

#[test]
fn a_separate_response_is_awaited_and_acknowledged() {
    let mut client = client(TRUSTING, 4);
    let request = sent(&mut client, START);
    let promise = empty(MessageType::Acknowledgement, request.header.message_id);
    assert_eq!(give(&mut client, START, &promise), None);
    let later = START + Duration::from_secs(60);
    assert!(client.poll_transmit(later).is_none() && !client.is_idle());

    let mut good = answer(&request, ResponseType::Content, 80);
    good.header.set_type(MessageType::Confirmable);
    good.header.message_id = 77;
    for taken in [Some(good.payload.clone()), None] {
        assert_eq!(give(&mut client, later, &good), taken);
        assert!(!client.is_idle() && client.next_deadline() <= later);
        let receipt = sent(&mut client, later);
        assert_eq!(receipt, empty(MessageType::Acknowledgement, 77));
        assert!(client.is_idle());
    }
}

#[test]
fn other_data_is_left_to_the_application() {
    let (mut client, mut pool) = (client(TRUSTING, 5), Pool::new_lean(()));
    let request = sent(&mut client, START);
    let mut foreign = answer(&request, ResponseType::Content, 80);
    foreign.set_token(vec![1; 8]);
    let header = answer(&request, ResponseType::Content, 0);
    let malformed = |tail: &[u8]| [&header.to_bytes().unwrap(), tail].concat();
    for original in [
        vec![],
        b"valve=open\n".to_vec(),
        request.to_bytes().unwrap(),
        foreign.to_bytes().unwrap(),
        malformed(&[0xff]),
        malformed(&[0xe0, 0xff, 0xff]),
        malformed(&[0x1f]),
        malformed(&[0x42, 0]),
    ] {
        let mut datagram = original.clone();
        assert!(!client.handle_datagram(START, &mut datagram, &mut pool));
        assert_eq!((datagram, client.poll_event()), (original, None));
    }
}

#[test]
fn the_schedule_bends_to_a_duty_cycle() {
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let mut first = client(Config::DEFAULT, 6);
    let good = answer(&sent(&mut first, START), ResponseType::Content, 80);
    give(&mut first, START, &good).unwrap();
    assert!((3_600_000..=4_050_000).contains(&wait(&first, START)));

    let mut woken = client(Config::DEFAULT, 7);
    woken.set_next_refill(first.next_deadline());
    woken.refill_early(START + minutes(25), minutes(25));
    assert!(woken.poll_transmit(START + minutes(25)).is_none());
    woken.refill_early(START + minutes(50), minutes(25));
    assert!(woken.poll_transmit(START + minutes(50)).is_some());
    // An answer from before the sleep is swallowed, and not taken for this one's.
    assert_eq!(give(&mut woken, START + minutes(50), &good), None);
    assert!(!woken.is_idle());
}

#[test]
fn a_bad_network_never_gets_one_answer_taken_twice() {
    let mut rng = ChaCha8Rng::seed_from_u64(8);
    let (mut client, mut now) = (client(TRUSTING, 8), START);
    let (mut in_flight, mut taken) = (Vec::new(), std::collections::HashSet::new());
    let mut latest = Vec::new();
    for _ in 0..5000 {
        if in_flight.is_empty() || rng.next_u32() % 3 == 0 {
            now = now.max(client.next_deadline());
        }
        if let Some(request) = client.poll_transmit(now) {
            let request = Packet::from_bytes(request.as_bytes()).unwrap();
            let good = answer(&request, ResponseType::Content, 80);
            latest.clone_from(&good.payload);
            in_flight.extend(vec![good; rng.next_u32() as usize % 3]);
        }
        if !in_flight.is_empty() {
            let arrived = in_flight.swap_remove(rng.next_u32() as usize % in_flight.len());
            if let Some(bytes) = give(&mut client, now, &arrived) {
                assert!(bytes == latest && taken.insert(bytes));
            }
        }
    }
    assert!(taken.len() > 500, "{}", taken.len());
}

#[test]
fn a_clock_that_steps_back_counts_as_no_time() {
    let (mut client, late) = (client(Config::DEFAULT, 1), Instant::from_millis(1 << 32));
    let request = sent(&mut client, late);
    let left = wait(&client, late);
    // A stale reading moves nothing.
    let stale = Instant::from_millis(late.as_millis() - 999);
    assert!(client.poll_transmit(stale).is_none());
    assert_eq!(wait(&client, late), left);

    assert!(client.poll_transmit(Instant::ZERO).is_none());
    assert_eq!(wait(&client, Instant::ZERO), left);
    let again = sent(&mut client, Instant::from_millis(left));
    assert_eq!(again.get_token(), request.get_token());
}

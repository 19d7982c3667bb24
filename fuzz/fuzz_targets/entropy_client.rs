//! The device's CoAP client takes bytes from exactly the datagrams that `coap-lite` reads as the
//! answer to its request, takes them once, and leaves alone what is not its own.
#![no_main]

use std::convert::Infallible;

use coap_lite::{CoapOption, MessageType, Packet};
use trng_pool::rand_core::TryRng;
use trng_pool::remote::{Client, Config, Event, Instant};

const NOW: Instant = Instant::from_millis(0);
const LEN: usize = 4;

struct Zeros;

impl TryRng for Zeros {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(0)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(0)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.fill(0);
        Ok(())
    }
}

fn payload_for(request: &Packet, datagram: &[u8]) -> Option<Vec<u8>> {
    let answer = Packet::from_bytes(datagram).ok()?;
    let addressed = match answer.header.get_type() {
        MessageType::Acknowledgement => answer.header.message_id == request.header.message_id,
        kind => kind != MessageType::Reset,
    };
    let format = answer.get_first_option(CoapOption::ContentFormat);
    let raw = format.is_none_or(|it| matches!(it[..], [42] | [0, 42] | [_, _, _, ..]));
    let good = answer.header.get_version() == 1
        && answer.header.get_code() == "2.05"
        && answer.get_token() == request.get_token()
        && answer.options().all(|(number, _)| number % 2 == 0)
        && answer.payload.len() == LEN;
    (addressed && raw && good).then_some(answer.payload)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(mut client) = Client::new(Config::DEFAULT.with_bytes(LEN as u16), &mut Zeros);
    let request = Packet::from_bytes(client.poll_transmit(NOW).unwrap().as_bytes()).unwrap();
    for expected in [payload_for(&request, input), None] {
        let (mut datagram, mut taken) = (input.to_vec(), None);
        let owned = client.handle_datagram_with(NOW, &mut datagram, |bytes| {
            taken = Some(bytes.to_vec());
            Ok(())
        });
        assert_eq!(taken, expected);
        let refilled = client.poll_event() == Some(Event::Refilled);
        assert_eq!(refilled, taken.is_some());
        match owned {
            true => assert!(datagram.iter().all(|&byte| byte == 0)),
            false => assert_eq!(datagram, input),
        }
        if let Some(receipt) = client.poll_transmit(NOW) {
            assert!(owned && input[0] >> 4 == 4 && receipt.as_bytes()[2..] == input[2..4]);
        }
    }
});

//! `connect --forward` with several local programs, and with no link.

use std::net::UdpSocket;
use std::time::Duration;

use crate::rig::{End, PSK, site, socket};

fn receive(socket: &UdpSocket) -> (Vec<u8>, std::net::SocketAddr) {
    let mut bytes = [0; 100];
    let (len, from) = socket.recv_from(&mut bytes).unwrap();
    (bytes[..len].into(), from)
}

#[test]
fn programs_take_turns_and_none_gets_the_answer_of_another() {
    let (site, [service, a, b]) = (site(), [(); 3].map(|()| socket()));
    let forward = |to: &dyn std::fmt::Display| format!("{PSK} --forward {to}");
    let (_server, address) = End::listen(&site, &forward(&service.local_addr().unwrap()));
    let client = End::connect(&site, &address, &forward(&"127.0.0.1:0"));
    let tunnel = client.process.expect("listening on ");
    let answer = |expected: &[u8]| {
        let (request, from) = receive(&service);
        assert_eq!(request, expected);
        // Long enough for a second program's datagram to be in the tunnel.
        std::thread::sleep(Duration::from_millis(300));
        service.send_to(expected, from).unwrap();
        from
    };
    a.send_to(b"first", &tunnel).unwrap();
    answer(b"first");
    assert_eq!(receive(&a).0, b"first");

    a.send_to(b"a", &tunnel).unwrap();
    b.send_to(b"b", &tunnel).unwrap();
    let earlier = answer(b"a");
    let (request, later) = receive(&service);
    service.send_to(b"more for a, and late", earlier).unwrap();
    service.send_to(&request, later).unwrap();
    assert_eq!([receive(&a).0, receive(&b).0], [b"a", b"b"]);
}

#[test]
fn programs_that_only_send_all_get_through_and_an_answer_for_either_is_dropped() {
    let (site, [service, a, b]) = (site(), [(); 3].map(|()| socket()));
    let options = format!("{PSK} --forward {}", service.local_addr().unwrap());
    let (_server, address) = End::listen(&site, &options);
    let client = End::connect(&site, &address, &format!("{PSK} --forward 127.0.0.1:0"));
    let tunnel = client.process.expect("listening on ");
    let ask = |program: &UdpSocket, request: &[u8]| {
        program.send_to(request, &tunnel).unwrap();
        let (arrived, from) = receive(&service);
        assert_eq!(arrived, request);
        from
    };
    ask(&a, b"a");
    service.send_to(b"for a", ask(&b, b"b")).unwrap();
    client
        .process
        .expect("dropped 1 datagrams so far because they could be the answer to more");
}

#[test]
fn drops_while_the_link_is_down_are_counted_and_said() {
    let (site, [nobody, program]) = (site(), [(); 2].map(|()| socket()));
    let address = nobody.local_addr().unwrap().to_string();
    let client = End::connect(&site, &address, &format!("{PSK} --forward 127.0.0.1:0"));
    let tunnel = client.process.expect("listening on ");
    for _ in 0..100 {
        program.send_to(b"reading", &tunnel).unwrap();
    }
    client
        .process
        .expect("dropped 36 datagrams so far because the link is down");
}

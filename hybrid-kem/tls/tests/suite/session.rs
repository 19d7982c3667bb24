//! After the handshake: records, key updates, connection ids and closure.

use hybrid_kem_tls::{Alert, Error, Instant, Misbehaviour, Rotation, SendError};

use crate::end::{Client, End, Memory, Peer, Transport};
use crate::server::records::{ALERT, DATA, HANDSHAKE};
use crate::server::{Script, Server, vector};
use crate::{PSK, psk_config};

pub(crate) fn connected<'a>(
    transport: Transport,
    id: &[u8],
    memory: &'a mut Memory,
) -> (End<'a>, Server) {
    let script = Script {
        connection_id: id.to_vec(),
        ..Script::psk(&PSK)
    };
    let (mut end, mut server) = (
        End::new(transport, psk_config(), memory),
        Server::new(transport, script),
    );
    end.assert_echo(&mut server, b"first");
    end.data.clear();
    (end, server)
}

#[test]
fn either_side_updates_the_keys() {
    for transport in Transport::BOTH {
        let mut memory = Memory::new();
        let (mut end, mut server) = connected(transport, &[], &mut memory);
        for round in 1..=6 {
            end.update_keys();
            end.assert_echo(&mut server, b"ours");
            for request in [0, 1] {
                let update = server.key_update(request);
                end.settle_after(&mut server, update);
                end.assert_echo(&mut server, b"theirs");
            }
            assert_eq!(
                (end.stats().updates_sent, end.stats().updates_received),
                (2 * round, 3 * round)
            );
        }
        let update = server.key_update(2);
        end.settle_after(&mut server, update);
        assert_eq!(end.error, Some(Misbehaviour::IllegalParameter.into()));
        assert_eq!(server.alerts, [Alert::ILLEGAL_PARAMETER.0]);
    }
}

#[test]
fn dtls_keeps_its_old_keys_until_the_update_is_acknowledged() {
    let mut memory = Memory::new();
    let (mut end, mut server) = connected(Transport::Dtls, &[], &mut memory);
    end.update_keys();
    assert_eq!(end.dtls().seal(b"", &mut [0; 64]), Err(SendError::Pending));
    let answer = server.exchange(&end.exchange(&[])[0]);
    assert_eq!(end.seal(b"old")[0] & 3, 3);
    end.settle_after(&mut server, answer);
    assert_eq!(end.seal(b"new")[0] & 3, 0);
}

#[test]
fn dtls_acknowledges_a_repeated_update_until_data_comes_under_the_new_keys() {
    let mut memory = Memory::new();
    let (mut end, mut server) = connected(Transport::Dtls, &[], &mut memory);
    assert_eq!(end.exchange(&server.key_update(0)[0]).len(), 1);
    for (kind, acks) in [(crate::server::records::ACK, 1), (DATA, 0)] {
        end.exchange(&server.record_in(4, kind, &[0, 0]).1);
        assert_eq!(end.exchange(&server.retransmit()[0]).len(), acks);
    }
}

#[test]
fn a_policy_drives_key_updates() {
    let mut memory = Memory::new();
    let (mut end, mut server) = connected(Transport::Dtls, &[], &mut memory);
    let mut rotation = Rotation::new(
        Instant::ZERO,
        fa_kyber::Policy::new(fa_kyber::Config::DEFAULT),
    );
    assert!(!rotation.is_due(Instant::ZERO, end.stats()));
    let due = (0..100).any(|_| {
        end.now = rotation.next_deadline().unwrap();
        rotation.is_due(end.now, end.stats())
    });
    assert!(due && !rotation.is_due(end.now, end.stats()));
    end.update_keys();
    end.assert_echo(&mut server, b"rotated");
    assert!(!rotation.is_due(end.now, end.stats()));
}

#[test]
fn dtls_drops_what_is_damaged_replayed_or_in_the_clear() {
    let mut memory = Memory::new();
    let (mut end, mut server) = connected(Transport::Dtls, &[], &mut memory);
    let [early, late] = [b"early", b"later"].map(|data| server.record(DATA, data));
    for at in 0..late.len() {
        end.exchange(&late[..at]);
        for bit in 0..8 {
            let mut damaged = late.clone();
            damaged[at] ^= 1 << bit;
            end.exchange(&damaged);
        }
    }
    for (kind, content) in [
        (ALERT, &[2, 40][..]),
        (ALERT, &[1, 0]),
        (DATA, b"clear"),
        (HANDSHAKE, &[24; 13]),
    ] {
        assert!(
            end.exchange(&server.record_in(0, kind, content).1)
                .is_empty()
        );
    }
    assert!(end.data.is_empty() && end.stats().bad_tags > 100);
    end.exchange(&[&late[..], &early, &late, &early].concat());
    assert_eq!(end.data, [b"later", b"early"]);
    assert_eq!(
        (end.error, end.closed, end.stats().replays),
        (None, false, 2)
    );
}

#[test]
fn tls_ends_at_a_record_that_is_damaged_replayed_or_in_the_clear() {
    type Fault = fn(&mut Server) -> Vec<u8>;
    let faults: [(Fault, _); 8] = [
        (
            |it| [b"lost", b"next"].map(|data| it.record(DATA, data))[1].clone(),
            Misbehaviour::BadRecord,
        ),
        (
            |it| it.record_in(0, ALERT, &[1, 0]).1,
            Misbehaviour::UnexpectedMessage,
        ),
        (
            |it| it.record_in(0, 20, &[1]).1,
            Misbehaviour::UnexpectedMessage,
        ),
        (|it| it.record(0, &[]), Misbehaviour::UnexpectedMessage),
        (
            |it| it.record(HANDSHAKE, &[]),
            Misbehaviour::UnexpectedMessage,
        ),
        (
            |it| it.record(DATA, &[1; 16_385]),
            Misbehaviour::RecordOverflow,
        ),
        // Data inside a message, and a message across a change of keys.
        (
            |it| [it.record(HANDSHAKE, &[24, 0]), it.record(DATA, b"x")].concat(),
            Misbehaviour::UnexpectedMessage,
        ),
        (
            |it| it.record(HANDSHAKE, &[24, 0, 0, 1, 0, 24]),
            Misbehaviour::UnexpectedMessage,
        ),
    ];
    for (fault, error) in faults {
        let mut memory = Memory::new();
        let (mut end, mut server) = connected(Transport::Tls, &[], &mut memory);
        let records = vec![fault(&mut server), server.record(DATA, b"after")];
        end.settle_after(&mut server, records);
        assert_eq!(
            (end.error, end.data.len(), server.alerts.len()),
            (Some(error.into()), 0, 1)
        );
    }
}

#[test]
fn each_side_closes_on_its_own() {
    for transport in Transport::BOTH {
        let mut memory = Memory::new();
        let (mut end, mut server) = connected(transport, &[], &mut memory);
        end.close();
        end.settle(&mut server);
        assert_eq!(server.alerts, [0]);
        let records = [
            (DATA, &b"last"[..]),
            (ALERT, &[1, 90]),
            (ALERT, &[1, 0]),
            (DATA, b"too late"),
        ];
        let records = records.map(|(kind, content)| server.record(kind, content));
        end.settle_after(&mut server, records.to_vec());
        assert_eq!(
            (end.error, end.closed, end.data.concat()),
            (None, true, b"last".to_vec())
        );
        let refusal = match &mut end.client {
            Client::Tls(client) => client.seal(b"x", &mut [0; 64]).err(),
            Client::Dtls(client) => client.seal(b"x", &mut [0; 64]).err(),
        };
        assert_eq!(refusal, Some(SendError::Closed));
    }
}

#[test]
fn dtls_delivers_what_was_sent_before_the_close_and_arrives_after() {
    let mut memory = Memory::new();
    let (mut end, mut server) = connected(Transport::Dtls, &[], &mut memory);
    let reply = server.record(DATA, b"reply");
    end.exchange(&[server.record(ALERT, &[1, 0]), reply].concat());
    assert_eq!((end.closed, end.data.concat()), (true, b"reply".to_vec()));
}

#[test]
fn no_close_from_either_side_keeps_the_finished_from_the_server() {
    for server_closes in [false, true] {
        let (mut memory, mut server) = (
            Memory::new(),
            Server::new(Transport::Dtls, Script::psk(&PSK)),
        );
        let mut end = End::new(Transport::Dtls, psk_config(), &mut memory);
        let retry = server.exchange(&end.exchange(&[])[0]);
        let mut flight = server.exchange(&end.exchange(&retry[0])[0]).concat();
        if server_closes {
            flight.extend(server.record(ALERT, &[1, 0]));
        }
        assert_eq!(
            end.exchange(&flight).len(),
            1,
            "the Finished, which is lost"
        );
        if !server_closes {
            end.close();
        }
        assert!(end.exchange(&[]).is_empty());
        while let Some(deadline) = end.dtls().next_deadline() {
            end.now = deadline;
            end.settle(&mut server);
        }
        assert_eq!((server.finished, end.error), (true, None));
        assert_eq!(server.alerts.len(), usize::from(!server_closes));
    }
}

#[test]
fn a_servers_alert_is_an_error_at_any_level_and_gets_no_answer() {
    for transport in Transport::BOTH {
        let mut memory = Memory::new();
        let (mut end, mut server) = connected(transport, &[], &mut memory);
        assert!(end.exchange(&server.record(ALERT, &[1, 116])).is_empty());
        assert_eq!(
            (end.error, end.session()),
            (Some(Error::Alert(Alert::CERTIFICATE_REQUIRED)), None)
        );
    }
}

#[test]
fn the_server_replaces_its_connection_id() {
    let new_ids = |ids: &[u8], usage| [vector(2, ids), vec![usage]].concat();
    let mut memory = Memory::new();
    let (mut end, mut server) = connected(Transport::Dtls, b"one", &mut memory);
    assert_eq!(server.last_id, b"one");
    assert_eq!(end.dtls().max_data(), 1200 - 22 - 3);
    for (ids, usage, at_once, after_moving) in [
        (&b"\x03two"[..], 1, b"one", b"two"),
        (b"\x03six\x03ten", 0, b"six", b"ten"),
    ] {
        let message = server.message(10, &new_ids(ids, usage));
        end.settle_after(&mut server, message);
        assert_eq!(server.last_id, at_once);
        end.dtls().address_changed();
        end.assert_echo(&mut server, b"moved");
        assert_eq!(server.last_id, after_moving);
    }
    for (id, kind, body) in [(&b""[..], 10, new_ids(b"\x01a", 0)), (b"one", 9, vec![1])] {
        let mut memory = Memory::new();
        let (mut end, mut server) = connected(Transport::Dtls, id, &mut memory);
        end.exchange(&server.message(kind, &body)[0]);
        assert_eq!(end.error, Some(Misbehaviour::UnexpectedMessage.into()));
    }
}

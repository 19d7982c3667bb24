//! What the client offers, and each wrong field in a server's messages.

use hybrid_kem_tls::Misbehaviour::*;
use hybrid_kem_tls::provider::{Aead, Algorithms, ChaCha, Group, MlKem512};
use hybrid_kem_tls::{Config, ConfigError, Error, Incompatible, ServerName, dtls};

use crate::end::{End, Memory, Transport, random};
use crate::pki::{Algorithm, Pki, chain_config};
use crate::server::Step::{self, Certificate, Finished, Hello, Request, Retry, Verify};
use crate::server::{Extensions, Script, Server, vector};
use crate::{PSK, attempt, psk_config};

#[track_caller]
fn refused(psk: bool, error: impl Into<Error>, edit: impl Fn(&mut Script)) {
    let (pki, error) = (Pki::new(Algorithm::P256, false), error.into());
    let anchors = [&pki.root[..]];
    for transport in Transport::BOTH {
        let (config, mut script) = match psk {
            true => (psk_config(), Script::psk(&PSK)),
            false => (chain_config(&anchors), Script::chain(&pki)),
        };
        if !psk {
            script.steps.insert(3, Request);
        }
        edit(&mut script);
        let config = config
            .with_alpn(&[b"coap"])
            .unwrap()
            .with_record_size_limit(3000)
            .unwrap();
        assert_eq!(
            attempt(transport, config, script),
            Err(error),
            "{transport:?}"
        );
    }
}

fn body(at: Step, edit: fn(&mut Vec<u8>)) -> impl Fn(&mut Script) {
    move |script| {
        script.edit_body = Box::new(move |step, body| {
            if step == at {
                edit(body);
            }
        });
    }
}

fn extensions(at: Step, edit: impl Fn(&mut Extensions) + Clone + 'static) -> impl Fn(&mut Script) {
    move |script| {
        let edit = edit.clone();
        script.edit_extensions = Box::new(move |step, list| {
            if step == at {
                edit(list);
            }
        });
    }
}

/// Replaces an extension, or adds it.
fn set(at: Step, kind: u16, data: &[u8]) -> impl Fn(&mut Script) + use<> {
    let data = data.to_vec();
    extensions(at, move |list| {
        list.retain(|it| it.0 != kind);
        list.push((kind, data.clone()));
    })
}

fn remove(at: Step, kind: u16) -> impl Fn(&mut Script) {
    extensions(at, move |list| list.retain(|it| it.0 != kind))
}

#[test]
fn every_group_works_with_a_retry_and_without() {
    for (transport, group) in Transport::BOTH
        .iter()
        .flat_map(|&it| Group::ALL.map(|group| (it, group)))
    {
        let script = || Script {
            group,
            ..Script::psk(&PSK)
        };
        assert_eq!(attempt(transport, psk_config(), script()), Ok(()));
        let (only, mut direct) = ([group], script());
        direct.steps.remove(0);
        let config = psk_config().with_groups(&only).with_mtu(1500).unwrap();
        assert_eq!(attempt(transport, config, direct), Ok(()));
    }
}

#[test]
fn only_post_quantum_groups_and_version_1_3_are_offered() {
    for (transport, version) in [
        (Transport::Tls, [2, 3, 4]),
        (Transport::Dtls, [2, 0xfe, 0xfc]),
    ] {
        let (mut memory, mut server) = (Memory::new(), Server::new(transport, Script::psk(&PSK)));
        let config = psk_config().with_server_name(ServerName::new("Example.com.").unwrap());
        End::new(transport, config, &mut memory).settle(&mut server);
        assert_eq!(server.offer[&10], [0, 6, 0x11, 0xec, 2, 1, 2, 0]);
        assert_eq!(server.offer[&43], version);
        assert_eq!(server.offer[&45], [1, 1], "psk_dhe_ke alone");
        assert_eq!(server.offer[&44], vector(2, &[0xc0; 70]));
        assert!(server.offer[&0].ends_with(b"\0\0\x0bExample.com"));
    }
}

#[test]
fn a_wrong_server_hello() {
    for step in [Retry, Hello] {
        refused(true, Incompatible::Version, remove(step, 43));
        refused(true, IllegalParameter, set(step, 43, &[3, 3]));
        refused(true, Incompatible::Version, body(step, |it| it[1] ^= 1));
        refused(
            true,
            IllegalParameter,
            body(step, |it| _ = it.splice(34..35, [1, 9])),
        );
        refused(true, IllegalParameter, body(step, |it| it[36] = 2));
        refused(true, IllegalParameter, body(step, |it| it[37] = 1));
        refused(true, Malformed, body(step, |it| it.push(0)));
        refused(
            true,
            IllegalParameter,
            extensions(step, |it| it.push(it[1].clone())),
        );
        refused(true, UnsolicitedExtension, set(step, 0x1234, &[]));
        refused(true, IllegalParameter, set(step, 16, &[]));
    }
    let downgrade = |it: &mut Vec<u8>| _ = it.splice(26.., *b"DOWNGRD\x01\0\xc0\x2b\0");
    refused(true, IllegalParameter, body(Hello, downgrade));
    // Another cipher than the retry's.
    refused(true, IllegalParameter, body(Hello, |it| it[36] = 3));
    refused(true, IllegalParameter, set(Hello, 44, &[0, 1, 1]));
    refused(true, IllegalParameter, set(Retry, 51, &[0, 0x1d]));
    refused(true, Malformed, set(Retry, 44, &[0, 0]));
    refused(
        true,
        IllegalParameter,
        extensions(Retry, |it| it.truncate(1)),
    );
    refused(true, UnexpectedMessage, |script| {
        script.steps.insert(0, Retry)
    });
}

#[test]
fn a_retry_may_not_ask_for_the_share_that_was_sent() {
    let mut script = Script::psk(&PSK);
    set(Retry, 51, &[0x11, 0xec])(&mut script);
    assert_eq!(
        attempt(Transport::Tls, psk_config(), script),
        Err(IllegalParameter.into())
    );
}

#[test]
fn a_wrong_key_exchange() {
    refused(false, MissingExtension, remove(Hello, 51));
    refused(true, IllegalParameter, remove(Hello, 51));
    refused(true, Incompatible::PskRefused, remove(Hello, 41));
    refused(true, IllegalParameter, set(Hello, 41, &[0, 1]));
    refused(false, UnsolicitedExtension, set(Hello, 41, &[0, 0]));
    for (code, len) in [
        ([0, 0x1d], 32),
        ([2, 1], 1088),
        ([2, 0], 767),
        ([2, 0], 800),
    ] {
        let share = [&code[..], &vector(2, &vec![1; len])].concat();
        refused(true, IllegalParameter, set(Hello, 51, &share));
    }
    refused(true, IllegalParameter, |script| {
        script.group = Group::X25519MlKem768;
        extensions(Hello, |it| it[1].1[4 + 1088..].fill(0))(script);
    });
}

#[test]
fn a_wrong_psk_opens_nothing() {
    assert_eq!(
        attempt(Transport::Tls, psk_config(), Script::psk(&[8; 32])),
        Err(BadRecord.into())
    );
    assert_eq!(
        attempt(Transport::Dtls, psk_config(), Script::psk(&[8; 32])),
        Err(Error::TimedOut)
    );
}

#[test]
fn wrong_encrypted_extensions() {
    let set = |kind, data: &[u8]| set(Step::Extensions, kind, data);
    refused(true, UnsolicitedExtension, set(0, &[]));
    refused(false, Malformed, set(0, &[0]));
    refused(true, UnsolicitedExtension, set(42, &[]));
    refused(true, IllegalParameter, set(51, &[]));
    refused(true, IllegalParameter, set(16, b"\0\x03\x02h2"));
    refused(true, Malformed, set(16, b"\0\x0a\x04coap\x04coap"));
    refused(true, IllegalParameter, set(28, &[0, 63]));
    refused(true, IllegalParameter, set(1, &[4]));
    let both = |it: &mut Extensions| it.extend([(1, vec![3]), (28, vec![1, 0])]);
    refused(true, IllegalParameter, extensions(Step::Extensions, both));
    refused(true, RecordOverflow, |script| {
        set(1, &[3])(script);
        script.padding = 2020;
    });
    refused(true, RecordOverflow, |script| {
        set(28, &[1, 0])(script);
        script.padding = 2980;
    });
}

#[test]
fn wrong_authentication_messages() {
    refused(
        false,
        IllegalParameter,
        body(Request, |it| _ = it.splice(..1, [1, 9])),
    );
    refused(false, MissingExtension, remove(Request, 13));
    refused(false, IllegalParameter, set(Request, 51, &[]));
    refused(false, Malformed, |script| script.chain.clear());
    refused(false, Malformed, |script| script.chain.push(vec![]));
    refused(false, Malformed, body(Certificate, |it| it.push(0)));
    refused(
        false,
        IllegalParameter,
        body(Certificate, |it| _ = it.splice(..1, [1, 9])),
    );
    refused(false, UnsolicitedExtension, set(Certificate, 5, &[]));
    refused(false, BadSignature, |script| {
        script.key = Some(Algorithm::P256.key(9))
    });
    refused(false, BadSignature, body(Verify, |it| it[20] ^= 1));
    refused(false, IllegalParameter, |script| {
        script.key = Some(Algorithm::MlDsa44.key(3))
    });
    refused(false, IllegalParameter, body(Verify, |it| it[1] = 1));
    for psk in [false, true] {
        refused(psk, BadFinished, body(Finished, |it| it[31] ^= 1));
        refused(psk, Malformed, body(Finished, |it| it.truncate(31)));
        refused(psk, Malformed, body(Finished, Vec::clear));
    }
}

#[test]
fn messages_may_be_cut_anywhere_and_padded() {
    let pki = Pki::new(Algorithm::P256, true);
    let anchors = [&pki.root[..]];
    for transport in Transport::BOTH {
        for (fragment, padding) in [(1, 0), (3, 1), (7, 0), (100, 500), (16_000, 0)] {
            let script = Script {
                fragment,
                padding,
                ..Script::chain(&pki)
            };
            assert_eq!(attempt(transport, chain_config(&anchors), script), Ok(()));
        }
    }
}

#[test]
fn records_that_say_nothing_cannot_hold_a_handshake_open() {
    for record in [
        &b"\x14\x03\x03\0\x01\x01"[..],
        b"\x15\x03\x03\0\x02\x01\x5a",
    ] {
        let mut memory = Memory::new();
        let mut end = End::new(Transport::Tls, psk_config(), &mut memory);
        end.exchange(&record.repeat(4));
        assert_eq!(end.error, None);
        end.exchange(record);
        assert_eq!(end.error, Some(UnexpectedMessage.into()));
    }
}

#[test]
fn the_seed_leaves_the_buffer_at_the_first_step_and_makes_the_key() {
    let mut drawn = [0; 64];
    rand_core::Rng::fill_bytes(&mut random(), &mut drawn);
    let mut memory = Memory::new();
    // A first hello with no share, which therefore overwrites nothing.
    End::new(Transport::Dtls, psk_config(), &mut memory).exchange(&[]);
    assert!(!memory.buffer.windows(32).any(|it| it == &drawn[32..]));

    let mut share = |seed| {
        let mut random = <rand_chacha::ChaCha8Rng as rand_core::SeedableRng>::seed_from_u64(seed);
        let small = Algorithms::new(MlKem512, (), ChaCha, ());
        let client = dtls::Client::new(small, psk_config(), &mut memory.buffer, &mut random);
        let (mut client, now) = (client.unwrap(), hybrid_kem_tls::Instant::ZERO);
        while client.poll(now, &mut dtls::Datagram::none()) == Ok(dtls::Step::Busy) {}
        client.poll_transmit(now, &mut [0; 1200]).unwrap()[200..800].to_vec()
    };
    assert_ne!(share(1), share(2));
}

#[test]
fn unsound_settings_are_refused() {
    assert_eq!(Config::psk(b"id", &[1; 15]).err(), Some(ConfigError::Psk));
    for blank in [[0; 32], [0xff; 32]] {
        assert_eq!(Config::psk(b"id", &blank).err(), Some(ConfigError::Psk));
    }
    assert_eq!(Config::pinned(&[]).err(), Some(ConfigError::NoTrust));
    for name in [
        "",
        "a..b",
        "a b",
        "*.example.com",
        "1.2.3",
        "[::1]",
        "é.example",
    ] {
        assert_eq!(
            ServerName::new(name),
            Err(ConfigError::ServerName),
            "{name}"
        );
    }
    let refusal = |config: Config<'_>, len| {
        let small = Algorithms::new(MlKem512, (), ChaCha, ());
        dtls::Client::new(small, config, &mut vec![0; len], &mut random()).err()
    };
    assert_eq!(refusal(psk_config(), 1728), None);
    assert_eq!(refusal(psk_config(), 1727), Some(ConfigError::Buffer));
    assert_eq!(
        refusal(psk_config().with_groups(&Group::ALL[..2]), 4096),
        Some(ConfigError::NoGroup)
    );
    assert_eq!(
        refusal(psk_config().with_ciphers(&[Aead::Aes128Gcm]), 4096),
        Some(ConfigError::NoCipher)
    );
    assert_eq!(
        refusal(Config::pinned(&[[0; 32]]).unwrap(), 4096),
        Some(ConfigError::NoVerifier)
    );
    assert!(!format!("{:?}", psk_config()).contains('7'));
}

//! The TLS and DTLS client against its tests' scripted server, which has the session's keys.
//!
//! An input is a byte that chooses records, the handshake or certificates, a byte of setup, and
//! the bytes for that part.
#![no_main]
#![allow(dead_code)]

#[path = "../../hybrid-kem/tls/tests/suite/end.rs"]
mod end;
#[path = "../../hybrid-kem/tls/tests/suite/pki.rs"]
mod pki;
#[path = "../../hybrid-kem/tls/tests/suite/server/mod.rs"]
mod server;

use std::sync::LazyLock;
use std::time::Duration;

use hybrid_kem_tls::provider::Group;
use hybrid_kem_tls::{Config, x509};

use self::end::{End, Memory, Peer, Transport};
use self::pki::{Algorithm, Pki, chain_config};
use self::server::{GREETING, Script, Server, Step};

static PKI: LazyLock<Pki> = LazyLock::new(|| Pki::new(Algorithm::P256, true));
const PSK: [u8; 32] = [7; 32];
const STEPS: [Step; 11] = {
    use Step::*;
    [
        Retry,
        Hello,
        Extensions,
        Request,
        Certificate,
        Verify,
        Finished,
        Ticket,
        KeyUpdate,
        Data,
        Switch,
    ]
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[part, setup, ref rest @ ..] = input else {
        return;
    };
    let transport = Transport::BOTH[usize::from(setup & 1)];
    match part % 3 {
        0 => records(transport, setup & 2 != 0, rest),
        1 => handshake(transport, setup & 2 != 0, setup & 4 != 0, rest),
        _ => certificates(transport, rest),
    }
});

fn psk_config() -> Config<'static> {
    let config = Config::psk(b"sensor", &PSK).unwrap();
    config.with_groups(&[Group::MlKem512])
}

/// Pieces of a kind, a length and bytes. Kind 0 is sent as it is, and the others are sealed.
fn records(transport: Transport, established: bool, mut input: &[u8]) {
    let script = Script {
        connection_id: vec![9; 2 * usize::from(transport == Transport::Dtls)],
        ..Script::psk(&PSK)
    };
    let (mut memory, mut server) = (Memory::new(), Server::new(transport, script));
    let mut end = End::new(transport, psk_config(), &mut memory);
    match established {
        true => end.settle(&mut server),
        false => drop(end.exchange(&[])),
    }
    let (mut sealed, mut only_noise) = (vec![GREETING.to_vec()], true);
    while let &[kind, len, ref rest @ ..] = input {
        let bytes;
        (bytes, input) = rest.split_at(rest.len().min(len.into()));
        let record = match kind % 8 {
            0 => bytes.to_vec(),
            7 => {
                end.update_keys();
                end.now = end.now + Duration::from_millis(u64::from(len) * 8);
                only_noise = false;
                Vec::new()
            }
            offset => {
                let kind = [20, 21, 22, 23, 26, 0][usize::from(offset - 1)];
                sealed.extend((kind == 23 || kind == 0).then(|| bytes.to_vec()));
                only_noise = false;
                server.record(kind, bytes)
            }
        };
        let sent = end.exchange(&record);
        assert!(transport == Transport::Tls || sent.iter().all(|it| it.len() <= 1200));
    }
    // Under type 0, the last bytes are padding and the true type.
    assert!(
        end.data
            .iter()
            .all(|data| sealed.iter().any(|it| it.starts_with(data)))
    );
    assert!(end.data.len() <= sealed.len() && end.connected == established);
    assert!(established || end.data.is_empty());
    if established && only_noise && transport == Transport::Dtls {
        end.assert_echo(&mut server, b"unharmed");
    }
}

/// Changes `body` by edits of an offset, an operation and a byte.
fn edit(body: &mut Vec<u8>, &[high, low, operation, byte]: &[u8; 4]) {
    let at = usize::from(u16::from_be_bytes([high, low])) % (body.len() + 1);
    match operation % 4 {
        0 if at < body.len() => body[at] ^= byte,
        1 if at < body.len() => drop(body.remove(at)),
        2 => body.truncate(at),
        _ => body.insert(at, byte),
    }
}

/// Runs the server's script to its end. It reads only the hellos, since it may have lied about
/// how the rest is to be sent.
fn run<'a>(
    transport: Transport,
    config: Config<'a>,
    script: Script,
    memory: &'a mut Memory,
) -> End<'a> {
    let (mut end, mut server) = (
        End::new(transport, config, memory),
        Server::new(transport, script),
    );
    let mut up = end.exchange(&[]);
    while !up.is_empty() {
        let hellos = up.iter().filter(|bytes| bytes[0] == 22);
        let down = Vec::from_iter(hellos.flat_map(|bytes| server.exchange(bytes)));
        up = down.iter().flat_map(|bytes| end.exchange(bytes)).collect();
    }
    assert!(end.connected || end.data.is_empty());
    end
}

/// Edits of five bytes: a step, and a change to its body or its place in the script.
fn handshake(transport: Transport, psk: bool, impostor: bool, input: &[u8]) {
    let mut script = Script::chain(&PKI);
    let anchors = [&PKI.root[..]];
    let mut config = chain_config(&anchors).with_groups(&Group::ALL[1..]);
    if psk {
        (config, script.psk) = (psk_config(), Some(vec![7 + u8::from(impostor); 32]));
        script.steps.drain(3..5);
    }
    if impostor {
        script.key = Some(Algorithm::P256.key(9));
    }
    let (moves, edits): (Vec<[u8; 5]>, _) = input
        .as_chunks()
        .0
        .iter()
        .take(8)
        .partition(|it: &&[u8; 5]| it[0] >= 0x80);
    let step_of = |byte: u8| STEPS[usize::from(byte & 0x7f) % STEPS.len()];
    for &[step, at, remove, ..] in &moves {
        let at = usize::from(at) % script.steps.len();
        match remove & 1 {
            1 if script.steps.len() > 1 => drop(script.steps.remove(at)),
            _ => script.steps.insert(at, step_of(step)),
        }
    }
    script.edit_body = Box::new(move |step, body| {
        let own = edits.iter().filter(|it| step_of(it[0]) == step);
        own.for_each(|[_, change @ ..]| edit(body, change));
    });
    let config = config.with_alpn(&[b"coap"]).unwrap();
    let connected = run(transport, config, script, &mut Memory::new()).connected;
    assert!(!(connected && impostor) && (connected || impostor || input.len() >= 5));
}

/// The input as a certificate, and as edits to a sound chain.
fn certificates(transport: Transport, input: &[u8]) {
    let mut script = Script::chain(&PKI);
    if x509::pin(input).is_ok() {
        script.chain[0] = input.to_vec();
    } else {
        for [level, change @ ..] in input.as_chunks::<5>().0.iter().take(4) {
            edit(&mut script.chain[usize::from(level & 1)], change);
        }
    }
    let (anchors, chain) = ([&PKI.root[..]], script.chain.clone());
    let config = chain_config(&anchors).with_groups(&[Group::MlKem512]);
    let connected = run(transport, config, script, &mut Memory::new()).connected;
    assert_eq!(connected, chain == PKI.chain);
}

//! A server that skips, repeats, moves or inserts a message never gets data through.

use hybrid_kem_tls::Config;

use crate::end::{End, Memory, Transport};
use crate::pki::{Algorithm, Pki, chain_config};
use crate::server::Step::{self, *};
use crate::server::{Script, Server};
use crate::{PSK, attempt, psk_config};

const ALL: [Step; 11] = [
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
];

/// Every script that is one or two omissions, one move or one insertion away from `honest`.
fn variations(honest: &[Step]) -> Vec<Vec<Step>> {
    let mut scripts = Vec::new();
    let with = |steps: &[Step], at, step| [&steps[..at], &[step], &steps[at..]].concat();
    let without = |steps: &[Step], at| [&steps[..at], &steps[at + 1..]].concat();
    for at in 0..honest.len() {
        let shorter = without(honest, at);
        scripts.extend((0..shorter.len()).map(|second| without(&shorter, second)));
        scripts.extend((0..honest.len()).map(|to| with(&shorter, to, honest[at])));
        scripts.extend(ALL.map(|step| with(honest, at, step)));
        // The key change may also come without the Finished that should bring it.
        scripts.extend([with(&shorter, at, Switch), shorter]);
    }
    scripts
}

/// RFC 8446, appendix A.1, and whatever may follow.
fn is_legal(steps: &[Step], psk: bool) -> bool {
    let steps = steps.strip_prefix(&[Retry]).unwrap_or(steps);
    matches!(
        (psk, steps),
        (true, [Hello, Extensions, Finished, ..])
            | (
                false,
                [Hello, Extensions, Certificate, Verify, Finished, ..]
            )
            | (
                false,
                [
                    Hello,
                    Extensions,
                    Request,
                    Certificate,
                    Verify,
                    Finished,
                    ..
                ]
            )
    )
}

fn try_all(config: Config<'_>, honest: &[Step], psk: bool) {
    let pki = Pki::new(Algorithm::P256, false);
    // A first ClientHello with a share, so that a script may also do without the retry.
    let config = config.with_mtu(1500).unwrap();
    let mut refused = 0;
    for (steps, transport) in variations(honest)
        .iter()
        .flat_map(|it| Transport::BOTH.map(|each| (it, each)))
    {
        let script = Script {
            steps: [steps, &[Data][..]].concat(),
            psk: psk.then(|| PSK.to_vec()),
            ..Script::chain(&pki)
        };
        let mut memory = Memory::new();
        let (mut end, mut server) = (
            End::new(transport, config, &mut memory),
            Server::new(transport, script),
        );
        end.settle(&mut server);
        // DTLS drops what it cannot place, so a stray record there is as good as never sent.
        let heard = |step: &&Step| transport == Transport::Tls || **step != Data;
        let before_keys = steps.iter().position(|&it| it == Hello).unwrap_or(0);
        let (clear, protected) = steps.split_at(before_keys);
        let effective = Vec::from_iter(clear.iter().filter(heard).chain(protected).copied());
        let context = format!("{transport:?} {steps:?}: {:?}", end.error);
        assert_eq!(end.connected, is_legal(&effective, psk), "{context}");
        if !end.connected {
            assert!(end.data.is_empty() && end.session().is_none(), "{context}");
            assert!(!server.messages.contains(&20), "{context}");
            refused += 1;
        }
    }
    assert!(refused > 60, "{refused}");
}

#[test]
fn under_a_chain() {
    let anchors = [&Pki::new(Algorithm::P256, false).root[..]];
    let honest = [
        Retry,
        Hello,
        Extensions,
        Request,
        Certificate,
        Verify,
        Finished,
    ];
    try_all(chain_config(&anchors), &honest, false);
}

#[test]
fn under_a_pin() {
    let pins = [hybrid_kem_tls::x509::pin(&Algorithm::P256.key(3).info()).unwrap()];
    let honest = [Hello, Extensions, Certificate, Verify, Finished];
    try_all(Config::pinned(&pins).unwrap(), &honest, false);
}

#[test]
fn under_a_psk() {
    try_all(psk_config(), &[Retry, Hello, Extensions, Finished], true);
}

#[test]
fn no_handshake_message_may_follow_the_finished() {
    let pki = Pki::new(Algorithm::P256, false);
    let anchors = [&pki.root[..]];
    for transport in Transport::BOTH {
        for late in [Hello, Extensions, Request, Certificate, Verify, Finished] {
            let mut script = Script::chain(&pki);
            script.steps.insert(6, late);
            let refusal = Err(hybrid_kem_tls::Misbehaviour::UnexpectedMessage.into());
            assert_eq!(
                attempt(transport, chain_config(&anchors), script),
                refusal,
                "{late:?}"
            );
        }
    }
}

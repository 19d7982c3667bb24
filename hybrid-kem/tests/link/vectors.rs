//! The published test vectors, which every release must accept. `docs/reference/protocol.md` explains them.

use std::fmt::Write;

use hybrid_kem::Pattern;
use sha2::{Digest, Sha256};

use crate::harness::*;
use crate::spy::SEEDS;

/// Each file's SHA-256 hash. A run that differs is a bug or a new protocol, never a new file.
const PUBLISHED: [(&str, &str); 3] = [
    (
        "psk-mlkem512-chacha",
        "a195de6ec9a257c02b91b1313636883170567b86ba9aa4919d09aa83eee2b1f8",
    ),
    (
        "pinned-mlkem768-aesgcm",
        "a8a9151b777f2c3b0a84054d4f5a83b1582f1ab6cdb9ded90016f3fab535fa37",
    ),
    (
        "fleet-xwing-chacha",
        "381533dd120716ade31bc63d21f34a46593ff06074ce6755d156fe54c1162410",
    ),
];

#[test]
fn the_published_vectors_are_accepted_and_but_for_ack_reproduced() {
    for (name, hash) in PUBLISHED {
        let setup = Setup::new(name);
        let path = format!("{}/tests/vectors/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        let published = std::fs::read_to_string(&path).unwrap();
        let recorded = published
            .lines()
            .filter_map(|line| line.strip_prefix("i>r ").or(line.strip_prefix("r>i ")));
        let recorded = Vec::from_iter(recorded.map(|bytes| hex::decode(bytes).unwrap()));
        let mut datagrams = crate::reference::script(setup, recorded.clone());
        // The recorded ACKs are bare, and ours go on with the node's terms.
        let mut acks = 0;
        for ((_, ours), theirs) in datagrams.iter_mut().zip(recorded) {
            if (ours.len(), theirs.len()) == (38, 29) && ours[..13] == theirs[..13] {
                (*ours, acks) = (theirs, acks + 1);
            }
        }
        assert_eq!(acks, 2);
        let mut text = format!("suite {name}\n");
        let mut line =
            |label: &str, bytes: &[u8]| writeln!(text, "{label} {}", hex::encode(bytes)).unwrap();
        line("root", &ROOT);
        if setup.suite.pattern() == Pattern::Fleet {
            line("issuer_key", ISSUERS[0].public_key());
        }
        for (id, side) in setup.ids.into_iter().zip(["i", "r"]) {
            line(&format!("id_{side}"), &id.to_bytes());
            if setup.suite.pattern() != Pattern::Psk {
                line(&format!("static_seed_{side}"), &static_seed(id));
            }
            if setup.suite.pattern() == Pattern::Fleet {
                line(
                    &format!("credential_{side}"),
                    &issue(0, claims(setup.suite.kem(), id), id),
                );
            }
        }
        SEEDS
            .take()
            .iter()
            .for_each(|seed| line("kem_random", seed));
        datagrams
            .iter()
            .for_each(|(side, bytes)| line(["i>r", "r>i"][*side], bytes));

        for (number, (made, published)) in (1..).zip(text.lines().zip(published.lines())) {
            assert_eq!(made, published, "{path}, line {number}");
        }
        assert_eq!(text.lines().count(), published.lines().count(), "{path}");
        assert_eq!(
            hex::encode(Sha256::digest(text)),
            hash,
            "{path} was changed"
        );
    }
}

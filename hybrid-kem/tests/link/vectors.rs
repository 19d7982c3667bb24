//! The published test vectors, which every release must reproduce. `docs/protocol.md` explains them.

use std::fmt::Write;

use hybrid_kem::Pattern;

use crate::harness::*;
use crate::spy::SEEDS;

#[test]
fn the_published_vectors_are_reproduced() {
    for name in [PSK, "pinned-mlkem768-aesgcm", "fleet-xwing-chacha"] {
        let setup = Setup::new(name);
        let datagrams = crate::reference::script(setup);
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

        let path = format!("{}/tests/vectors/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        let published = std::fs::read_to_string(&path).unwrap_or_default();
        if !published.lines().eq(text.lines()) {
            let made = format!("{}/{name}.txt", env!("CARGO_TARGET_TMPDIR"));
            std::fs::write(&made, text).unwrap();
            panic!("{made} differs from {path}");
        }
    }
}

//! Breaks the protocol's rules one at a time, and expects the state search to say how.

use anyhow::{Result, ensure};

use super::scratch::{Edits, SWITCH, Scratch};

pub(super) struct Break {
    pub(super) name: &'static str,
    /// Under `hybrid-kem/src`.
    pub(super) file: &'static str,
    /// An expression, and what takes its place.
    pub(super) from: &'static str,
    pub(super) to: &'static str,
    /// The test of `hybrid-kem/tests/explore`, or of the message layer, that must fail, and what it must report.
    pub(super) search: &'static str,
    pub(super) counterexample: &'static str,
}

const BREAKS: &[Break] = &[
    Break {
        name: "the follower changes keys as soon as it has encapsulated",
        file: "peer/rekey.rs",
        from: "follower.rekey_answered(epoch.ok())",
        to: "drop(follower.switch(node.provider.cipher(), epoch?))",
        search: "rekey",
        counterexample: "a key that the peer never had",
    },
    Break {
        name: "the follower encapsulates twice for one epoch",
        file: "session/rekey.rs",
        from: "self.handshake.is_none() && !self.answered",
        to: "self.handshake.is_none()",
        search: "long_rekey",
        counterexample: "a rekey loses a record",
    },
    Break {
        name: "the follower times `next` out",
        file: "session/mod.rs",
        from: "self.rekey.ended()",
        to: "self.rekey.ended(); self.epochs.set_next(None)",
        search: "rekey",
        counterexample: "a rekey loses a record",
    },
    Break {
        name: "the leader lets the old epoch go before the follower has left it",
        file: "session/epochs.rs",
        from: "lingered.min(self.epoch.ends_at(context))",
        to: "context.when(self.epoch.derived, Span::Linger)",
        search: "rekey",
        counterexample: "a rekey loses a record",
    },
    Break {
        name: "a node whose peer is silent or gone does not dial",
        file: "session/liveness.rs",
        from: "!self.is_unanswered()",
        to: "true",
        search: "rekey",
        counterexample: "the link never comes up again",
    },
    Break {
        name: "when both dial, the leader gives way too",
        file: "endpoint/accept.rs",
        from: "other.binding().leader",
        to: "false",
        search: "both_dial",
        counterexample: "the link never comes up again",
    },
    Break {
        name: "the leader uses an epoch number again",
        file: "session/mod.rs",
        from: "self.rekey.propose(context)",
        to: "self.rekey.propose(context).map(|_| self.epochs.current().number + 1)",
        search: "long_rekey_fleet",
        counterexample: "the keys never change again",
    },
    Break {
        name: "a control record does not spend its counter",
        file: "session/epoch.rs",
        from: "(counter + 1, blocks)",
        to: "(counter + u32::from(kind != RecordType::Control), blocks)",
        search: "cold_start",
        counterexample: "a nonce repeats",
    },
    Break {
        name: "the window forgets a record",
        file: "session/replay.rs",
        from: "self.seen[word] |= bit",
        to: "self.seen[word] &= bit",
        search: "cold_start",
        counterexample: "a record is taken twice",
    },
    Break {
        name: "GONE ends the session",
        file: "peer/dial.rs",
        from: "node.emit(id, Event::SessionLost)",
        to: "self.end_session(node, crate::DownReason::Closed)",
        search: "restart",
        counterexample: "what is no record changes a session",
    },
    Break {
        name: "a session ignores GONE",
        file: "session/liveness.rs",
        from: "!here && ago <= self.heard.age(context.now)",
        to: "false",
        search: "restart",
        counterexample: "the link is slow to come up again",
    },
    Break {
        name: "an attempt ignores GONE",
        file: "handshake/attempt.rs",
        from: "self.dial.restarts < RESTARTS",
        to: "false",
        search: "cold_start",
        counterexample: "the link is slow to come up again",
    },
    Break {
        name: "the answer to QUERY is padded",
        file: "endpoint/transmit.rs",
        from: "bytes::put(out, 0, &packet).min(len.into())",
        to: "bytes::put(out, 0, &packet) + if len < 48 { 16 } else { 0 }",
        search: "long_repaired_cold_start",
        counterexample: "a reply is longer than what drew it",
    },
    Break {
        name: "MISSING is read as what has arrived",
        file: "handshake/units.rs",
        from: "*byte &= bits",
        to: "*byte &= !bits",
        search: "missing",
        counterexample: "the link is slow to come up again",
    },
];

fn breaks() -> impl Iterator<Item = &'static Break> {
    BREAKS.iter().chain(super::message_rules::BREAKS)
}

pub(crate) fn soak() -> Result<()> {
    let scratch = Scratch::new("broken-rules")?;
    scratch.write(&edits(&scratch)?)?;
    for (number, change) in breaks().enumerate() {
        let target = match change.search.starts_with("messages::") {
            true => "--lib",
            false => "--test explore",
        };
        let output = scratch
            .test(&format!(
                "--package hybrid-kem {target} -- --include-ignored --exact"
            ))
            .arg(change.search)
            .env(SWITCH, number.to_string())
            .stderr(std::process::Stdio::inherit())
            .output()?;
        let report = String::from_utf8_lossy(&output.stdout);
        let (_, run) = report.split_once("counterexample: ").unwrap_or_default();
        ensure!(
            run.starts_with(change.counterexample),
            "{report}\nif {}, the search should report: {}",
            change.name,
            change.counterexample
        );
        println!("If {}: {}", change.name, change.counterexample);
        let steps = run
            .lines()
            .filter(|line| line.starts_with("  node") || line.starts_with("  step"));
        steps.for_each(|step| println!("{step}"));
    }
    Ok(())
}

fn edits(scratch: &Scratch) -> Result<Edits> {
    let mut edits = Edits::new();
    for (number, Break { file, from, to, .. }) in breaks().enumerate() {
        let name = format!("hybrid-kem/src/{file}");
        let original = scratch.original(&name)?;
        ensure!(
            original.matches(from).count() == 1,
            "`{from}` is not in {name} exactly once"
        );
        let text = edits.entry(name).or_insert_with(|| original.into());
        let either = format!("(if crate::mutant() == {number} {{ {to} }} else {{ {from} }})");
        *text = text.replace(from, &either);
    }
    Ok(edits)
}

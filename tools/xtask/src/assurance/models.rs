//! The protocol's models in Verifpal; `docs/internals/models.md` describes them.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cross, shell};

const VERIFPAL: &str = "1.6.7";

/// Text in a model, and what replaces it.
type Edit = (&'static str, &'static str);

/// A model, the scenario whose lines are turned on, the verdicts, and flaws that between them must
/// break every query that holds. A verdict is a letter for the query's kind, and 1 for an attack.
type Case = (
    &'static str,
    &'static str,
    &'static str,
    &'static [&'static [Edit]],
);

const NO_PSK: &[Edit] = &[(", psk, nil)", ", nil, nil)")];
const NO_EPHEMERAL: &[Edit] = &[
    (", ee_i, nil)", ", nil, nil)"),
    (", ee_r, nil)", ", nil, nil)"),
];
const NO_INITIATOR_KEY: &[Edit] = &[
    (", si_i, nil)", ", nil, nil)"),
    (", si_r, nil)", ", nil, nil)"),
];
const NO_RESPONDER_KEY: &[Edit] = &[
    (", sr_i, nil)", ", nil, nil)"),
    (", sr_r, nil)", ", nil, nil)"),
];
const UNCHECKED_CREDENTIALS: &[Edit] =
    &[(", shown_i)?", ", shown_i)"), (", shown_r)?", ", shown_r)")];
const NO_CHAIN: &[Edit] = &[(", chain0, nil)", ", nil, nil)")];
const NO_NEW_KEM: &[Edit] = &[
    (", ee1_l, nil)", ", nil, nil)"),
    (", ee1_f, nil)", ", nil, nil)"),
    (", ee2_l, nil)", ", nil, nil)"),
    (", ee2_f, nil)", ", nil, nil)"),
];
const SAME_KEYS_AGAIN: &[Edit] = &[
    ("HKDF(ckc2_l,", "HKDF(ckc1_l,"),
    ("HKDF(ckc2_f,", "HKDF(ckc1_f,"),
];
const HERE_LIKE_GONE: &[Edit] = &[("CONCAT(here,", "CONCAT(gone,")];
const NO_NONCE: &[Edit] = &[("generates age", "knows private age")];

const CASES: &[Case] = &[
    ("psk", "", "c0c0a0a0", &[NO_PSK]),
    ("psk", "stolen-later", "c0c0", &[NO_EPHEMERAL]),
    ("psk", "psk-stolen", "c1c1a1a1", &[]),
    (
        "pinned",
        "",
        "c0c0a0a0",
        &[NO_INITIATOR_KEY, NO_RESPONDER_KEY],
    ),
    ("pinned", "stolen-later", "c0c0", &[NO_EPHEMERAL]),
    (
        "pinned",
        "initiator-stolen",
        "c0c1a1a0",
        &[NO_RESPONDER_KEY],
    ),
    (
        "pinned",
        "responder-stolen",
        "c1c0a0a1",
        &[NO_INITIATOR_KEY],
    ),
    ("fleet", "", "c0c0a0a0", &[UNCHECKED_CREDENTIALS]),
    ("fleet", "stolen-later", "c0c0", &[NO_EPHEMERAL]),
    ("fleet", "initiator-stolen", "c0c1a1a0", &[NO_RESPONDER_KEY]),
    ("fleet", "responder-stolen", "c1c0a0a1", &[NO_INITIATOR_KEY]),
    ("rekey", "", "c0c0a0a0", &[NO_CHAIN]),
    ("rekey", "new-epoch-stolen", "c0c1", &[SAME_KEYS_AGAIN]),
    ("rekey", "old-epoch-stolen", "c1c1a1a1", &[]),
    ("rekey", "old-epoch-overheard", "c0c0", &[NO_NEW_KEM]),
    ("restart", "", "a0", &[HERE_LIKE_GONE, NO_NONCE]),
    ("restart", "shared-root", "a1", &[]),
];

pub(crate) fn soak() -> Result<()> {
    // It is under the GPL, so it stays a program of its own.
    let prefix = cross::cached(&format!("verifpal-{VERIFPAL}"), |prefix| {
        let install = format!("install --locked --ignore-rust-version verifpal@{VERIFPAL} --root");
        shell::run(shell::cargo(&install).arg(prefix))
    })?;
    let program = prefix.join("bin/verifpal");
    for &(model, scenario, expected, flaws) in CASES {
        let name = format!("{model} {scenario}");
        // A flaw's attack needs no second session, but for a replay.
        let sessions = |is_flawed| {
            if model == "fleet" || is_flawed && model != "restart" {
                "1"
            } else {
                "2"
            }
        };
        let text = with_scenario(model, scenario, expected)?;
        let verdicts = verify(&program, &text, sessions(false))?;
        ensure!(verdicts == expected, "{name}: {verdicts}, not {expected}");
        let mut unbroken = verdicts.into_bytes();
        for &flaw in flaws {
            let verdicts = verify(&program, &plant(&text, flaw)?, sessions(true))?;
            ensure!(verdicts != expected, "{name} survives {flaw:?}");
            // '1' sorts after '0'.
            unbroken
                .iter_mut()
                .zip(verdicts.bytes())
                .for_each(|(all, one)| *all = one.max(*all));
        }
        ensure!(
            !unbroken.contains(&b'0'),
            "{name}: no flaw breaks {}",
            unbroken.escape_ascii()
        );
        println!("{name:32} {expected}");
    }
    Ok(())
}

/// A scenario's lines are comments that begin with its name.
fn with_scenario(model: &str, scenario: &str, expected: &str) -> Result<String> {
    let mut text = fs::read_to_string(shell::root().join(format!("models/{model}.vp")))?;
    if !scenario.is_empty() {
        let mark = format!("// {scenario}: ");
        ensure!(text.contains(&mark), "{model} has no scenario {scenario}");
        text = text.replace(&mark, "");
    }
    if scenario.ends_with("overheard") {
        text = text.replace("attacker[active]", "attacker[passive]");
    }
    // Only secrecy is asked of an attacker who comes later, or who only listens.
    let lines = text
        .lines()
        .filter(|line| expected.contains('a') || !line.contains("authentication?"));
    Ok(lines.flat_map(|line| [line, "\n"]).collect())
}

fn plant(text: &str, flaw: &[Edit]) -> Result<String> {
    flaw.iter().try_fold(text.to_owned(), |text, (old, new)| {
        ensure!(text.contains(old), "the model no longer has {old:?}");
        Ok(text.replace(old, new))
    })
}

/// Its output is a pipe. On a terminal it would ask its server for updates.
fn verify(program: &Path, text: &str, sessions: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("model.vp"), text)?;
    let mut verifpal = Command::new(program);
    verifpal.current_dir(&folder).args([
        "verify",
        "--quiet",
        "--result-code",
        "--sessions",
        sessions,
        "model.vp",
    ]);
    Ok(shell::output(&mut verifpal)?.trim().to_owned())
}

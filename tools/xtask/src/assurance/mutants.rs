//! The mutants that `cargo-mutants` makes of the files in `.cargo/mutants.toml`, against the tests.
//!
//! Its own runner rebuilds for each mutant, which here takes far longer than the tests. So each
//! function gets a copy of its body for every mutant, behind a switch, and one build serves them
//! all. Only a mutant that is evaluated at compile time, or may change a return type, has a build
//! of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};
use rayon::prelude::*;
use serde_json::Value;

use super::scratch::{Edits, Scratch};
use super::suite::{Built, Outcome, Suite};
use crate::{cross, shell};

const VERSION: &str = "27.1.0";
/// Names a file of mutants, one a line, to try in place of all of them.
const ONLY: &str = "PQLINK_MUTANTS";
/// The mutants that are known to survive, without their lines and columns, under their reasons.
const SURVIVORS: &str = include_str!("survivors.txt");

struct Mutant {
    name: String,
    file: String,
    span: Range<usize>,
    replacement: String,
    /// Its function's body, if a switch can stand there.
    body: Option<Range<usize>>,
}

/// Each mutant's outcome, written to `outcomes.txt` as it comes.
struct Log {
    file: File,
    outcomes: BTreeMap<Outcome, Vec<String>>,
}

pub(crate) fn soak() -> Result<()> {
    let scratch = Scratch::new("mutants")?;
    scratch.write(&Edits::new())?;
    let mut mutants = list(&scratch)?;
    if let Some(path) = std::env::var_os(ONLY) {
        let names = fs::read_to_string(path).context(ONLY)?;
        mutants.retain(|mutant| names.lines().any(|line| line.ends_with(&mutant.name)));
    }
    ensure!(!mutants.is_empty(), "there is no mutant to try");
    // A run that is cut short is then a fair sample.
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    mutants.sort_by_cached_key(|_| rng.next_u64());

    let mut log = Log {
        file: File::create(scratch.root.join("outcomes.txt"))?,
        outcomes: BTreeMap::new(),
    };
    let mut suites = Vec::new();
    for (package, tests) in [("trng-pool", "all"), ("hybrid-kem", "link")] {
        let mut suite = Suite::new(package, tests);
        let ours = mutants.iter().filter(|it| it.file.starts_with(package));
        let (switched, alone): (Vec<_>, Vec<_>) = ours.partition(|it| it.body.is_some());
        if switched.len() + alone.len() > 0 {
            try_switched(&scratch, &mut suite, &switched, &mut log)?;
            suites.push((suite, alone));
        }
    }
    for (suite, alone) in &mut suites {
        for mutant in alone {
            let mut text = scratch.original(&mutant.file)?.to_owned();
            text.replace_range(mutant.span.clone(), &mutant.replacement);
            scratch.write(&Edits::from([(mutant.file.clone(), text)]))?;
            let outcome = match suite.build(&scratch)? {
                Built::Tests => suite.run(usize::MAX, &mutant.file)?,
                Built::Errors(_) => Outcome::Unviable,
            };
            log.note(mutant, outcome)?;
        }
    }
    log.conclude()
}

fn list(scratch: &Scratch) -> Result<Vec<Mutant>> {
    let home = cross::cache()?.join("cargo-mutants");
    let install = format!("install --quiet --locked --debug cargo-mutants@{VERSION} --root");
    shell::run(shell::cargo(&install).arg(&home))?;
    let listed: Vec<Value> = serde_json::from_str(&shell::output(
        std::process::Command::new(home.join("bin/cargo-mutants"))
            .args(["mutants", "--workspace", "--list", "--json"])
            .current_dir(&scratch.root),
    )?)?;

    let read = |mutant: &Value| {
        let file = mutant["file"].as_str()?;
        let (text, function) = (scratch.original(file).ok()?, &mutant["function"]);
        // The mutant that replaces a whole body tells where that body is.
        let whole = listed.iter().find(|other| {
            other["genre"] == "FnValue" && other["file"] == file && other["function"] == *function
        });
        let body = whole.and_then(|whole| {
            let body = range(text, &whole["span"])?;
            let head = &text[range(text, &function["span"])?.start..body.start];
            let constant = head.contains("const fn ") && !is_never_constant(file);
            Some(body).filter(|_| {
                !constant
                    && !function["return_type"]
                        .as_str()
                        .is_some_and(|it| it.contains("impl"))
            })
        });
        Some(Mutant {
            name: mutant["name"].as_str()?.into(),
            file: file.into(),
            span: range(text, &mutant["span"])?,
            replacement: mutant["replacement"].as_str()?.into(),
            body,
        })
    };
    let mutants: Option<_> = listed.iter().map(read).collect();
    mutants.context("cannot read the list that cargo-mutants gives")
}

/// Whether this file's functions are `const` only for the sake of other crates.
fn is_never_constant(file: &str) -> bool {
    file.starts_with("hybrid-kem/src/fleet/")
}

/// The bytes between two places, whose lines and columns count from 1.
fn range(text: &str, span: &Value) -> Option<Range<usize>> {
    let offset = |place: &Value| {
        let [line, column] = [&place["line"], &place["column"]].map(Value::as_u64);
        let lines = text.split_inclusive('\n').take(line? as usize - 1);
        let start: usize = lines.map(str::len).sum();
        Some(start + text[start..].char_indices().nth(column? as usize - 1)?.0)
    };
    Some(offset(&span["start"])?..offset(&span["end"])?)
}

fn try_switched(
    scratch: &Scratch,
    suite: &mut Suite,
    mutants: &[&Mutant],
    log: &mut Log,
) -> Result<()> {
    let mut viable: BTreeMap<usize, &Mutant> = mutants.iter().copied().enumerate().collect();
    // The compiler reports type errors and borrow errors in separate rounds.
    loop {
        let (edits, places) = switches(scratch, &viable)?;
        scratch.write(&edits)?;
        let Built::Errors(errors) = suite.build(scratch)? else {
            break;
        };
        let mut blamed = BTreeSet::new();
        for error in &errors {
            let culprit = places.iter().find(|(number, place)| {
                viable[number].file == error.file && place.contains(&error.offset)
            });
            blamed.extend(culprit.map(|(&number, _)| number));
        }
        ensure!(
            !blamed.is_empty(),
            "no mutant is to blame for: {}",
            errors[0].text
        );
        for mutant in blamed.iter().filter_map(|number| viable.remove(number)) {
            log.note(mutant, Outcome::Unviable)?;
        }
    }
    suite.time()?;
    let log = Mutex::new(log);
    viable
        .into_iter()
        .par_bridge()
        .try_for_each(|(number, mutant)| {
            let outcome = suite.run(number, &format!("{} {:?}", mutant.file, mutant.body))?;
            log.lock().unwrap().note(mutant, outcome)
        })
}

/// The files with these mutants behind switches, and the bytes that each mutant takes up there.
fn switches(
    scratch: &Scratch,
    mutants: &BTreeMap<usize, &Mutant>,
) -> Result<(Edits, BTreeMap<usize, Range<usize>>)> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (&number, mutant) in mutants {
        let body = mutant.body.clone().context("a mutant has no switch")?;
        files.entry(&mutant.file).or_default().push((body, number));
    }
    let (mut edits, mut places) = (Edits::new(), BTreeMap::new());
    for (file, mut bodies) in files {
        bodies.sort_by_key(|(body, _)| body.start);
        let (original, mut text, mut copied) = (scratch.original(file)?, String::new(), 0);
        // Padded, so that no offset moves.
        let original = match is_never_constant(file) {
            true => original.replace("const fn ", "      fn "),
            false => original.into(),
        };
        for (body, number) in bodies {
            if copied < body.start {
                text += &original[copied..body.start];
                text += "let in_force = crate::mutant();\n";
                copied = body.start;
            }
            let (
                Mutant {
                    span, replacement, ..
                },
                start,
            ) = (mutants[&number], text.len());
            let (before, after) = (
                &original[body.start..span.start],
                &original[span.end..body.end],
            );
            text += &format!(
                "if in_force == {number} {{ return {{ {before} {replacement} {after}\n}}; }}\n"
            );
            places.insert(number, start..text.len());
        }
        edits.insert(file.clone(), text + &original[copied..]);
    }
    Ok((edits, places))
}

impl Log {
    fn note(&mut self, mutant: &Mutant, outcome: Outcome) -> Result<()> {
        writeln!(self.file, "{outcome:?} {}", mutant.name)?;
        self.outcomes
            .entry(outcome)
            .or_default()
            .push(mutant.name.clone());
        Ok(())
    }

    fn conclude(mut self) -> Result<()> {
        for (outcome, names) in &self.outcomes {
            println!("{outcome:?}: {}", names.len());
        }
        let mut accepted = Vec::from_iter(SURVIVORS.lines());
        let mut missed = self.outcomes.remove(&Outcome::Missed).unwrap_or_default();
        missed.retain(|name| {
            let parts = Vec::from_iter(name.splitn(4, ':'));
            let unplaced = format!("{}:{}", parts[0], parts[parts.len() - 1]);
            let listed = accepted.iter().position(|line| *line == unplaced);
            listed.map(|index| accepted.swap_remove(index)).is_none()
        });
        missed.sort();
        ensure!(
            missed.is_empty(),
            "these need a test, or a reason in survivors.txt:\n{}",
            missed.join("\n")
        );
        Ok(())
    }
}

//! Everything that needs more than `cargo test`: cross builds, emulators, RTL and figures.
//!
//! A task that lacks a tool names it and fails; none skips.

mod accelerator;
mod assurance;
mod c;
mod command;
mod conda;
mod cross;
mod figures;
mod firmware;
mod fuzz;
mod gateway;
mod kems;
mod limits;
mod pages;
mod pl;
mod policy;
mod pool;
mod qemu;
mod release;
mod released;
mod renode;
mod service;
mod shell;
mod small;
mod sources;
mod tls;
mod watch;
mod wolfssl;
mod zynq;

use anyhow::{Context, Result};
use clap::Parser;

/// Builds, emulators and figures for pqlink.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure one group of figures, print it and write target/figures/GROUP.json.
    Figures { group: String },
    /// Run the named checks, or all of them.
    Check { names: Vec<String> },
    /// Run the named long campaigns, or all of them.
    Soak { names: Vec<String> },
    /// Show one system running in its emulator or simulator.
    Run { board: String },
    /// Build and check a Zynq board's BOOT.BIN.
    Boot(zynq::Recipe),
}

type Job<T = ()> = (&'static str, fn() -> Result<T>);

/// What CI runs after `cargo test`, in order.
const CHECKS: &[Job] = &[
    ("lint", lint),
    ("conformance", conformance),
    ("month", assurance::month),
    ("bench", figures::check),
    ("kems", kems::check),
    ("completions", release::check_completions),
    ("deny", release::check_dependencies),
    ("oldest", release::check_oldest),
    ("packages", release::check_packages),
    ("targets", cross::prepare),
    ("policy", policy::check),
    ("pool", pool::check),
    ("pl", pl::check),
    ("proofs", pl::proofs::check),
    ("fleet", pages::check_fleet),
    ("tutorials", pages::check_tutorials),
    ("released", released::check),
    ("gateway", gateway::check),
    ("fuzz", fuzz::check),
    ("small", small::check),
    ("adapters", firmware::check_adapters),
    ("portable", firmware::check_portable),
    ("no-panic", firmware::check_no_panic),
    ("firmware", firmware::check),
    ("boards", firmware::check_boards),
    ("renode", renode::check),
    ("zynqmp", zynq::check_zynqmp),
    ("zynq7000", zynq::check_zynq7000),
    ("c", c::check),
    ("service", service::check),
    ("tls", tls::check),
    ("tls-firmware", tls::check_firmware),
    ("tls-wolfssl", tls::check_wolfssl),
];

/// These run in a second lane, since one leaves a core idle much of the time. Checks that build
/// programs of the same name in the same folder must stay in one lane.
const BESIDE: &[&str] = &[
    "targets",
    "pl",
    "proofs",
    "tutorials",
    "portable",
    "no-panic",
    "firmware",
    "boards",
    "renode",
    "zynqmp",
    "zynq7000",
];

/// Campaigns too long for CI.
const SOAKS: &[Job] = &[
    ("bundle", c::bundle::soak),
    ("explore", assurance::explore),
    ("broken-rules", assurance::rules::soak),
    ("messages", assurance::messages),
    ("models", assurance::models::soak),
    ("month", assurance::months),
    ("mutants", assurance::mutants::soak),
    ("fuzz", fuzz::soak),
    ("gateway", gateway::soak),
    ("mlkem", accelerator::soak),
    ("policy", policy::soak),
    ("release", release::soak),
    ("renode", renode::update::soak),
    ("small", small::soak),
    ("timing", pl::timing::soak),
    ("zynq7000-linux", zynq::soak_linux),
];

const BOARDS: &[Job] = &[
    ("stm32f407", firmware::show_stm32f407),
    ("esp32c3", firmware::show_esp32c3),
    ("esp32c3-dtls", tls::show),
    ("zynqmp", zynq::show_zynqmp),
    ("zynq7000", zynq::show_zynq7000),
    ("c", c::show),
    ("c-header", c::write_header),
    ("pl", pl::run),
    ("mlkem", accelerator::timeline),
];

fn main() -> Result<()> {
    match Task::parse() {
        Task::Figures { group } => figures::publish(&group),
        Task::Check { names } => check(choose(CHECKS, &names)?),
        Task::Soak { names } => run(choose(SOAKS, &names)?),
        Task::Run { board } => run(choose(BOARDS, &[board])?),
        Task::Boot(recipe) => recipe.run(),
    }
}

fn find<T>(jobs: &[Job<T>], name: &str) -> Result<Job<T>> {
    jobs.iter()
        .find(|job| job.0 == name)
        .copied()
        .ok_or_else(|| {
            let known: Vec<_> = jobs.iter().map(|job| job.0).collect();
            anyhow::anyhow!("unknown name `{name}`; choose from: {}", known.join(", "))
        })
}

fn choose(jobs: &[Job], names: &[String]) -> Result<Vec<Job>> {
    match names {
        [] => Ok(jobs.to_vec()),
        _ => names.iter().map(|name| find(jobs, name)).collect(),
    }
}

fn check(jobs: Vec<Job>) -> Result<()> {
    let (beside, rest) = jobs.into_iter().partition(|job| BESIDE.contains(&job.0));
    let beside = std::thread::spawn(|| run(beside));
    run(rest).and(beside.join().expect("no check panics"))
}

fn run(jobs: Vec<Job>) -> Result<()> {
    for (name, job) in jobs {
        eprintln!("==> {name}");
        let start = std::time::Instant::now();
        job().with_context(|| format!("`{name}` failed"))?;
        eprintln!("==> {name} passed in {} s", start.elapsed().as_secs());
    }
    Ok(())
}

fn lint() -> Result<()> {
    shell::run(&mut shell::cargo("fmt --all --check"))?;
    shell::run(&mut shell::cargo(
        "clippy --locked --workspace --all-targets -- -D warnings",
    ))?;
    shell::run(
        shell::cargo("doc --locked --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    shell::run(shell::tool("shellcheck", "apt-get install shellcheck")?.arg(".ci/run"))
}

/// The tests against NIST's answers and the other outside data under `$PQLINK_DATA`.
fn conformance() -> Result<()> {
    shell::run(&mut shell::cargo(
        "test --locked --workspace --tests conformance -- --ignored",
    ))
}

//! The `pqlink` command.
//!
//! Results go to standard output; progress and warnings to standard error. The exit status is 0
//! when done, 1 when the thing tested failed, and 2 for bad usage or input.

mod ask;
mod bridge;
mod ca;
mod completions;
mod decode;
mod demo;
mod entropy;
mod gateway;
mod hexdump;
mod identity;
mod input;
mod keygen;
mod link;
mod policy;
mod report;
mod signing_key;
mod table;
mod tls;
mod update;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use pqlink_gateway::{keyfile, spelled, text};

/// A post-quantum secure link for firmware, and the tools around it.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run two nodes over loopback UDP for ten seconds, and show what the link does
    Demo(demo::Args),
    /// Make a pre-shared key, or a static key pair
    Keygen(keygen::Args),
    /// Accept one peer, and carry standard input and output to and from it
    Listen(Box<link::Listen>),
    /// Dial a peer, and carry standard input and output to and from it
    Connect(Box<link::Connect>),
    /// Accept a fleet, and carry its data to and from a UDP service or an MQTT broker
    Gateway(gateway::Args),
    /// Carry a device on a serial line to a gateway on the network
    Bridge(bridge::Args),
    /// Issue, renew, list, revoke and export a fleet's credentials
    #[command(subcommand)]
    Ca(ca::Command),
    /// Give a new device its credential, over a serial line or as an image of its store
    Provision(Box<ca::provision::Args>),
    /// Make a vendor's key, and sign and verify updates
    #[command(subcommand)]
    Update(Box<update::Command>),
    /// Put a capture's headers into words, and say where each handshake stopped
    Decode(decode::Args),
    /// Qualify a noise source, or serve its entropy to devices and other clients
    #[command(subcommand)]
    Entropy(entropy::Command),
    /// Try and tune a rotation policy on recorded traffic
    #[command(subcommand)]
    Policy(policy::Command),
    /// Try a TLS or DTLS server with the client that devices run
    #[command(subcommand)]
    Tls(Box<tls::Command>),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// A command returns `ExitCode::FAILURE` when the thing it tests fails, and an error for bad input.
fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo(args) => demo::run(&args),
        Command::Keygen(args) => keygen::run(&args),
        Command::Listen(args) => link::listen(&args),
        Command::Connect(args) => link::connect(&args),
        Command::Gateway(args) => gateway::run(&args),
        Command::Bridge(args) => bridge::run(&args),
        Command::Ca(command) => printed(ca::run(&command)),
        Command::Provision(args) => ca::provision::run(&args),
        Command::Update(command) => update::run(&command),
        Command::Decode(args) => printed(decode::run(&args)),
        Command::Entropy(command) => entropy::run(command),
        Command::Policy(command) => policy::run(&command),
        Command::Tls(command) => tls::run(&command),
        Command::Completions(args) => printed(completions::run(&args, Command::command())),
    }
}

/// For a command that ends by printing: a reader such as `head` may leave when it has seen enough.
fn printed(outcome: anyhow::Result<()>) -> anyhow::Result<ExitCode> {
    let closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(closed) => Err(error),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Ends the program if the arguments are wrong, or ask for help.
fn parse_arguments() -> anyhow::Result<Command> {
    // Any argument may be printed, stored as a note or made the name of a file.
    for (position, argument) in std::env::args_os().enumerate().skip(1) {
        anyhow::ensure!(
            !keyfile::holds_a_key(&argument.to_string_lossy()) || Path::new(&argument).exists(),
            "argument {position} looks like a key; give the name of the key's file. If the key is \
             secret, it is now in your shell's history"
        );
    }
    Command::try_parse().map_err(|error| {
        let message = error.to_string();
        match message.strip_prefix("error: ") {
            Some(cause) if keyfile::redact(cause) != cause => {
                anyhow::anyhow!("{}", cause.trim_end())
            }
            _ => error.exit(),
        }
    })
}

fn main() -> ExitCode {
    parse_arguments().and_then(run).unwrap_or_else(|error| {
        eprintln!("error: {}", keyfile::redact(&format!("{error:#}")));
        ExitCode::from(2)
    })
}

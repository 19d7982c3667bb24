//! `pqlink decode`: a capture's headers in words, and how far each handshake got.

mod capture;
mod dump;
mod story;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::capture::Frame;
use self::story::Story;

const MAX_MIB: u64 = 512;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pcap or pcapng file, or a hex dump; `-` for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Only UDP to or from this port. Datagrams there that a node would drop are shown too
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Print the handshakes without the datagrams
    #[arg(long)]
    summary: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let run = || {
        let (source, len): (Box<dyn Read>, _) = match args.file.to_str() {
            Some("-") => (Box::new(io::stdin()), 0),
            _ => (
                Box::new(File::open(&args.file)?),
                args.file.metadata()?.len(),
            ),
        };
        let (mut bytes, limit) = (Vec::new(), MAX_MIB << 20);
        ensure!(
            len <= limit && source.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit,
            "it is over {MAX_MIB} MiB; filter or split it"
        );
        let mut out = BufWriter::new(io::stdout().lock());
        let warnings = decode(&bytes, args.port, args.summary, &mut out)?;
        out.flush()?;
        warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}"));
        Ok(())
    };
    run().with_context(|| format!("cannot decode {}", args.file.display()))
}

/// Writes the report, and returns the warnings.
pub(crate) fn decode(
    bytes: &[u8],
    port: Option<u16>,
    summary: bool,
    out: &mut dyn Write,
) -> Result<Vec<String>> {
    let (mut story, mut origin) = (Story::default(), None);
    let (mut elsewhere, mut foreign, mut dropped) = (0, 0, 0);
    let mut visit = |frame: Frame<'_>| {
        let ports = frame.route.map(|route| route.map(|end| end.port()));
        let chosen = port.zip(ports).map(|(port, ports)| ports.contains(&port));
        if chosen == Some(false) {
            elsewhere += 1;
            return Ok(());
        }
        for datagram in story::separate(frame.payload) {
            let words = match story.tell(datagram, frame.route) {
                Ok(words) => words,
                // A capture of a whole network holds other protocols.
                Err(_) if frame.route.is_some() && chosen.is_none() => {
                    foreign += 1;
                    continue;
                }
                Err(reason) => {
                    dropped += 1;
                    format!("?        {reason}")
                }
            };
            if !summary {
                write!(out, "{:>5}  ", frame.number)?;
                if let Some(time) = frame.seconds {
                    write!(out, "{:>9.3}  ", time - *origin.get_or_insert(time))?;
                }
                if let Some([from, to]) = frame.route {
                    write!(out, "{from} > {to}  ")?;
                }
                writeln!(out, "{:>5} B  {words}", datagram.len())?;
            }
        }
        Ok(())
    };
    let mut warnings = match capture::is_capture(bytes) {
        true => capture::read(bytes, &mut visit)?,
        false => {
            let text = crate::input::log(bytes).context("it is not a pcap or pcapng file")?;
            dump::read(&text, &mut visit)?
        }
    };
    warnings.extend(counted([
        (elsewhere, "UDP datagrams on other ports"),
        (
            foreign,
            "UDP datagrams that are not pqlink's; --port shows them",
        ),
        (
            if summary { dropped } else { 0 },
            "datagrams that a node would drop; they are shown without --summary",
        ),
    ]));
    if !summary {
        writeln!(out)?;
    }
    write!(out, "{story}")?;
    Ok(warnings)
}

/// A warning for each kind of thing that was skipped.
fn counted<const N: usize>(kinds: [(usize, &str); N]) -> Vec<String> {
    let kinds = kinds.iter().filter(|(count, _)| *count > 0);
    kinds
        .map(|(count, what)| format!("skipped {count} {what}"))
        .collect()
}

#[cfg(test)]
mod tests;

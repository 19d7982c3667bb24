//! `pqlink entropy fetch`: the devices' client, on a host.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::value_parser;
use hybrid_kem::adapter::tokio::Incoming;
use hybrid_kem::{Event, NodeId};
use trng_pool::remote::{self, Client, Config, Failure};
use zeroize::Zeroizing;

use super::node::{self, Node};
use crate::random::Generator;

/// The requests whose times make the median.
const MAX_TIMED: usize = 100_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server's HOST:PORT
    #[arg(value_name = "ADDR", required_unless_present = "serial")]
    #[arg(conflicts_with = "serial")]
    address: Option<String>,
    /// How many bytes to write to standard output
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u64).range(1..))]
    bytes: u64,
    /// The most bytes in one request, where the MTU allows
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u16).range(1..=1024))]
    per_request: u16,
    /// Write a line of hex digits for each request, as is done for a terminal
    #[arg(long)]
    hex: bool,
    /// Give up after this many seconds without a link, or without bytes; 0 is never
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    timeout: u32,
    /// This node's id
    #[arg(long, value_name = "HEX16", value_parser = crate::ca::parse_id)]
    id: NodeId,
    /// The server's id
    #[arg(long, value_name = "HEX16", value_parser = crate::ca::parse_id)]
    peer_id: NodeId,
    #[command(flatten)]
    node: node::Args,
}

struct Fetch<'a> {
    args: &'a Args,
    node: Node,
    pool: Generator,
}

/// The inner error says why the server gave nothing, and the outer what went wrong on this side.
type Outcome<T> = Result<Result<T, String>>;

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let address = args.address.as_deref().map(crate::link::resolve);
    node::runtime()?.block_on(async {
        let mut fetch = Fetch {
            args,
            node: Node::dial(&args.node, args.id, args.peer_id, address.transpose()?)?,
            pool: crate::random::generator()?,
        };
        let outcome = fetch.all().await;
        fetch.node.driver.endpoint_mut().close(args.peer_id);
        fetch.node.driver.flush().await;
        Ok(outcome?.map_or_else(
            |why| {
                eprintln!("error: {why}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        ))
    })
}

impl Fetch<'_> {
    async fn all(&mut self) -> Outcome<()> {
        let (args, started) = (self.args, Instant::now());
        let room = match self.connect().await? {
            Ok(room) => room,
            Err(why) => return Ok(Err(why)),
        };
        let handshake = started.elapsed();
        let size = (room - Config::OVERHEAD).min(args.per_request.into()) as u64;
        let config = Config::DEFAULT
            .with_bytes(size.min(args.bytes) as u16)
            .with_retries(u8::MAX, args.node.line.retry())
            .with_back_off(Duration::from_secs(1));
        let mut client = Client::new(config, &mut self.pool)?;
        let (mut left, mut times) = (args.bytes, Vec::new());
        while left > 0 {
            let asked = Instant::now();
            let mut bytes = match self.refill(&mut client).await? {
                Ok(bytes) => bytes,
                Err(why) => return Ok(Err(why)),
            };
            times.extend((times.len() < MAX_TIMED).then(|| asked.elapsed()));
            bytes.truncate(left.min(size) as usize);
            left -= bytes.len() as u64;
            match write(&bytes, args.hex) {
                // A reader such as `head` has seen enough.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(Ok(())),
                written => written.context("cannot write to standard output")?,
            }
        }
        times.sort();
        let [handshake, request] = [handshake, times[times.len() / 2]].map(|it| it.as_secs_f64());
        eprintln!(
            "fetched {} bytes; handshake {:.3} ms, median request {:.3} ms",
            args.bytes,
            handshake * 1e3,
            request * 1e3
        );
        Ok(Ok(()))
    }

    fn give_up(&self) -> tokio::time::Sleep {
        tokio::time::sleep(match self.args.timeout {
            0 => Duration::MAX,
            seconds => Duration::from_secs(seconds.into()),
        })
    }

    /// Returns the most data in a record.
    async fn connect(&mut self) -> Outcome<usize> {
        let mut give_up = std::pin::pin!(self.give_up());
        let mut failure = hybrid_kem::Failure::NoCookie;
        loop {
            if let Some(session) = self.node.driver.endpoint().session(self.args.peer_id) {
                return Ok(Ok(session.max_data));
            }
            tokio::select! {
                incoming = self.node.driver.next(&mut self.pool) => {
                    if let Incoming::Event { event: Event::HandshakeFailed(why), .. } = incoming? {
                        failure = why;
                    }
                }
                () = &mut give_up => return Ok(Err(format!("no link to the server: {failure}"))),
                Some(error) = self.node.line_failure.recv() => return Err(error),
            }
        }
    }

    /// One refill, waiting out the server's rate limit.
    async fn refill(&mut self, client: &mut Client) -> Outcome<Zeroizing<Vec<u8>>> {
        let mut give_up = std::pin::pin!(self.give_up());
        let (driver, mut bytes) = (&mut self.node.driver, Zeroizing::new(Vec::new()));
        let now = |driver: &node::Driver| remote::Instant::from_millis(driver.now().as_millis());
        client.refill_early(now(driver), Duration::MAX);
        loop {
            while let Some(datagram) = client.poll_transmit(now(driver)) {
                // While the link dials again, a retry is as good as lost.
                _ = driver.send(self.args.peer_id, datagram.as_bytes()).await;
            }
            match client.poll_event() {
                Some(remote::Event::Refilled) => return Ok(Ok(bytes)),
                Some(remote::Event::Failed(why)) if why != Failure::RateLimited => {
                    return Ok(Err(why.to_string()));
                }
                _ => {}
            }
            let pause = client.next_deadline() - now(driver);
            tokio::select! {
                incoming = driver.next(&mut self.pool) => {
                    if let Incoming::Data { data, .. } = incoming? {
                        let mut datagram = Zeroizing::new(data.to_vec());
                        client.handle_datagram_with(now(driver), &mut datagram, |fresh| {
                            self.pool.add_entropy(fresh);
                            bytes.extend_from_slice(fresh);
                            Ok(())
                        });
                    }
                }
                () = tokio::time::sleep(pause) => {}
                () = &mut give_up => return Ok(Err(Failure::NoReply.to_string())),
                Some(error) = self.node.line_failure.recv() => return Err(error),
            }
        }
    }
}

fn write(bytes: &[u8], hex: bool) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match hex || stdout.is_terminal() {
        true => stdout.write_all(&crate::keyfile::encode(None, bytes))?,
        false => stdout.write_all(bytes)?,
    }
    stdout.flush()
}

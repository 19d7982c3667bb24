//! `pqlink entropy fetch`: the devices' client, on a host.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::value_parser;
use fa_kyber::Policy;
use hybrid_kem::adapter::Polled;
use hybrid_kem::messages::{self, ChannelId, Limits, Options};
use hybrid_kem::{Address, Event, NodeId, SessionInfo};
use pqlink_gateway::host;
use trng_pool::remote::{self, Client, Config, Failure};
use zeroize::Zeroizing;

use crate::link::node::{Node, Plan, Role};
use crate::link::{Line, keys, resolve};

/// The requests whose times make the median.
const MAX_TIMED: usize = 100_000;
/// One request at a time, and nothing for an application.
const LIMITS: Limits = Limits::new()
    .with_channel(ChannelId::APPLICATION, 0, 0)
    .with_channel(ChannelId::ENTROPY, 1024, 4096);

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
    /// [default: 30, or more on a slow medium]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// This node's id
    #[arg(long, value_name = "HEX16", value_parser = crate::ca::parse_id)]
    id: NodeId,
    /// The server's id
    #[arg(long, value_name = "HEX16", value_parser = crate::ca::parse_id)]
    peer_id: NodeId,
    #[command(flatten, next_help_heading = "Link")]
    line: Line,
    #[command(flatten)]
    keys: keys::Args,
}

impl Args {
    fn config(&self) -> hybrid_kem::Config {
        self.line.config(self.id)
    }
}

struct Fetch<'a> {
    args: &'a Args,
    node: Node,
    /// Whether the server has no entropy channel, and so is asked in plain records.
    plain: bool,
}

/// The inner error says why the server gave nothing, and the outer what went wrong on this side.
type Outcome<T> = Result<Result<T, String>>;

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let address = args.address.as_deref().map(resolve).transpose()?;
    host::runtime()?.block_on(async {
        let mut node = Node::open(Plan {
            line: &args.line,
            keys: &args.keys,
            config: args.config(),
            policy: Policy::new(fa_kyber::Config::DEFAULT),
            role: Role::Dial(args.peer_id, address.map_or(Address::None, Address::Ip)),
            bind: host::local_address_for(address.as_slice()),
            limits: LIMITS,
        })?;
        node.quiet = true;
        let mut fetch = Fetch {
            args,
            node,
            plain: false,
        };
        let outcome = fetch.all().await;
        fetch
            .node
            .close(args.peer_id, 10 * args.config().retry_interval())
            .await;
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
        let session = match self.connect().await? {
            Ok(session) => session,
            Err(why) => return Ok(Err(why)),
        };
        let handshake = started.elapsed();
        self.plain = session.takes_messages == Some(false);
        let size = (session.max_data - Config::OVERHEAD).min(args.per_request.into()) as u64;
        let config = Config::DEFAULT
            .with_bytes(size.min(args.bytes) as u16)
            .with_retries(u8::MAX, args.config().retry_interval())
            .with_back_off(Duration::from_secs(1));
        let mut client = Client::new(config, &mut self.node.generator)?;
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
            None => Line::timeout(&self.args.config()),
            Some(0) => Duration::MAX,
            Some(seconds) => Duration::from_secs(seconds.into()),
        })
    }

    async fn connect(&mut self) -> Outcome<SessionInfo> {
        let mut give_up = std::pin::pin!(self.give_up());
        let mut failure = hybrid_kem::Failure::NoCookie;
        loop {
            if let Some(session) = self.node.driver.endpoint().session(self.args.peer_id) {
                return Ok(Ok(session));
            }
            tokio::select! {
                polled = self.node.poll() => {
                    if let Polled::Event(_, Event::HandshakeFailed(why)) = polled? {
                        failure = why;
                    }
                }
                () = &mut give_up => return Ok(Err(format!("no link to the server: {failure}"))),
            }
        }
    }

    /// One refill, waiting out the server's rate limit.
    async fn refill(&mut self, client: &mut Client) -> Outcome<Zeroizing<Vec<u8>>> {
        let mut give_up = std::pin::pin!(self.give_up());
        let (node, server) = (&mut self.node, self.args.peer_id);
        let mut bytes = Zeroizing::new(Vec::new());
        let now = |node: &Node| remote::Instant::from_millis(node.driver.now().as_millis());
        client.refill_early(now(node), Duration::MAX);
        loop {
            // A request that cannot go now is as good as lost, and the client repeats it.
            while let Some(request) = client.poll_transmit(now(node)) {
                let (request, options) = (request.as_bytes(), Options::on(ChannelId::ENTROPY));
                match self.plain {
                    true => _ = node.driver.queue(server, request),
                    false => _ = node.messages(server).send_with(options, request),
                }
            }
            match client.poll_event() {
                Some(remote::Event::Refilled) => return Ok(Ok(bytes)),
                Some(remote::Event::Failed(why)) if why != Failure::RateLimited => {
                    return Ok(Err(why.to_string()));
                }
                _ => {}
            }
            let answer = match self.plain {
                true => None,
                false => node.messages(server).take_from(ChannelId::ENTROPY),
            };
            let mut answer = Zeroizing::new(match answer.map(|message| message.data.to_vec()) {
                Some(answer) => answer,
                None => tokio::select! {
                    () = tokio::time::sleep(client.next_deadline() - now(node)) => continue,
                    () = &mut give_up => return Ok(Err(Failure::NoReply.to_string())),
                    polled = node.poll() => match polled? {
                        Polled::Data(_, data) if self.plain => data.to_vec(),
                        Polled::Layer(_, messages::Event::Outcome { outcome, .. }) => {
                            self.plain |= matches!(outcome, messages::Outcome::Refused(_));
                            continue;
                        }
                        _ => continue,
                    },
                },
            });
            client.handle_datagram_with(now(node), &mut answer, |fresh| {
                node.generator.add_entropy(fresh);
                bytes.extend_from_slice(fresh);
                Ok(())
            });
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

//! `pqlink entropy serve`: one source and one handler, behind up to three listeners.
//!
//! `resource` says what is answered and `supply` where the bytes come from; `handler` joins them
//! under the `limits`. `link`, `https` and `dtls` are the ways in.

mod coap;
mod device;
#[cfg(feature = "dtls")]
mod dtls;
mod handler;
mod https;
mod limits;
mod link;
mod resource;
mod supply;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use clap::builder::Resettable;
use fa_kyber::Policy;
use hybrid_kem::NodeId;
use pqlink_gateway::host;
use pqlink_gateway::signals::Reloads;
use tokio::task::JoinSet;

use self::handler::{Handler, log};
use self::link::Application;
use self::supply::Supply;
use crate::identity::Identity;
use crate::link::node::{Node, Plan, Role};
use crate::link::{Line, keys, resolve};

#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("listeners").args(["https", "dtls", "id"]).required(true).multiple(true)),
    group(ArgGroup::new("tls").args(["https", "dtls"]).multiple(true).requires_all(["cert", "tls_key"])),
    // The link is optional here, and `--key` is the certificate's.
    mut_arg("psk_file", |arg| arg.required_unless_present(Resettable::Reset).requires("id")),
    mut_arg("key", |arg| arg.long("link-key").requires("id")),
    mut_arg("serial", |arg| arg.requires("id")),
)]
pub(crate) struct Args {
    /// Serve HTTPS at this address, such as 127.0.0.1:8443
    #[arg(long, value_name = "ADDR")]
    https: Option<String>,
    /// Serve CoAP over DTLS 1.3 at this address, such as 127.0.0.1:5684 (needs the `dtls` feature)
    #[arg(long, value_name = "ADDR")]
    dtls: Option<String>,
    /// The server's certificate for HTTPS and DTLS, followed by any intermediate ones
    #[arg(long, value_name = "PEM", requires = "tls")]
    cert: Option<PathBuf>,
    /// That certificate's private key. The link's is --link-key
    #[arg(long = "key", value_name = "PEM", requires = "tls")]
    tls_key: Option<PathBuf>,
    /// Also accept X25519, P-256 and P-384, whose traffic a quantum computer could later read
    #[arg(long, requires = "tls")]
    allow_classical: bool,
    /// Serve CoAP inside the link, as the node with this id
    #[arg(long, value_name = "HEX16", value_parser = crate::ca::parse_id, help_heading = "Link")]
    id: Option<NodeId>,
    /// The one node to accept [default: any with a fleet credential]
    #[arg(long, value_name = "HEX16", value_parser = crate::ca::parse_id, requires = "id", help_heading = "Link")]
    peer_id: Option<NodeId>,
    /// The link's UDP address; use 0.0.0.0:4433 to be reached from other machines
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4433")]
    #[arg(requires = "id", conflicts_with = "serial", help_heading = "Link")]
    bind: String,
    /// Exchange the application's messages and records with this UDP service, as a gateway does
    #[arg(long, value_name = "ADDR", requires = "id", help_heading = "Link")]
    service: Option<String>,
    /// Send back the application's messages and records
    #[arg(
        long,
        requires = "id",
        conflicts_with = "service",
        help_heading = "Link"
    )]
    echo: bool,
    #[command(flatten, next_help_heading = "Link")]
    line: Line,
    #[command(flatten)]
    keys: keys::Args,
    #[command(flatten)]
    supply: supply::Args,
    #[command(flatten)]
    limits: limits::Limits,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    ensure!(
        cfg!(feature = "dtls") || args.dtls.is_none(),
        "this pqlink has no DTLS; build it with `--features dtls`"
    );
    host::runtime()?.block_on(serve(args))
}

async fn serve(args: &Args) -> Result<ExitCode> {
    // The link reloads its own keys and lists. Without one, the signal must still not end us.
    let mut reloads = Reloads::listen()?;
    let identity = args.cert.as_deref().zip(args.tls_key.as_deref());
    let identity = (identity.map(|(cert, key)| Identity::load(cert, key))).transpose()?;
    let handler = Arc::new(Handler::new(Supply::start(&args.supply)?, args.limits));
    let (mut listeners, mut names) = (JoinSet::new(), Vec::new());

    if let Some(id) = args.id {
        let handshakes = args.limits.max_handshakes.into();
        let node = Node::open(Plan {
            line: &args.line,
            keys: &args.keys,
            config: args
                .line
                .config(id)
                .with_limits(host::MAX_PEERS, handshakes),
            policy: Policy::new(fa_kyber::Config::GATEWAY),
            role: args.peer_id.map_or(Role::AcceptFleet, Role::Accept),
            bind: resolve(&args.bind)?,
            limits: link::LIMITS,
        })?;
        let application = match &args.service {
            Some(service) => Application::service(resolve(service)?).await?,
            None if args.echo => Application::Echo,
            None => Application::None,
        };
        names.push((node.name.clone(), "CoAP inside the link"));
        listeners.spawn(link::serve(node, application, handler.clone()));
    }
    if let Some((address, identity)) = args.https.as_ref().zip(identity.as_ref()) {
        let listener = bind(address, tokio::net::TcpListener::bind).await?;
        let acceptor = https::acceptor(identity, args.allow_classical)?;
        names.push((listener.local_addr()?.to_string(), "HTTPS"));
        listeners.spawn(https::serve(listener, acceptor, handler.clone()));
    }
    #[cfg(feature = "dtls")]
    if let Some((address, identity)) = args.dtls.as_ref().zip(identity.as_ref()) {
        let socket = bind(address, tokio::net::UdpSocket::bind).await?;
        let acceptor = dtls::Acceptor::new(identity, args.allow_classical)?;
        names.push((socket.local_addr()?.to_string(), "CoAP over DTLS 1.3"));
        listeners.spawn(dtls::serve(socket, acceptor, handler.clone()));
    }
    drop(identity);
    for (address, protocol) in names {
        log(format_args!("listening on {address}\n  for {protocol}"));
    }

    // Runs the start-up tests, and says so if they fail. The source may yet come up.
    _ = handler.draw(1).await;
    loop {
        tokio::select! {
            ended = listeners.join_next() => match ended.context("nothing to listen on")??? {},
            () = reloads.next() => if args.cert.is_some() {
                log("the TLS certificate stays as it is until a restart");
            },
        }
    }
}

async fn bind<T, F>(address: &str, bind: impl FnOnce(SocketAddr) -> F) -> Result<T>
where
    F: Future<Output = std::io::Result<T>>,
{
    let bound = bind(resolve(address)?).await;
    bound.with_context(|| format!("cannot bind {address}"))
}

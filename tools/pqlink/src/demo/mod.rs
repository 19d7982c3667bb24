//! `pqlink demo`: the whole product once, over real UDP on loopback.

mod path;
mod script;

use std::net::UdpSocket;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use fa_kyber::Policy;
use hybrid_kem::messages::{ChannelId, Limits};
use hybrid_kem::{Cipher, Config, Kem, KeySet, Pattern, Peer, Root, StaticKey, Suite};
use pqlink_gateway::host::{self, Endpoint, Provider};
use zeroize::Zeroizing;

use self::path::Path;
use self::script::{RECEIVER, SENDER};

const SUITE: Suite = Suite::new(Pattern::Pinned, Kem::MlKem768, Cipher::AesGcm);
const MTU: u16 = 1472;
/// A twenty-fifth of the default, so rekeys may come 0.4 s apart.
const RETRY: Duration = Duration::from_millis(20);

/// Short queues, so that the latency is the link's own.
const LIMITS: Limits = Limits::new().with_channel(ChannelId::APPLICATION, 128 << 10, 128 << 10);

/// The default policy, scaled down so that each of its reasons shows within seconds.
const POLICY: fa_kyber::Config = fa_kyber::Config::DEFAULT
    .with_fixed_volume(32 << 20)
    .with_max_age(Duration::from_millis(1200))
    .with_stressed_age(Duration::from_millis(600))
    .with_sample_interval(Duration::from_millis(50))
    .with_recovery(Duration::from_millis(500))
    .with_warm_up(20);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print only the results, as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut pool = host::generator()?;
    let mut seeds = Zeroizing::new([[0; 64]; 2]);
    let mut root = Zeroizing::new([0; 32]);
    pool.fill(seeds.as_flattened_mut())?;
    pool.fill(&mut *root)?;
    let root = Root::private(&root)?;
    let key =
        |seed| StaticKey::from_seed(&mut Provider::default(), SUITE.kem(), seed).map(Arc::new);
    let keys = [key(&seeds[0])?, key(&seeds[1])?];
    let sockets = [
        UdpSocket::bind("127.0.0.1:0")?,
        UdpSocket::bind("127.0.0.1:0")?,
    ];
    let addresses = [sockets[0].local_addr()?, sockets[1].local_addr()?];

    let started = Instant::now();
    let node = |own: usize, peer: Peer, policy| {
        let config = Config::new([SENDER, RECEIVER][own]);
        let theirs = keys[1 - own].public_key().to_vec();
        let key_set = KeySet::pinned(SUITE, &root, keys[own].clone(), theirs)?;
        let mut endpoint = Endpoint::default();
        endpoint.configure(config.with_mtu(MTU).with_retry_interval(RETRY))?;
        endpoint.set_peer(peer.with_policy(Policy::new(policy)), [key_set])?;
        let path = Path::new(sockets[own].try_clone()?, started)?;
        Ok(host::driver(endpoint, Box::new(path), LIMITS))
    };
    let say = |message: &dyn std::fmt::Display| {
        if !args.json {
            println!("{:7.3} s  {message}", started.elapsed().as_secs_f64());
        }
    };
    let [from, to] = addresses;
    say(&format_args!(
        "{from} dials {to} under {SUITE}, with keys from the entropy pool"
    ));
    let (sent, received) = std::thread::scope(|scope| {
        let boot = || node(1, Peer::accept(SENDER), fa_kyber::Config::DEFAULT);
        let (done, stop) = tokio::sync::oneshot::channel::<()>();
        let receive = move || host::runtime()?.block_on(script::receive(boot, started, stop));
        let receiver = scope.spawn(receive);
        let boot = || node(0, Peer::dial(RECEIVER, to.into()), POLICY);
        let sent = host::runtime()?.block_on(script::send(boot, started, say))?;
        drop(done);
        let received = receiver
            .join()
            .map_err(|_| anyhow!("the receiver stopped"))?;
        anyhow::Ok((sent, received?))
    })?;

    let (
        script::Sent {
            count: sent,
            rekeys,
            resends,
            sessions,
        },
        delivered,
    ) = (sent, received.count);
    let (p50, p99) = (received.percentile(50), received.percentile(99));
    let (goodput, gap) = (
        received.goodput_mbps(),
        received.longest_gap.as_secs_f64() * 1e3,
    );
    if args.json {
        let results = serde_json::json!({
            "sent": sent,
            "delivered": delivered,
            "repeated": received.repeated,
            "resends": resends,
            "restarts": sessions.saturating_sub(1),
            "rekeys": rekeys,
            "goodput_mbps": goodput,
            "latency_us_p50": p50,
            "latency_us_p99": p99,
            "longest_gap_ms": gap,
        });
        println!("{results:#}");
    } else {
        println!();
        println!(
            "messages     {sent} sent, {delivered} delivered in order, {} lost",
            sent.saturating_sub(delivered)
        );
        println!(
            "repairs      {resends} records sent again; {} messages came twice, across the restart",
            received.repeated
        );
        println!("rekeys       {rekeys}");
        println!("goodput      {goodput:.0} Mbit/s at full speed");
        println!(
            "latency      {p50} µs median, {p99} µs at the 99th percentile, one way with queueing"
        );
        println!("longest gap  {gap:.1} ms between two deliveries at full speed");
    }
    Ok(
        if sent > 0 && delivered == sent && rekeys >= 5 && sessions > 1 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        },
    )
}

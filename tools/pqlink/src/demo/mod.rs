//! `pqlink demo`: the whole product once, over real UDP on loopback.

mod node;
mod stream;

use std::net::UdpSocket;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use fa_kyber::Policy;
use hybrid_kem::provider::Software;
use hybrid_kem::{Cipher, Config, Kem, KeySet, NodeId, Pattern, Peer, Root, StaticKey, Suite};
use zeroize::Zeroizing;

use self::node::Node;

const SUITE: Suite = Suite::new(Pattern::Pinned, Kem::MlKem768, Cipher::AesGcm);
const MTU: u16 = 1472;
/// A twenty-fifth of the default, so rekeys may come 0.4 s apart.
const RETRY: Duration = Duration::from_millis(20);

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
    let mut pool = crate::random::generator()?;
    let mut seeds = Zeroizing::new([[0; 64]; 2]);
    let mut root = Zeroizing::new([0; 32]);
    pool.fill(seeds.as_flattened_mut())?;
    pool.fill(&mut *root)?;
    let root = Root::private(&root)?;
    let key =
        |seed| StaticKey::from_seed(&mut Software::default(), SUITE.kem(), seed).map(Arc::new);
    let keys = [key(&seeds[0])?, key(&seeds[1])?];
    let ids = [NodeId::from(1), NodeId::from(2)];
    let sockets = [
        UdpSocket::bind("127.0.0.1:0")?,
        UdpSocket::bind("127.0.0.1:0")?,
    ];
    let addresses = [sockets[0].local_addr()?, sockets[1].local_addr()?];

    let started = Instant::now();
    let node = |own: usize, peer: Peer, policy| -> Result<Node> {
        let config = Config::new(ids[own])
            .with_mtu(MTU)
            .with_retry_interval(RETRY);
        let key_set = KeySet::pinned(
            SUITE,
            &root,
            keys[own].clone(),
            keys[1 - own].public_key().to_vec(),
        )?;
        let mut node = Node::new(sockets[own].try_clone()?, started, own == 0 && !args.json)?;
        node.link
            .configure(config, peer.with_policy(Policy::new(policy)), [key_set])?;
        Ok(node)
    };
    let mut sender = node(0, Peer::dial(ids[1], addresses[1].into()), POLICY)?;
    let mut receiver = node(1, Peer::accept(ids[0]), fa_kyber::Config::DEFAULT)?;
    sender.say(format_args!(
        "{} dials {} under {SUITE}, with keys from the entropy pool",
        addresses[0], addresses[1]
    ));
    let receiving = std::thread::spawn(move || stream::receive(&mut receiver));
    let sent = stream::send(&mut sender)?;
    let received = receiving
        .join()
        .map_err(|_| anyhow!("the receiver stopped"))??;

    let (delivered, rekeys) = (
        received.latencies_us.len() as u64,
        sender.link.stats().rekeys,
    );
    let (p50, p99) = (received.percentile(50), received.percentile(99));
    let (goodput, gap) = (
        received.goodput_mbps(),
        received.longest_gap.as_secs_f64() * 1e3,
    );
    if args.json {
        let results = serde_json::json!({
            "sent": sent,
            "delivered": delivered,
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
            "records      {sent} sent, {delivered} delivered, {} lost",
            sent.saturating_sub(delivered)
        );
        println!("rekeys       {rekeys}");
        println!("goodput      {goodput:.0} Mbit/s at full speed");
        println!(
            "latency      {p50} µs median, {p99} µs at the 99th percentile, one way with queueing"
        );
        println!("longest gap  {gap:.1} ms between two deliveries at full speed");
    }
    Ok(if sent > 0 && delivered == sent && rekeys >= 5 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

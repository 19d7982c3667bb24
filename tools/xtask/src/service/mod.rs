//! `pqlink entropy serve` against clients that others wrote, on loopback, and its figures.

mod abuse;
mod clients;
mod figures;
mod heap;
mod relay;
mod site;

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub(crate) use self::figures::figures;
use self::relay::{Faults, Relay};
use self::site::{Group, Server, Site, get};
use crate::watch::Watch;
use crate::{command, shell};

/// With the tests' features, so that only OpenSSL and `pqlink` itself are built anew.
const WITH_DTLS: &str = "--locked --workspace --features pqlink/dtls --test service";
const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

pub(crate) fn check() -> Result<()> {
    shell::tool("perl", "apt-get install perl")?;
    let site = Site::new(&command::build(WITH_DTLS)?)?;
    let lint = format!("clippy {WITH_DTLS} --bin pqlink -- -D warnings");
    shell::run(&mut shell::cargo(&lint))?;
    let server = site.serve("mldsa", "")?;
    https_with_curl(&site, &server).context("HTTPS with curl")?;
    link_with_libcoap(&site, &server).context("the link with libcoap")?;
    dtls_with_wolfssl(&site, &server).context("DTLS with wolfSSL")?;
    dtls_over_a_bad_network(&site, server.dtls)?;
    classical_on_request(&site, &server).context("classical key exchange")?;
    figures::check_bytes(&site, &server)?;
    abuse::check(&site)
}

/// For one of the C files beside this one.
fn compiler(source: &str, output: &Path) -> Result<Command> {
    let mut cc = shell::tool("cc", "apt-get install gcc")?;
    cc.args("-O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror".split(' '));
    cc.arg(Path::new("tools/xtask/src/service").join(source));
    cc.arg("-o").arg(output);
    Ok(cc)
}

fn refused<T>(outcome: Result<T>, reason: &str) -> Result<()> {
    let error = format!("{:#}", outcome.err().context("it was not refused")?);
    ensure!(
        error.contains(reason),
        "refused, but not for {reason:?}: {error}"
    );
    Ok(())
}

fn https_with_curl(site: &Site, server: &Server) -> Result<()> {
    let curl = |options, path| site.curl(server.https, "mldsa", options, path);
    let hybrid = "--curves X25519MLKEM768 --sigalgs mldsa44";
    let bytes = curl(hybrid, "/entropy/1024?[1-20]")?;
    let pieces = HashSet::<_>::from_iter(bytes.windows(16)).len();
    ensure!(bytes.len() == 20 * 1024 && pieces == bytes.len() - 15);
    let number: serde_json::Value = serde_json::from_slice(&curl("", "/random_number/8")?)?;
    ensure!(number["return"] == 0 && number["random_number"].is_u64());
    let page = String::from_utf8(curl("--include", "/health")?)?;
    ensure!(page.contains("cache-control: no-store") && page.ends_with(r#"{"status":"ok"}"#));
    refused(curl("", "/entropy/1025"), "400")?;
    refused(site.curl(server.https, "p256", "", "/health"), "(60)")
}

fn link_with_libcoap(site: &Site, server: &Server) -> Result<()> {
    let mut watch = Watch::new();
    let words = format!("connect {} --forward 127.0.0.1:0", server.link);
    let tunnel = watch.listen(site.device(&words))?;
    let coap = |words: String| -> Result<Vec<u8>> {
        let mut client = shell::tool("coap-client-notls", "apt-get install libcoap3-bin")?;
        let folder = tempfile::tempdir()?;
        let saved = folder.path().join("payload");
        let output = client
            .arg("-o")
            .arg(&saved)
            .args(words.split(' '))
            .output()?;
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        std::fs::read(saved).context(log)
    };
    // Each run is another program to the tunnel, and so gets a session of its own.
    let first = coap(format!("-T a coap://{tunnel}/entropy/1024"))?;
    let second = coap(format!("-T b -N coap://{tunnel}/entropy/1024"))?;
    ensure!(first.len() == 1024 && second.len() == 1024 && first != second);
    let links = coap(format!("-T c coap://{tunnel}/.well-known/core"))?;
    ensure!(links.starts_with(b"</health>"));
    // The paper's devices ask a proxy for an HTTPS address.
    let proxied = format!("-T d -P coap://{tunnel} https://localhost/random_number/4");
    let number: serde_json::Value = serde_json::from_slice(&coap(proxied)?)?;
    ensure!(
        number["random_number"]
            .as_u64()
            .is_some_and(|it| it < 1 << 32)
    );
    refused(coap(format!("-T e coap://{tunnel}/entropy/0")), "4.00")
}

fn dtls_with_wolfssl(site: &Site, server: &Server) -> Result<()> {
    let requests = [
        get(1, "entropy/1024"),
        get(1, "entropy/1024"),
        get(2, "entropy/1024"),
    ];
    let mut served = HashSet::new();
    for group in Group::POST_QUANTUM {
        let run = site.wolfssl(server.dtls, "mldsa", group, &requests)?;
        let [first, duplicate, second] = [0, 1, 2].map(|index| run.payload(index, 1024));
        let (first, second) = (first?.to_vec(), second?.to_vec());
        ensure!(first == duplicate?, "a duplicate got another answer");
        ensure!(
            served.insert(first) && served.insert(second),
            "bytes came twice"
        );
    }
    let stranger = site.wolfssl(server.dtls, "p256", Group::MlKem512, &[]);
    refused(stranger, "ASN")
}

/// Every loss and every swap among the datagrams of a handshake and two requests, then seeded mixes.
fn dtls_over_a_bad_network(site: &Site, server: SocketAddr) -> Result<()> {
    /// Without faults, and before the close.
    const DATAGRAMS: usize = 15;
    let through = |faults: Faults| {
        let relay = Relay::udp(server, faults)?;
        let requests = [get(1, "entropy/64"), get(2, "entropy/64")];
        let run = site.wolfssl(relay.address, "mldsa", Group::MlKem512, &requests)?;
        ensure!(run.payload(0, 64)? != run.payload(1, 64)?);
        ensure!(relay.tally().faults > 0, "no fault struck");
        Ok(())
    };
    let single = (0..DATAGRAMS).flat_map(|index| [Faults::Drop(index), Faults::Swap(index)]);
    let plans = Vec::from_iter(single.chain((0..20).map(Faults::Random)));
    std::thread::scope(|scope| {
        let runs = plans
            .iter()
            .map(|&it| (it, scope.spawn(move || through(it))));
        Vec::from_iter(runs)
            .into_iter()
            .try_for_each(|(faults, run)| {
                let outcome = run.join().expect("no run panics");
                outcome.with_context(|| format!("DTLS under {faults:?}"))
            })
    })?;
    eprintln!(
        "DTLS came through {} plans of loss and reordering",
        plans.len()
    );
    Ok(())
}

fn classical_on_request(site: &Site, strict: &Server) -> Result<()> {
    let curl = |to: SocketAddr, ca, options| site.curl(to, ca, options, "/entropy/8");
    let wolfssl = |to, ca, group| site.wolfssl(to, ca, group, &[get(1, "entropy/8")]);
    refused(curl(strict.https, "mldsa", "--curves X25519:P-256"), "(35)")?;
    refused(curl(strict.https, "mldsa", "--tls-max 1.2"), "(35)")?;
    refused(wolfssl(strict.dtls, "mldsa", Group::P256), "alert")?;
    refused(wolfssl(strict.dtls, "mldsa", Group::X25519), "alert")?;

    let lenient = site.serve("p256", "--allow-classical")?;
    ensure!(curl(lenient.https, "p256", "--curves X25519")?.len() == 8);
    for group in [Group::P256, Group::X25519, Group::MlKem512] {
        wolfssl(lenient.dtls, "p256", group)?.payload(0, 8)?;
    }
    Ok(())
}

//! Malformed requests, slow clients and a dying source leave the server up, and its memory flat.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use super::relay::{Faults, Relay};
use super::site::{Group, Server, Site, finish, get};
use super::{ANY_PORT, heap, refused};
use crate::shell;

/// The first rounds fill the tables, whose limits are lowered to let them.
const WARM_UP: usize = 3;
const ROUNDS: usize = 6;
const LIMITS: &str = "--max-handshakes 32 --max-connections 8";
/// Of each kind, in a round.
const SLOW_CLIENTS: usize = 150;
const REQUESTS: u16 = 600;
/// Room for a DTLS session or two whose close the server has yet to read. Keeping 256 bytes for each
/// request of one way in, or 1 KiB for each slow client, would come to more.
const ALLOWED_GROWTH_KIB: u64 = 512;

pub(super) fn check(site: &Site) -> Result<()> {
    shell::run(Command::new("mkfifo").arg(site.path("pipe")))?;
    let mut command = site.serve_command("mldsa", &format!("--source pipe {LIMITS}"));
    heap::attach(site, &mut command)?;
    let server = Server::start(command)?;
    let idle = heap::kib(site)?;
    let relay = Relay::udp(server.dtls, Faults::None)?;
    site.wolfssl(relay.address, "mldsa", Group::MlKem512, &[])?;
    let (hello, mut rng) = (relay.tally().first_datagram, ChaCha8Rng::seed_from_u64(0));
    forged_hello_does_no_harm(&server, &hello)?;

    // Also open for reading, so that opening waits for nobody.
    let mut pipe = (File::options().read(true).write(true)).open(site.path("pipe"))?;
    let alive = Arc::new(());
    let watcher = Arc::downgrade(&alive);
    std::thread::spawn(move || -> io::Result<u64> {
        while watcher.strong_count() > 0 {
            io::copy(&mut File::open("/dev/urandom")?.take(4096), &mut pipe)?;
        }
        io::copy(&mut io::repeat(0).take(1 << 15), &mut pipe)
    });

    let mut sizes = Vec::new();
    for _ in 0..WARM_UP + ROUNDS {
        let _still_connected = harass(&server, &hello, &mut rng)?;
        draw_every_way(site, &server, &mut rng)?;
        sizes.push(heap::kib(site)?);
    }

    drop(alive);
    let (began, mut outcome) = (Instant::now(), Ok(Vec::new()));
    while outcome.is_ok() && began.elapsed() < Duration::from_secs(120) {
        let path = "/entropy/1024?[1-200]";
        outcome = site.curl(server.https, "mldsa", "--fail-early", path);
    }
    refused(outcome, "503").context("HTTPS after the source died")?;
    let fetch = finish(&mut site.device(&format!("entropy fetch {}", server.link)));
    refused(fetch, "unavailable").context("the link after the source died")?;
    let requests = Vec::from_iter((0..REQUESTS).map(|id| get(id, "entropy/1024")));
    let run = site.wolfssl(server.dtls, "mldsa", Group::MlKem512, &requests)?;
    let refusals = run.answers.iter().filter(|it| it.1[1] == 5 << 5 | 3);
    ensure!(
        refusals.count() == requests.len(),
        "DTLS served a dead source"
    );
    sizes.push(heap::kib(site)?);

    eprintln!("the server's heap in KiB: {idle} when idle, and after each round {sizes:?}");
    let most = |sizes: &[u64]| sizes.iter().copied().fold(0, u64::max);
    let (full, peak) = (most(&sizes[..WARM_UP]), most(&sizes));
    ensure!(
        full > idle + ALLOWED_GROWTH_KIB,
        "the probe did not see the tables fill"
    );
    ensure!(
        peak <= full + ALLOWED_GROWTH_KIB,
        "the server's heap grew from {full} to {peak} KiB"
    );
    Ok(())
}

/// A ClientHello from a forged address must not turn the certificate on its owner, or keep the
/// owner from beginning a handshake of its own.
fn forged_hello_does_no_harm(server: &Server, hello: &[u8]) -> Result<()> {
    const RECORD_HEADER: usize = 13;
    const RANDOM: usize = 27;
    let socket = UdpSocket::bind(ANY_PORT)?;
    let receive = |patience| -> io::Result<Vec<u8>> {
        let mut buffer = [0; 2048];
        socket.set_read_timeout(Some(Duration::from_millis(patience)))?;
        socket.recv(&mut buffer).map(|len| buffer[..len].to_vec())
    };
    socket.send_to(hello, server.dtls)?;
    let first = receive(120_000)?;
    let later = std::iter::from_fn(|| receive(2500).ok());
    let received = first.len() + later.map(|it| it.len()).sum::<usize>();
    ensure!(received <= 3 * hello.len(), "a hello drew {received} bytes");

    let mut own = hello.to_vec();
    own[RANDOM] ^= 1;
    socket.send_to(&own, server.dtls)?;
    while receive(120_000).context("no new cookie came")?[RECORD_HEADER..] == first[RECORD_HEADER..]
    {
    }
    Ok(())
}

fn junk(rng: &mut ChaCha8Rng, prefix: &[u8]) -> Vec<u8> {
    let mut tail = vec![0; rng.next_u32() as usize % 200];
    rng.fill_bytes(&mut tail);
    [prefix, &tail].concat()
}

/// Begins handshakes and never finishes them, among junk. Returns the sockets, still open.
fn harass(
    server: &Server,
    hello: &[u8],
    rng: &mut ChaCha8Rng,
) -> Result<Vec<(TcpStream, UdpSocket)>> {
    let client = |index| {
        let mut tcp = TcpStream::connect(server.https)?;
        // The start of a record of 16 KiB, or nothing like one.
        let start: &[u8] = [&[22, 3, 1, 64, 0][..], &[]][index % 2];
        // The server may have hung up already.
        _ = tcp.write_all(&junk(rng, start));
        let udp = UdpSocket::bind(ANY_PORT)?;
        let cut = rng.next_u32() as usize % hello.len();
        udp.send_to(&junk(rng, &hello[..cut]), server.dtls)?;
        udp.send_to(&junk(rng, &[]), server.link)?;
        let udp = UdpSocket::bind(ANY_PORT)?;
        udp.send_to(hello, server.dtls)?;
        // Paced by the answer, so that the kernel does not drop what the server should see.
        udp.set_read_timeout(Some(Duration::from_secs(1)))?;
        _ = udp.recv(&mut [0; 2048]);
        Ok((tcp, udp))
    };
    (0..SLOW_CLIENTS).map(client).collect()
}

fn draw_every_way(site: &Site, server: &Server, rng: &mut ChaCha8Rng) -> Result<()> {
    let total = 1024 * usize::from(REQUESTS);
    let path = format!("/entropy/1024?[1-{REQUESTS}]");
    ensure!(site.curl(server.https, "mldsa", "", &path)?.len() == total);
    let long = format!("/{}", "x".repeat(9000));
    refused(site.curl(server.https, "mldsa", "", &long), "431")?;

    let words = format!("entropy fetch {} --bytes {total}", server.link);
    ensure!(finish(&mut site.device(&words))?.stdout.len() == total);

    let malformed = |rng: &mut _| format!("!{}", hex::encode(junk(rng, &[0x40, 1, 0xff, 0xff])));
    let messages = (0..REQUESTS).flat_map(|id| [malformed(rng), get(id, "entropy/1024")]);
    let run = site.wolfssl(
        server.dtls,
        "mldsa",
        Group::MlKem512,
        &Vec::from_iter(messages),
    )?;
    (0..REQUESTS.into()).try_for_each(|index| run.payload(index, 1024).map(drop))
}

//! The goodput of `pqlink connect` into `pqlink listen`, beside the same pair of programs on quinn.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Instant;

use bench::Figures;

use crate::median;
use crate::relay::{self, ANY_PORT};

const SUITE: &str = "psk-mlkem768-aesgcm";
/// The input repeats with this period, which is prime, so that a hole or a repeat shows.
const PERIOD: usize = 65_521;

#[derive(Clone, Copy)]
enum Program {
    Pqlink,
    /// With datagrams of this size, or as large as it can discover.
    Quinn(&'static str),
}

const QUINN: Program = Program::Quinn("1200");
const QUINN_DISCOVERING: Program = Program::Quinn("discover");

fn pqlink() -> Command {
    Command::new(std::env::var_os("PQLINK_BIN").expect("$PQLINK_BIN names the command"))
}

impl Program {
    fn command(self, folder: &Path, role: &str, address: &str) -> Command {
        let (mut command, arguments) = match self {
            Self::Quinn(size) => {
                let this = Command::new(std::env::current_exe().unwrap());
                (this, format!("quic {role} {address} certificate {size}"))
            }
            Self::Pqlink => {
                let (place, own, peer) = match role {
                    "listen" => ("listen --bind", 1, 2),
                    _ => ("connect", 2, 1),
                };
                let ids = format!("--id {own:016x} --peer-id {peer:016x}");
                let keys = format!("--psk-file key --suite {SUITE}");
                (pqlink(), format!("{place} {address} {ids} {keys}"))
            }
        };
        command.current_dir(folder).args(arguments.split(' '));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        command
    }

    /// Megabits a second from the first byte out of the listener to the last, so that neither
    /// program's handshake counts. With a loss rate and a seed, it goes through the relay.
    fn goodput(self, bytes: usize, path: Option<(f64, u64)>) -> f64 {
        let folder = tempfile::tempdir().unwrap();
        let keygen = pqlink()
            .arg("keygen")
            .arg(folder.path().join("key"))
            .output();
        assert!(keygen.unwrap().status.success());
        let start = |role, address: &str| {
            Running(self.command(folder.path(), role, address).spawn().unwrap())
        };

        let mut listener = start("listen", ANY_PORT);
        let mut log = BufReader::new(listener.0.stderr.take().unwrap()).lines();
        let address = log.find_map(|line| {
            let line = line.unwrap();
            let (_, rest) = line.split_once("listening on ")?;
            rest.split([' ', ',']).next()?.parse().ok()
        });
        let address = address.expect("the listener says where it listens");
        let address = path.map_or(address, |(loss, seed)| relay::start(address, loss, seed));

        let mut sender = start("connect", &address.to_string());
        let period: Vec<_> = (0..2 * PERIOD)
            .map(|at| (at % PERIOD * 31 / 7) as u8)
            .collect();
        let (mut input, piece) = (sender.0.stdin.take().unwrap(), period[..PERIOD].to_vec());
        thread::spawn(move || {
            for at in (0..bytes).step_by(PERIOD) {
                input.write_all(&piece[..PERIOD.min(bytes - at)]).unwrap();
            }
        });

        let (output, mut buffer) = (listener.0.stdout.as_mut().unwrap(), vec![0; PERIOD]);
        let (mut received, mut began) = (0, None);
        while received < bytes {
            let len = output.read(&mut buffer).unwrap();
            let intact = len > 0 && buffer[..len] == period[received % PERIOD..][..len];
            assert!(intact, "the output is wrong after {received} bytes");
            received += len;
            began.get_or_insert((Instant::now(), len));
        }
        let (began, first) = began.unwrap();
        8e-6 * (bytes - first) as f64 / began.elapsed().as_secs_f64()
    }
}

/// A process that is ended when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Each run is of ours, quinn with datagrams of our size, and quinn with its largest.
fn publish(figures: &mut Figures, name: &str, runs: &[[f64; 3]]) {
    let [ours, quinn, discovering] =
        [0, 1, 2].map(|program| median(runs.iter().map(|run| run[program]).collect()));
    figures.set(format!("{name}_mbit_s"), ours);
    figures.set(format!("{name}_quinn_mbit_s"), quinn);
    figures.set(format!("{name}_vs_quinn"), ours / quinn);
    figures.set(format!("{name}_vs_quinn_1452"), ours / discovering);
}

const PROGRAMS: [Program; 3] = [Program::Pqlink, QUINN, QUINN_DISCOVERING];

pub fn pipe(figures: &mut Figures) {
    let runs = [(); 5].map(|()| PROGRAMS.map(|program| program.goodput(400_000_000, None)));
    publish(figures, "pipe", &runs);
}

pub fn clean(figures: &mut Figures) {
    let run = |seed| PROGRAMS.map(|program| program.goodput(10_000_000, Some((0.0, seed))));
    publish(figures, "clean", &[1, 2, 3].map(run));
}

/// These take a minute each and little of the processor, so they run at once, each on its own relay.
pub fn lossy(figures: &mut Figures) {
    let start = |seed| {
        PROGRAMS
            .map(|program| thread::spawn(move || program.goodput(10_000_000, Some((0.02, seed)))))
    };
    let runs = [1, 2, 3, 4, 5].map(start);
    let runs = runs.map(|run| run.map(|thread| thread.join().unwrap()));
    publish(figures, "lossy", &runs);
}

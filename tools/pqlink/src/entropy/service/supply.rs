//! The source, on a thread of its own, where a read that never returns holds up nothing else.
//!
//! Nothing is kept in stock: each answer rests on samples that were read, and passed the health
//! tests, after its request arrived.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::oneshot;
use trng_pool::{Claim, Error, Format, Pool, Source};
use zeroize::Zeroizing;

use super::device::Device;
use super::resource::{MAX_BYTES, Refusal, Secret};

/// Requests that may wait for the source.
pub(super) const BACKLOG: usize = 4096;
/// Requests that share one reading.
const BATCH: usize = 64;

#[derive(clap::Args)]
#[group(id = "supply")]
#[command(next_help_heading = "Source")]
pub(super) struct Args {
    /// A device or a pipe, such as /dev/hwrng [default: the operating system's generator]
    #[arg(long, value_name = "PATH")]
    source: Option<PathBuf>,
    /// How the source's bytes reach the clients, once they have passed the health tests
    #[arg(long, value_enum, default_value_t = Mode::Mixed)]
    mode: Mode,
    /// The bits of min-entropy in each of the source's bytes, from which the tests' cutoffs follow
    #[arg(long, value_name = "BITS", default_value_t = 7.0)]
    claim: f64,
    /// A source that takes longer than this over a request has stalled
    #[arg(long, value_name = "MS", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    stall_ms: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// As they are
    Direct,
    /// Hashed with the operating system's, to reseed HMAC_DRBG for every request
    Mixed,
}

struct Order {
    len: usize,
    reply: oneshot::Sender<Result<Secret, Error>>,
}

pub(super) struct Supply {
    orders: SyncSender<Order>,
    /// When the reading that is under way began.
    busy: Arc<Mutex<Option<Instant>>>,
    patience: Duration,
}

enum Path {
    Direct(Box<Source<Device>>),
    Mixed(Box<Pool<[Source<Device>; 2]>>),
}

impl Supply {
    pub(super) fn start(args: &Args) -> Result<Self> {
        ensure!(
            (0.118..=8.0).contains(&args.claim),
            "--claim is 0.118 to 8 bits a byte"
        );
        let (device, format) = match &args.source {
            Some(path) => (Device::open(path)?, Format::Samples(8)),
            None => (Device::System, Format::Whitened),
        };
        let claim = Claim::new(format, (args.claim * 1000.0).round() as u16)?;
        let source = Source::new(device, claim);
        let path = match args.mode {
            Mode::Direct => Path::Direct(Box::new(source)),
            Mode::Mixed => {
                // Without credit, so that it cannot hide the death of the source.
                let system = Source::new(Device::System, Claim::whitened(4000)).uncredited();
                Path::Mixed(Box::new(Pool::new([source, system])))
            }
        };
        let ((orders, queue), busy) = (sync_channel(BACKLOG), Arc::default());
        let supply = Self {
            orders,
            busy: Arc::clone(&busy),
            patience: Duration::from_millis(args.stall_ms.into()),
        };
        let thread = std::thread::Builder::new().spawn(move || path.serve(&queue, &busy));
        thread.context("cannot start the source's thread")?;
        Ok(supply)
    }

    /// Bytes that nobody else gets. Those that come too late are wiped.
    pub(super) async fn draw(&self, len: usize) -> Result<Secret, Refusal> {
        let began = *self.busy.lock().expect("no holder panics");
        if began.is_some_and(|began| began.elapsed() > self.patience) {
            return Err(Refusal::Stalled);
        }
        let (reply, answer) = oneshot::channel();
        if let Err(TrySendError::Full(_)) = self.orders.try_send(Order { len, reply }) {
            return Err(Refusal::Overloaded);
        }
        match tokio::time::timeout(self.patience, answer).await {
            Ok(drawn) => (drawn.unwrap_or(Err(Error::DeviceFailed))).map_err(Refusal::Source),
            Err(_) => Err(Refusal::Stalled),
        }
    }
}

impl Path {
    fn serve(mut self, queue: &Receiver<Order>, busy: &Mutex<Option<Instant>>) {
        let mut buffer = Zeroizing::new(vec![0; BATCH * MAX_BYTES]);
        while let Ok(first) = queue.recv() {
            let waiting = [first].into_iter().chain(queue.try_iter());
            let batch = Vec::from_iter(waiting.filter(|it| !it.reply.is_closed()).take(BATCH));
            if batch.is_empty() {
                continue;
            }
            let mut bytes = &mut buffer[..batch.iter().map(|order| order.len).sum()];
            *busy.lock().expect("no holder panics") = Some(Instant::now());
            let outcome = self.read(bytes);
            *busy.lock().expect("no holder panics") = None;
            for order in batch {
                let share = bytes.split_off_mut(..order.len).expect("it was counted");
                _ = (order.reply).send(outcome.map(|()| Zeroizing::new(share.to_vec())));
                share.fill(0);
            }
        }
    }

    fn read(&mut self, out: &mut [u8]) -> Result<(), Error> {
        match self {
            Self::Direct(source) => {
                source.noise_mut().drop_backlog();
                source.read_tested(out)
            }
            Self::Mixed(pool) => {
                pool.sources_mut()[0].noise_mut().drop_backlog();
                pool.fill_fresh(out)
            }
        }
    }
}

//! Counters and neighbours from Linux, with no privileges.
//!
//! Under Linux, read these rather than the controller's registers: many clear when read, and a
//! second reader would split the counts with the kernel.
//!
//! ```no_run
//! use fa_kyber::{CounterSource, Instant, Policy, linux::Sysfs};
//!
//! let mut policy = Policy::default();
//! let mut eth0 = Sysfs::open("eth0")?;
//! let start = std::time::Instant::now();
//! loop {
//!     std::thread::sleep(policy.config().sample_interval());
//!     let now = Instant::ZERO + start.elapsed();
//!     if let Some(reason) = policy.observe(now, eth0.read()?) {
//!         println!("rotate: {reason}");
//!         policy.rotated(now);
//!     }
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

use std::path::{Path, PathBuf};
use std::vec::Vec;
use std::{format, fs, io};

use crate::discovery::{self, Station};
use crate::{Counter, CounterSource, Counts};

const FILES: [&str; 4] = ["rx_bytes", "tx_bytes", "rx_crc_errors", "rx_length_errors"];

/// One interface's wire bytes, CRC errors and length errors, from `/sys/class/net`.
///
/// The files are opened anew for each read, so an interface that goes and comes back recovers.
#[derive(Clone, Debug)]
pub struct Sysfs {
    directory: PathBuf,
    counters: [Counter; 4],
}

impl Sysfs {
    /// Starts counting on the interface of this name, such as `eth0`.
    ///
    /// # Errors
    ///
    /// If that is no interface's name, or its statistics cannot be read.
    pub fn open(interface: &str) -> io::Result<Self> {
        if Path::new(interface).file_name() != Some(interface.as_ref()) {
            let message = format!("{interface:?} is not an interface name");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Self::open_directory(format!("/sys/class/net/{interface}/statistics"))
    }

    /// Starts counting from an interface's `statistics` directory, where sysfs is mounted elsewhere.
    ///
    /// # Errors
    ///
    /// If the statistics cannot be read.
    pub fn open_directory(directory: impl Into<PathBuf>) -> io::Result<Self> {
        let mut source = Self {
            directory: directory.into(),
            counters: [Counter::resetting(); 4],
        };
        source.read().map(|_origin| source)
    }
}

impl CounterSource for Sysfs {
    type Error = io::Error;

    fn read(&mut self) -> io::Result<Counts> {
        // The counters move only if every file is read, so a failure loses nothing.
        let mut counters = self.counters;
        let mut deltas = [0; 4];
        for ((file, counter), delta) in FILES.iter().zip(&mut counters).zip(&mut deltas) {
            let path = self.directory.join(file);
            let reading = fs::read_to_string(&path).and_then(|text| {
                text.trim()
                    .parse()
                    .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
            });
            *delta = counter.delta(reading.map_err(|error| naming(&path, &error))?);
        }
        self.counters = counters;
        let [received, sent, crc, length] = deltas;
        Ok(Counts::new()
            .with_wire_bytes(received.saturating_add(sent))
            .with_crc_errors(crc)
            .with_length_errors(length))
    }
}

/// The kernel's resolved neighbours on `interface`, as hints for a [`discovery::PeerTable`].
///
/// The kernel asks for an address when something is sent to it, so to carry out a
/// [`discovery::Scan`], send each address an empty UDP datagram.
///
/// # Errors
///
/// If `/proc/net/arp` cannot be read.
pub fn neighbours(interface: &str) -> io::Result<Vec<Station>> {
    let path = Path::new("/proc/net/arp");
    let table = fs::read_to_string(path).map_err(|error| naming(path, &error))?;
    Ok(discovery::neighbours(&table, interface).collect())
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

//! The operating system's generator, a device or a pipe, as a noise driver that blocks.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use trng_pool::{Noise, NoiseError};

/// Nothing that has waited in a pipe for longer is served.
const MAX_AGE: Duration = Duration::from_secs(1);

pub(super) enum Device {
    System,
    Path {
        path: PathBuf,
        /// None until the first read, and after the end or an error.
        file: Option<File>,
        drained: Instant,
    },
}

impl Device {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let open = || {
            let kind = path.metadata()?.file_type();
            #[cfg(unix)]
            let (pipe, device) = {
                use std::os::unix::fs::FileTypeExt;
                (kind.is_fifo(), kind.is_char_device())
            };
            #[cfg(not(unix))]
            let (pipe, device) = (false, !kind.is_file() && !kind.is_dir());
            ensure!(
                pipe || device,
                "it is no pipe or character device, and stored bytes could be served twice"
            );
            Ok(Self::Path {
                path: path.into(),
                // Opening a pipe waits for its writer, which is a stall like any other.
                file: device.then(|| File::open(path)).transpose()?,
                drained: Instant::now(),
            })
        };
        open().with_context(|| format!("cannot use {} as a source", path.display()))
    }

    /// Throws away what a pipe or a serial port has stored up, so that a writer that has stopped
    /// is noticed. Call it between windows.
    pub(super) fn drop_backlog(&mut self) {
        if let Self::Path {
            file: Some(file),
            drained,
            ..
        } = self
            && drained.elapsed() >= MAX_AGE
        {
            *drained = Instant::now();
            let waiting = backlog(file);
            // An error will show in the next read.
            _ = io::copy(&mut file.take(waiting), &mut io::sink());
        }
    }
}

#[cfg(target_os = "linux")]
fn backlog(file: &File) -> u64 {
    rustix::io::ioctl_fionread(file).unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
fn backlog(_: &File) -> u64 {
    0
}

impl Noise for Device {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let read = match self {
            Self::System => getrandom::fill(samples).ok().map(|()| samples.len()),
            Self::Path { path, file, .. } => {
                if file.is_none() {
                    *file = File::open(path).ok();
                }
                file.as_mut().and_then(|file| file.read(samples).ok())
            }
        };
        read.filter(|&len| len > 0).ok_or(NoiseError::Transient)
    }

    /// A pipe may get a new writer, and a device may be plugged in again.
    fn restart(&mut self) {
        if let Self::Path { file, .. } = self {
            *file = None;
        }
    }
}

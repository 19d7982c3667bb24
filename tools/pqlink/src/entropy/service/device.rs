//! The operating system's generator, a device or a pipe, as a noise driver that blocks.

use std::fs::{File, FileType};
use std::io::Read;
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
            let is_pipe = is_pipe(path.metadata()?.file_type())?;
            anyhow::Ok(Self::Path {
                path: path.into(),
                // Opening a pipe waits for its writer, which is a stall like any other.
                file: (!is_pipe).then(|| open_stream(path)).transpose()?,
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
            discard_waiting(file);
        }
    }
}

/// Whether it is a pipe. Fails unless it is that or a character device.
fn is_pipe(kind: FileType) -> Result<bool> {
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
    Ok(pipe)
}

/// Checks what it has opened, since a file may have taken the place of a pipe.
fn open_stream(path: &Path) -> Result<File> {
    let mut options = File::options();
    // A serial port that became our terminal would send SIGHUP when it is unplugged.
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        rustix::fs::OFlags::NOCTTY.bits() as i32,
    );
    let file = options.read(true).open(path)?;
    is_pipe(file.metadata()?.file_type())?;
    Ok(file)
}

/// An error will show in the next read.
#[cfg(target_os = "linux")]
fn discard_waiting(file: &File) {
    use rustix::termios::{QueueSelector, tcflush};
    // Of a serial port, FIONREAD counts only the first 4 KiB.
    if tcflush(file, QueueSelector::IFlush).is_err() {
        let waiting = rustix::io::ioctl_fionread(file).unwrap_or(0);
        _ = std::io::copy(&mut file.take(waiting), &mut std::io::sink());
    }
}

#[cfg(not(target_os = "linux"))]
fn discard_waiting(_: &File) {}

impl Noise for Device {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let read = match self {
            Self::System => getrandom::fill(samples).ok().map(|()| samples.len()),
            Self::Path { path, file, .. } => {
                if file.is_none() {
                    *file = open_stream(path).ok();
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
    use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

    use super::*;

    #[test]
    fn all_of_a_serial_ports_backlog_is_dropped() {
        let mut generator = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        unlockpt(&generator).unwrap();
        let name = ptsname(&generator, []).unwrap().into_string().unwrap();
        let mut port = open_stream(name.as_ref()).unwrap();
        let mut settings = tcgetattr(&port).unwrap();
        settings.make_raw();
        tcsetattr(&port, OptionalActions::Now, &settings).unwrap();

        generator.write_all(&[0; 6000]).unwrap();
        discard_waiting(&port);
        generator.write_all(b"fresh").unwrap();
        let mut next = [0; 5];
        port.read_exact(&mut next).unwrap();
        assert_eq!(&next, b"fresh");
    }
}

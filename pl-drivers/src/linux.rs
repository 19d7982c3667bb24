//! Back ends for a Linux process: UIO for registers and interrupts, and u-dma-buf for memory.
//!
//! The names are those in `vivado/pqlink.dtso`. This module has been tested against ordinary files
//! that stand in for the kernel's, and never against the kernel's own.
//!
//! ```no_run
//! use pl_drivers::gcm::{Gcm, dma_config};
//! use pl_drivers::linux::{Delay, UDmaBuf, Uio};
//! use pl_drivers::wait::WithInterrupt;
//!
//! // SAFETY: the PL is programmed, and the blocks and the buffer go straight to their driver.
//! let (core, dma, memory) =
//!     unsafe { (Uio::open("pq-gcm")?, Uio::open("pq-gcm-dma")?, UDmaBuf::open("pq-gcm-buffer")?) };
//! let wait = WithInterrupt::new(Delay, dma.interrupt()?);
//! let gcm = Gcm::new(core, dma, memory, dma_config(8, 12, 1500), wait)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![allow(unsafe_code)]

use core::ops::Range;
use core::ptr::NonNull;
use core::time::Duration;
use std::format;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::string::String;
use std::time::Instant;

use embedded_hal::delay::DelayNs;
use memmap2::{MmapOptions, MmapRaw};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::memory::CACHE_LINE;
use crate::registers::Mmio;
use crate::wait::Interrupt;
use crate::{DmaMemory, Error, Registers};

/// The first memory map of a UIO device.
#[derive(Debug)]
pub struct Uio {
    regs: Mmio,
    _map: MmapRaw,
    device: File,
}

impl Uio {
    /// Maps the UIO device of this name, and locks it against other users of this crate.
    ///
    /// # Errors
    /// No such device, no permission, or the device is in use. The message names the file.
    ///
    /// # Safety
    /// As for [`Mmio::new`]. The PL must be programmed, or an access can hang the CPU.
    pub unsafe fn open(name: &str) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::open_under(Path::new("/"), name) }
    }

    unsafe fn open_under(root: &Path, name: &str) -> io::Result<Self> {
        let class = root.join("sys/class/uio");
        let mut entries = at(&class, fs::read_dir(&class))?.flatten();
        let entry = entries
            .find(|entry| text(&entry.path().join("name")).is_ok_and(|found| found.trim() == name))
            .ok_or_else(|| {
                let hint = "load the overlay, and uio_pdrv_genirq with of_id=generic-uio";
                io::Error::new(
                    io::ErrorKind::NotFound,
                    format!("no UIO device `{name}`; {hint}"),
                )
            })?;
        let len = length(&entry.path().join("maps/map0/size"))?;
        // A block need not start on a page; the size counts from the start of the page.
        let offset_path = entry.path().join("maps/map0/offset");
        let offset = length(&offset_path)?;
        if offset >= len || !offset.is_multiple_of(4) {
            return at(&offset_path, Err(io::ErrorKind::InvalidData.into()));
        }
        let (device, map) = map(&root.join("dev").join(entry.file_name()), len)?;
        // SAFETY: the block is aligned and inside a mapping that lives as long as it does.
        let regs = unsafe { Mmio::new(map.as_mut_ptr().add(offset).cast(), len - offset) };
        Ok(Self {
            regs,
            _map: map,
            device,
        })
    }

    /// The device's interrupt.
    ///
    /// # Errors
    /// If the process is out of file descriptors.
    pub fn interrupt(&self) -> io::Result<UioInterrupt> {
        self.device.try_clone().map(UioInterrupt)
    }
}

impl Registers for Uio {
    fn read(&self, offset: usize) -> u32 {
        self.regs.read(offset)
    }

    fn write(&self, offset: usize, value: u32) {
        self.regs.write(offset, value);
    }
}

/// The interrupt of a [`Uio`] device. On a device without one, waits degrade to polling.
#[derive(Debug)]
pub struct UioInterrupt(File);

impl UioInterrupt {
    fn sleep(&mut self, limit: Duration) -> io::Result<()> {
        // The kernel masks the line each time that it fires.
        self.0.write_all(&1u32.to_ne_bytes())?;
        let limit = Timespec::try_from(limit).map_err(io::Error::other)?;
        if poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&limit))? > 0 {
            self.0.read_exact(&mut [0; 4])?;
        }
        Ok(())
    }
}

impl Interrupt for UioInterrupt {
    fn wait(&mut self, limit: Duration) -> Duration {
        let start = Instant::now();
        if self.sleep(limit).is_err() {
            Delay.delay_us(1);
        }
        start.elapsed()
    }
}

/// A buffer of the u-dma-buf module, mapped cached, with its upkeep done by the kernel.
#[derive(Debug)]
pub struct UDmaBuf {
    map: MmapRaw,
    _device: File,
    bus_address: u64,
    for_device: File,
    for_cpu: File,
}

impl UDmaBuf {
    /// Maps `/dev/NAME`, and locks it against other users of this crate.
    ///
    /// # Errors
    /// No such buffer, no permission, or the buffer is in use. The message names the file.
    ///
    /// # Safety
    /// No other program touches the buffer, and the DMA engine reaches it at its `phys_addr`.
    pub unsafe fn open(name: &str) -> io::Result<Self> {
        Self::open_under(Path::new("/"), name)
    }

    fn open_under(root: &Path, name: &str) -> io::Result<Self> {
        let class = root.join("sys/class/u-dma-buf").join(name);
        let control = |file: &str| {
            let path = class.join(file);
            at(&path, File::options().write(true).open(&path))
        };
        let (device, map) = map(&root.join("dev").join(name), length(&class.join("size"))?)?;
        Ok(Self {
            map,
            _device: device,
            bus_address: number(&class.join("phys_addr"))?,
            for_device: control("sync_for_device")?,
            for_cpu: control("sync_for_cpu")?,
        })
    }
}

/// The module takes offset, size, direction and "go" in one write, and ignores a size's low bits.
fn sync(control: &File, range: Range<usize>, direction: u32) -> Result<(), Error> {
    let (start, end) = (
        range.start & !(CACHE_LINE - 1),
        range.end.next_multiple_of(CACHE_LINE),
    );
    let (Ok(start), Ok(len)) = (u32::try_from(start), u32::try_from(end - start)) else {
        return Err(Error::Config);
    };
    let command = format!("0x{start:08X}{:08X}", len | direction << 2 | 1);
    control
        .write_all_at(command.as_bytes(), 0)
        .map_err(|_| Error::Os)
}

// SAFETY: the mapping is fixed and lives until `drop`; the caller of `open` vouched for the rest.
unsafe impl DmaMemory for UDmaBuf {
    fn bytes(&self) -> NonNull<[u8]> {
        let start = NonNull::new(self.map.as_mut_ptr()).expect("a mapping is not null");
        NonNull::slice_from_raw_parts(start, self.map.len())
    }

    fn bus_address(&self) -> u64 {
        self.bus_address
    }

    fn sync_for_device(&mut self, range: Range<usize>) -> Result<(), Error> {
        const BIDIRECTIONAL: u32 = 0;
        sync(&self.for_device, range, BIDIRECTIONAL)
    }

    fn sync_for_cpu(&mut self, range: Range<usize>) -> Result<(), Error> {
        const FROM_DEVICE: u32 = 2;
        sync(&self.for_cpu, range, FROM_DEVICE)
    }
}

/// A delay that spins when it is shorter than the scheduler can sleep.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delay;

impl DelayNs for Delay {
    fn delay_ns(&mut self, ns: u32) {
        let (start, span) = (Instant::now(), Duration::from_nanos(ns.into()));
        if span >= Duration::from_micros(100) {
            std::thread::sleep(span);
        }
        while start.elapsed() < span {
            core::hint::spin_loop();
        }
    }
}

fn map(path: &Path, len: usize) -> io::Result<(File, MmapRaw)> {
    let file = at(path, File::options().read(true).write(true).open(path))?;
    let in_use = |_| io::Error::from(io::ErrorKind::ResourceBusy);
    at(path, file.try_lock().map_err(in_use))?;
    let map = at(path, MmapOptions::new().len(len).map_raw(&file))?;
    Ok((file, map))
}

fn text(path: &Path) -> io::Result<String> {
    at(path, fs::read_to_string(path))
}

/// sysfs gives some numbers in decimal and some in hex.
fn number(path: &Path) -> io::Result<u64> {
    let text = text(path)?;
    let parsed = match text.trim().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.trim().parse(),
    };
    at(path, parsed.map_err(io::Error::other))
}

fn length(path: &Path) -> io::Result<usize> {
    at(path, number(path)?.try_into().map_err(io::Error::other))
}

fn at<T>(path: &Path, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;
    use std::string::ToString;

    use super::*;

    fn tree(files: &[(&str, &[u8])]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        root
    }

    #[test]
    fn a_uio_device_is_found_by_name_mapped_and_locked() {
        let root = tree(&[
            ("sys/class/uio/uio0/name", b"pq-gcm-dma\n"),
            ("sys/class/uio/uio1/name", b"pq-gcm\n"),
            ("sys/class/uio/uio1/maps/map0/size", b"0x0000000000001000\n"),
            ("sys/class/uio/uio1/maps/map0/offset", b"0x100\n"),
            ("dev/uio1", &[7; 4096]),
        ]);
        // SAFETY: the device is an ordinary file.
        let open = |name| unsafe { Uio::open_under(root.path(), name) };
        let uio = open("pq-gcm").unwrap();
        uio.write(4, 0x0403_0201);
        assert_eq!(uio.read(8), 0x0707_0707);
        assert_eq!(
            fs::read(root.path().join("dev/uio1")).unwrap()[0x104..0x108],
            [1, 2, 3, 4]
        );

        assert_eq!(
            open("pq-gcm").unwrap_err().kind(),
            io::ErrorKind::ResourceBusy
        );
        assert!(
            open("pq")
                .unwrap_err()
                .to_string()
                .contains("of_id=generic-uio")
        );
        assert!(
            open("pq-gcm-dma")
                .unwrap_err()
                .to_string()
                .contains("uio0/maps/map0/size")
        );
    }

    #[test]
    fn a_buffer_syncs_whole_lines() {
        let root = tree(&[
            ("sys/class/u-dma-buf/buf/size", b"4096\n"),
            ("sys/class/u-dma-buf/buf/phys_addr", b"0x0000000870000000\n"),
            ("sys/class/u-dma-buf/buf/sync_for_cpu", b""),
            ("sys/class/u-dma-buf/buf/sync_for_device", b""),
            ("dev/buf", &[0; 4096]),
        ]);
        let mut buffer = UDmaBuf::open_under(root.path(), "buf").unwrap();
        assert_eq!(
            (buffer.bytes().len(), buffer.bus_address()),
            (4096, 0x8_7000_0000)
        );
        buffer.sync_for_device(0x48..0x81).unwrap();
        buffer.sync_for_cpu(0x100..0x103).unwrap();
        let written = |name| text(&root.path().join("sys/class/u-dma-buf/buf").join(name)).unwrap();
        assert_eq!(written("sync_for_device"), "0x0000004000000081");
        assert_eq!(written("sync_for_cpu"), "0x0000010000000049");
    }

    #[test]
    fn a_wait_unmasks_the_interrupt_and_takes_one_event() {
        let (mut kernel, device) = UnixStream::pair().unwrap();
        let mut interrupt = UioInterrupt(OwnedFd::from(device).into());
        kernel.write_all(&5u32.to_ne_bytes()).unwrap();
        assert!(interrupt.wait(Duration::from_secs(600)) < Duration::from_secs(600));
        assert!(interrupt.wait(Duration::from_millis(5)) >= Duration::from_millis(5));
        let mut unmasks = [0; 8];
        kernel.read_exact(&mut unmasks).unwrap();
        assert_eq!(unmasks.as_chunks().0, [1u32.to_ne_bytes(); 2]);
    }
}

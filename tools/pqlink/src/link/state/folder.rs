//! A folder in place of a device's flash.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hybrid_kem::Shared;
use hybrid_kem_device::{Activation, Bootloader, Error, Flash, HeapFlash};
use pqlink_gateway::update_file;

use crate::keyfile::{self, Access};
use crate::link::node::log;

/// Each half has room for a list of 100,000 serials, while the next arrives.
const STORE_LEN: usize = 2 << 20;

/// `DIR/store.bin`, which is locked while it is open.
pub(super) struct StoreFile {
    file: File,
    contents: HeapFlash,
}

/// `DIR/image.part`, which becomes `DIR/image.bin` once it has verified.
pub(super) struct ImageFile {
    folder: PathBuf,
    part: Option<File>,
}

fn failed(error: io::Error) -> Error {
    log(format_args!(
        "warning: cannot use the state's folder: {error}"
    ));
    Error::Flash
}

fn write_at(mut file: &File, at: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(at))?;
    file.write_all(bytes)
}

impl StoreFile {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        let (path, mut contents) = (folder.join("store.bin"), HeapFlash::erased(STORE_LEN));
        if !path.exists() {
            keyfile::create(&path, &contents.0, Access::Secret)?;
        }
        let mut file = File::options().read(true).write(true).open(path)?;
        file.try_lock().context("another process is using it")?;
        ensure!(
            file.metadata()?.len() == STORE_LEN as u64,
            "store.bin is cut short, or is not a store"
        );
        file.read_exact(&mut contents.0)?;
        Ok(Self { file, contents })
    }

    pub(super) fn is_blank(&self) -> bool {
        self.contents.0.iter().all(|&byte| byte == 0xff)
    }
}

impl Flash for StoreFile {
    fn bytes(&self) -> &[u8] {
        self.contents.bytes()
    }

    #[allow(unsafe_code, reason = "the trait's signature; this lends a copy")]
    unsafe fn lend(&self, range: Range<usize>) -> Shared<'static, [u8]> {
        self.bytes().get(range).unwrap_or_default().to_vec().into()
    }

    /// The erasure must be on the disk before anything is written over it.
    fn erase(&mut self, half: Range<usize>) -> Result<(), Error> {
        self.write(half.start, &vec![0xff; half.len()])?;
        self.sync()
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<(), Error> {
        self.contents.write(at, bytes)?;
        write_at(&self.file, at as u64, bytes).map_err(failed)
    }

    fn sync(&mut self) -> Result<(), Error> {
        self.file.sync_data().map_err(failed)
    }
}

impl ImageFile {
    pub(super) fn new(folder: &Path) -> Self {
        let (folder, part) = (folder.into(), None);
        Self { folder, part }
    }

    fn with_part<T>(&mut self, call: impl FnOnce(&File) -> io::Result<T>) -> Result<T, Error> {
        let part = match self.part.take() {
            Some(part) => Ok(part),
            None => (File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false))
            .open(self.folder.join("image.part")),
        };
        call(self.part.insert(part.map_err(failed)?)).map_err(failed)
    }
}

impl Bootloader for ImageFile {
    fn capacity(&self) -> u32 {
        (update_file::MAX_MIB << 20) as u32
    }

    fn page_len(&self) -> u32 {
        64 << 10
    }

    fn erase(&mut self, at: u32) -> Result<(), Error> {
        self.with_part(|part| part.set_len(at.into()))
    }

    /// A whole page is put on the disk, since the store then says that it is there.
    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Error> {
        let ends_page = (at + bytes.len() as u32).is_multiple_of(self.page_len());
        self.with_part(|part| {
            write_at(part, at.into(), bytes)?;
            if ends_page { part.sync_data() } else { Ok(()) }
        })
    }

    /// What is missing reads as erased, and so fails the hash.
    fn read(&mut self, at: u32, mut bytes: &mut [u8]) -> Result<(), Error> {
        bytes.fill(0xff);
        self.with_part(|mut part| {
            part.seek(SeekFrom::Start(at.into()))?;
            io::copy(&mut part.take(bytes.len() as u64), &mut bytes).map(drop)
        })
    }

    fn activate(&mut self, len: u32) -> Result<Activation, Error> {
        let folder = self.folder.clone();
        self.with_part(|part| {
            part.set_len(len.into())?;
            part.sync_all()?;
            fs::rename(folder.join("image.part"), folder.join("image.bin"))?;
            #[cfg(unix)]
            File::open(folder)?.sync_all()?;
            Ok(())
        })?;
        self.part = None;
        Ok(Activation::Done)
    }

    fn is_unconfirmed(&mut self) -> Result<bool, Error> {
        Ok(false)
    }

    fn confirm(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

//! The store's partition and the two OTA slots of `partitions.csv`.

use core::cell::RefCell;

use embedded_storage::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};
use esp_bootloader_esp_idf::ota::{Ota, OtaImageState};
use esp_bootloader_esp_idf::partitions::{
    self, AppPartitionSubType, PARTITION_TABLE_MAX_LEN, PartitionEntry,
};
use esp_hal::peripherals::FLASH;
use esp_storage::FlashStorage;
use hybrid_kem_device::{Activation, Bootloader, Error, Mapped, Store};
use static_cell::{ConstStaticCell, StaticCell};

const STORE_LEN: usize = 0xa000;

type Chip = &'static RefCell<FlashStorage<'static>>;

static CHIP: StaticCell<RefCell<FlashStorage<'static>>> = StaticCell::new();
/// The HAL maps only the running image, so the store is read through a copy.
static MIRROR: ConstStaticCell<[u8; STORE_LEN]> = ConstStaticCell::new([0; STORE_LEN]);

pub fn open(flash: FLASH<'static>) -> Result<(Store<Mapped<Partition>>, Slots), Error> {
    let chip: Chip = CHIP.init(RefCell::new(FlashStorage::new(flash)));
    let buffer = &mut [0; PARTITION_TABLE_MAX_LEN];
    let table = partitions::read_partition_table(&mut chip.borrow_mut(), buffer);
    let table = table.map_err(|_| Error::Layout)?;
    let find = |label| {
        let entry = table.iter().find(|it| it.label_as_str() == label);
        entry.ok_or(Error::Layout)
    };
    // After a rollback the OTA data still names the image that failed, so ask which one is mapped.
    let booted = table.booted_partition().ok().flatten();
    let (running, next, label) = match booted.ok_or(Error::Layout)?.label_as_str() {
        "ota_0" => (
            AppPartitionSubType::Ota0,
            AppPartitionSubType::Ota1,
            "ota_1",
        ),
        _ => (
            AppPartitionSubType::Ota1,
            AppPartitionSubType::Ota0,
            "ota_0",
        ),
    };
    let mut slots = Slots {
        slot: Partition(chip, find(label)?),
        ota_data: find("otadata")?,
        running,
        next,
    };
    if slots.is_unconfirmed()? && slots.with_ota(|it| it.current_app_partition())? != running {
        // The bootloader would not start the new image, and has fallen back without saying so.
        slots.confirm()?;
    }
    // SAFETY: there is one store and one link.
    let store = unsafe { Mapped::mirrored(Partition(chip, find("pqlink")?), MIRROR.take()) }?;
    Ok((Store::open(store)?, slots))
}

pub struct Partition(Chip, PartitionEntry);

impl Partition {
    /// Runs `action` on the chip's address of these bytes of the partition.
    fn at<E>(
        &self,
        (offset, len): (u32, usize),
        action: impl FnOnce(&mut FlashStorage<'static>, u32) -> Result<(), E>,
    ) -> Result<(), NorFlashErrorKind> {
        if offset as usize + len > self.capacity() {
            return Err(NorFlashErrorKind::OutOfBounds);
        }
        action(&mut self.0.borrow_mut(), self.1.offset() + offset)
            .map_err(|_| NorFlashErrorKind::Other)
    }
}

impl ErrorType for Partition {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Partition {
    const READ_SIZE: usize = FlashStorage::READ_SIZE;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        self.at((offset, bytes.len()), |chip, at| chip.read_nor(at, bytes))
    }

    fn capacity(&self) -> usize {
        self.1.len() as usize
    }
}

impl NorFlash for Partition {
    const WRITE_SIZE: usize = FlashStorage::WRITE_SIZE;
    const ERASE_SIZE: usize = FlashStorage::ERASE_SIZE;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        let len = to - from;
        self.at((from, len as usize), |chip, at| chip.erase(at, at + len))
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        self.at((offset, bytes.len()), |chip, at| chip.write_nor(at, bytes))
    }
}

/// The slot that is not running, and the OTA data by which ESP-IDF's bootloader chooses.
pub struct Slots {
    slot: Partition,
    ota_data: PartitionEntry,
    running: AppPartitionSubType,
    next: AppPartitionSubType,
}

impl Slots {
    fn with_ota<T>(
        &self,
        action: impl FnOnce(&mut Ota<'_, 'static>) -> Result<T, partitions::Error>,
    ) -> Result<T, Error> {
        let chip = &mut self.slot.0.borrow_mut();
        let ota = Ota::new(self.ota_data.as_flash_region(chip), 2);
        ota.and_then(|mut it| action(&mut it))
            .map_err(|_| Error::Flash)
    }

    fn select(&self, slot: AppPartitionSubType, state: OtaImageState) -> Result<(), Error> {
        self.with_ota(|ota| {
            ota.set_current_app_partition(slot)?;
            ota.set_current_ota_state(state)
        })
    }
}

impl Bootloader for Slots {
    fn capacity(&self) -> u32 {
        self.slot.1.len()
    }

    fn page_len(&self) -> u32 {
        FlashStorage::SECTOR_SIZE
    }

    fn erase(&mut self, at: u32) -> Result<(), Error> {
        (self.slot.erase(at, at + self.page_len())).map_err(|_| Error::Flash)
    }

    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Error> {
        self.slot.write(at, bytes).map_err(|_| Error::Flash)
    }

    fn read(&mut self, at: u32, bytes: &mut [u8]) -> Result<(), Error> {
        self.slot.read(at, bytes).map_err(|_| Error::Flash)
    }

    fn activate(&mut self, _: u32) -> Result<Activation, Error> {
        self.select(self.next, OtaImageState::New)
            .map(|()| Activation::AtReset)
    }

    fn is_unconfirmed(&mut self) -> Result<bool, Error> {
        self.with_ota(|ota| match ota.current_ota_state() {
            Ok(state) => Ok(matches!(
                state,
                OtaImageState::New | OtaImageState::PendingVerify
            )),
            // The OTA data is blank until the first update.
            Err(partitions::Error::InvalidState) => Ok(false),
            Err(error) => Err(error),
        })
    }

    fn confirm(&mut self) -> Result<(), Error> {
        self.select(self.running, OtaImageState::Valid)
    }

    /// The bootloader that `espflash` installs does not roll back by itself.
    fn reject(&mut self) -> Result<(), Error> {
        self.select(self.next, OtaImageState::Valid)
    }
}

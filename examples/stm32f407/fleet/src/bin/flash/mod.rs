//! How the two programs divide the flash. The files in `memory/` place the programs themselves.
//!
//! | Sectors | Address | Size | Holds |
//! |---|---|---|---|
//! | 0 | 0x0800_0000 | 16 KiB | The bootloader |
//! | 1 | 0x0800_4000 | 16 KiB | Its state |
//! | 5, 6 | 0x0802_0000 | 256 KiB | The active image |
//! | 7 to 9 | 0x0806_0000 | 384 KiB | The next image, and a sector for swapping |
//! | 10, 11 | 0x080C_0000 | 256 KiB | The device's store |

use core::cell::RefCell;

use embassy_embedded_hal::flash::partition::BlockingPartition;
use embassy_stm32::flash::{Bank1Region1, Bank1Region3, Blocking, Flash};
use embassy_stm32::{Peri, peripherals::FLASH};
use embassy_sync::blocking_mutex::{NoopMutex, raw::NoopRawMutex};
use static_cell::StaticCell;

const KIB: u32 = 1024;
pub const ACTIVE_LEN: u32 = 256 * KIB;

type Partition<R> = BlockingPartition<'static, NoopRawMutex, R>;
type SmallSectors = Bank1Region1<'static, Blocking>;
type LargeSectors = Bank1Region3<'static, Blocking>;

#[allow(dead_code, reason = "each program leaves one partition to the other")]
pub struct Partitions {
    pub state: Partition<SmallSectors>,
    pub store: Partition<LargeSectors>,
    pub active: Partition<LargeSectors>,
    pub dfu: Partition<LargeSectors>,
}

pub fn partition(flash: Peri<'static, FLASH>) -> Partitions {
    static SMALL: StaticCell<NoopMutex<RefCell<SmallSectors>>> = StaticCell::new();
    static LARGE: StaticCell<NoopMutex<RefCell<LargeSectors>>> = StaticCell::new();
    let regions = Flash::new_blocking(flash).into_blocking_regions();
    let small = &*SMALL.init(NoopMutex::new(regions.bank1_region1.into()));
    let large = &*LARGE.init(NoopMutex::new(regions.bank1_region3.into()));
    Partitions {
        state: Partition::new(small, 16 * KIB, 16 * KIB),
        store: Partition::new(large, 640 * KIB, 256 * KIB),
        active: Partition::new(large, 0, ACTIVE_LEN),
        dfu: Partition::new(large, ACTIVE_LEN, ACTIVE_LEN + 128 * KIB),
    }
}

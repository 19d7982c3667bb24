//! A fleet device that is always on. It makes its key, is provisioned on USART3, sends its temperature
//! once a second, and takes lists, renewals and signed updates from its gateway.

#![no_std]
#![no_main]

mod flash;
#[path = "../../../src/bin/hardware/mod.rs"]
mod hardware;

use core::ptr::NonNull;

use cortex_m::peripheral::SCB;
use defmt::{info, unwrap, warn};
use embassy_executor::Spawner;
use embassy_futures::join::join;
use embassy_futures::select::{Either, select};
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_stm32::peripherals::{FLASH, PD8, PD9, USART3};
use embassy_stm32::usart::{self, BufferedUart};
use embassy_time::{Duration, Ticker};
use hybrid_kem::adapter::{Clock, Transport, embassy::Uptime, stream::Framed};
use hybrid_kem::{Address, Kem, NodeId, Retained};
use hybrid_kem_device::{
    Device, EmbassyBoot, Firmware, FleetSensor, Incoming, Mapped, Memory, Settings, Sleep, Store,
};
use static_cell::{ConstStaticCell, StaticCell};

/// What `pqlink update sign` is given as `--product` and `--version`.
const PRODUCT: &str = "stm32f407-sensor";
const VERSION: u64 = match u64::from_str_radix(env!("PQLINK_VERSION", "set PQLINK_VERSION"), 10) {
    Ok(version) => version,
    Err(_) => panic!("PQLINK_VERSION is not a number"),
};
const GATEWAY: NodeId = NodeId::new([0xff, 0, 0, 0, 0, 0, 0, 1]);
const STORE: NonNull<u8> = NonNull::new(0x080c_0000 as _).unwrap();

embassy_stm32::bind_interrupts!(struct Irqs {
    USART3 => usart::BufferedInterruptHandler<USART3>;
});

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    static MEMORY: ConstStaticCell<Memory<FleetSensor>> = ConstStaticCell::new(Memory::sensor());
    static SESSION: ConstStaticCell<[u8; Retained::LEN]> = ConstStaticCell::new([0; _]);
    static MORE: ConstStaticCell<[u8; Memory::<FleetSensor>::RETAINED_LEN]> =
        ConstStaticCell::new([0; _]);
    static ADDRESSES: StaticCell<[Address; 1]> = StaticCell::new();

    let mut board = hardware::start();
    // SAFETY: `start` has not used it.
    let flash = flash::partition(unsafe { FLASH::steal() });
    // SAFETY: that is the partition's address, and the HAL leaves the flash's data cache off.
    let mut store = unwrap!(unsafe { Mapped::new(flash.store, STORE) }.and_then(Store::open));
    unwrap!(store.seed(&mut board.pool));

    let (mut rx_meta, mut rx) = ([PacketMetadata::EMPTY; 16], [0; 8192]);
    let (mut tx_meta, mut tx) = ([PacketMetadata::EMPTY; 8], [0; 4800]);
    let mut socket = UdpSocket::new(board.stack, &mut rx_meta, &mut rx, &mut tx_meta, &mut tx);
    unwrap!(socket.bind(0).ok());

    let application = async {
        let (memory, pool) = (MEMORY.take(), &mut board.pool);
        let identity = (proposed_id(), Kem::MlKem512);
        unwrap!(
            memory
                .provision(&mut store, identity, &mut line(), pool)
                .await
        );

        let bootloader = EmbassyBoot::new(flash.dfu, flash.state, flash::ACTIVE_LEN);
        // It never sleeps, so ordinary RAM will do.
        let sleep = Sleep {
            retained: Retained::uncached(SESSION.take()),
            more: MORE.take(),
        };
        let addresses = ADDRESSES.init([hardware::gateway().into()]);
        let settings = Settings::new(GATEWAY, addresses, Firmware::new(PRODUCT, VERSION));
        let mut device = unwrap!(Device::new(memory, store, bootloader, sleep, settings));
        unwrap!(device.wake(Uptime.now(), None));

        // It does not wait for a lease first, so that a new image without a network still fails its trial.
        let mut online = device.on(socket, Uptime);
        let mut ticker = Ticker::every(Duration::from_secs(1));
        loop {
            match select(ticker.next(), online.next(pool)).await {
                Either::First(()) => {
                    let [high, low] = board.thermometer.read().to_be_bytes();
                    if let Err(why) = online.send(&[VERSION as u8, high, low]) {
                        warn!("a reading was left out: {}", why);
                    }
                }
                Either::Second(Ok(Incoming::UpdateReady)) => SCB::sys_reset(),
                Either::Second(Ok(Incoming::Message(command))) => {
                    info!("a command of {} bytes", command.len())
                }
                Either::Second(Ok(Incoming::Link(event))) => info!("{}", event),
                Either::Second(Ok(Incoming::Upkeep(event))) => info!("{}", event),
                Either::Second(Ok(_)) => {}
                Either::Second(Err(why)) => warn!("{}", why),
            }
        }
    };
    join(board.background.run(), application).await;
}

/// The MAC address, as a 64-bit number.
fn proposed_id() -> NodeId {
    let mut id = [0; 8];
    id[2..].copy_from_slice(&hardware::mac_address());
    NodeId::new(id)
}

/// 115,200 baud, sending on PD8 and receiving on PD9. Call it once.
fn line() -> impl Transport {
    static BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; 2]);
    let [tx, rx] = BUFFERS.take();
    // SAFETY: nothing else uses these.
    let (uart, rx_pin, tx_pin) = unsafe { (USART3::steal(), PD9::steal(), PD8::steal()) };
    let uart = BufferedUart::new(uart, rx_pin, tx_pin, tx, rx, Irqs, usart::Config::default());
    Framed::new(unwrap!(uart.ok()))
}

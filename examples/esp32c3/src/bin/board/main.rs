//! The application on an ESP32-C3: one reading over Wi-Fi at each wake from deep sleep.

#![no_std]
#![no_main]

extern crate alloc;

mod flash;
mod rng;
mod rtc;

use core::net::SocketAddr;

use embassy_executor::Spawner;
use embassy_futures::select::{Either, select};
use embassy_net::StackResources;
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_time::{Timer, with_timeout};
use esp_hal::peripherals::{LPWR, WIFI};
use esp_hal::rtc_cntl::sleep::{LowPower, RtcSleepConfig};
use esp_hal::rtc_cntl::{Rtc, SocResetReason};
use esp_hal::tsens::TemperatureSensor;
use esp_hal::usb::usb_serial_jtag::UsbSerialJtag;
use esp_hal::{ram, rng::TrngSource, timer::timg::TimerGroup};
use esp_println::println;
use esp_radio::wifi::{self, AuthenticationMethodConfig, WifiController, sta::StationConfig};
use esp32c3_sensor::{Board, Next, Note, RETAINED_LEN};
use hybrid_kem::adapter::{Clock, embassy::Uptime, stream::Framed};
use hybrid_kem::{Address, NodeId, Retained};
use hybrid_kem_device::{Mapped, Sleep};
use static_cell::StaticCell;
use trng_pool::{LeanPool, Pool, Source, remote};

type Device = esp32c3_sensor::Device<Mapped<flash::Partition>, flash::Slots>;

esp_bootloader_esp_idf::esp_app_desc!();

const GATEWAY: &str = env!(
    "PQLINK_GATEWAY",
    "set PQLINK_GATEWAY to the gateway's IP:PORT"
);
const SSID: &str = env!("WIFI_SSID", "set WIFI_SSID and WIFI_PASSWORD");
const PASSWORD: &str = env!("WIFI_PASSWORD", "set WIFI_SSID and WIFI_PASSWORD");
/// What `pqlink update sign` is given as `--version` for this image.
const VERSION: u64 = 1;
const SLEEP_SECONDS: u64 = 60;
const JOIN_SECONDS: u64 = 20;
const MTU: usize = 1200;
/// In quarters of a dBm. The driver's default is 5 dBm, and it warns of faults above 16.
const TX_POWER: i8 = 4 * 15;

/// The session, the policy, the waiting messages, and the RTC's count when they were put there.
#[ram(unstable(rtc_fast, persistent))]
static mut SNAPSHOT: [u8; Retained::LEN] = [0; Retained::LEN];
#[ram(unstable(rtc_fast, persistent))]
static mut POLICY: [u8; Retained::POLICY_LEN] = [0; Retained::POLICY_LEN];
#[ram(unstable(rtc_fast, persistent))]
static mut MESSAGES: [u8; RETAINED_LEN] = [0; RETAINED_LEN];
#[ram(unstable(rtc_fast, persistent))]
static mut SUSPENDED_AT: u64 = 0;

static GATEWAYS: StaticCell<[Address; 1]> = StaticCell::new();

struct Console;

impl Board for Console {
    const POLICY: fa_kyber::Config = fa_kyber::Config::BATTERY_SENSOR;

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::Incoming(incoming) => println!("{incoming:?}"),
            Note::Refill(remote::Event::Failed(why)) => println!("no refill: {why}"),
            Note::Refill(_) => println!("refilled the pool"),
            Note::Failed(why) => println!("{why}"),
        }
    }
}

#[esp_rtos::main]
async fn main(_spawner: Spawner) -> ! {
    let p = esp_hal::init(esp_hal::Config::default());
    // Only the Wi-Fi driver and the reading's text use the heap.
    esp_alloc::heap_allocator!(#[ram(reclaimed)] size: 64 * 1024);
    esp_alloc::heap_allocator!(size: 36 * 1024);
    esp_rtos::start(TimerGroup::new(p.TIMG0).timer0, p.FROM_CPU_INTR0);
    #[cfg(feature = "sha-engine")]
    let mut sha = esp_hal::sha::ShaBackend::new(p.SHA);
    #[cfg(feature = "sha-engine")]
    let _running = sha.start();
    let rtc = Rtc::new(p.RTC_TIMER);
    // After any other kind of reset the RTC may have started again, and the key's age is unknown.
    let woke = esp_hal::system::reset_reason() == Some(SocResetReason::CoreDeepSleep);
    let (mut store, slots) = flash::open(p.FLASH).expect("the flash lacks partitions.csv");

    // The radio's noise stops whenever it saves power, so the pool is seeded from the ADC's. That
    // source must be off again before the radio starts.
    let source = TrngSource::new(p.RNG, p.ADC1);
    let mut pool = Pool::new_lean(Source::new(rng::Paced, rng::CLAIM));
    pool.reseed().expect("the generator has failed");
    let device_memory = esp32c3_sensor::MEMORY.take();
    if !woke {
        let mut id = [0; 8];
        id[2..].copy_from_slice(esp_hal::efuse::base_mac_address().as_bytes());
        let line = Framed::new(UsbSerialJtag::new(p.USB_DEVICE).into_async());
        let booted =
            esp32c3_sensor::boot(device_memory, &mut store, NodeId::new(id), line, &mut pool).await;
        booted.expect("the flash has failed");
    }
    drop(source);

    let memory = (
        &raw mut SNAPSHOT,
        &raw mut POLICY,
        &raw mut MESSAGES,
        &raw mut SUSPENDED_AT,
    );
    // SAFETY: `main` runs once, nothing else names these, and any contents are valid.
    let (snapshot, policy, more, suspended_at) = unsafe {
        (
            &mut *memory.0,
            &mut *memory.1,
            &mut *memory.2,
            &mut *memory.3,
        )
    };
    // The chip caches only its flash.
    let retained = Retained::uncached(snapshot).with_policy(policy);
    let gateway: SocketAddr = GATEWAY.parse().expect("PQLINK_GATEWAY is not IP:PORT");
    let (parts, gateways) = (
        (store, slots, Sleep { retained, more }),
        GATEWAYS.init([gateway.into()]),
    );
    let device = esp32c3_sensor::device::<Console, _, _>(device_memory, parts, gateways, VERSION);
    let mut device = device.expect("the store is unusable");

    let slept = rtc::since(&rtc, *suspended_at).filter(|_| woke);
    let resumed = device.wake(Uptime.now(), slept);
    match resumed.expect("the store is damaged").session {
        Ok(()) => println!("resumed"),
        Err(why) => println!("starting cold: {why}"),
    }

    let thermometer = TemperatureSensor::new(p.TSENS, Default::default()).expect("no thermometer");
    // The sensor needs 200 microseconds to settle.
    Timer::after_micros(200).await;
    let celsius = thermometer.get_temperature().to_celsius();
    let reading = alloc::format!("celsius={}\n", celsius as i32);
    if let Err(why) = device.send(reading.as_bytes()) {
        println!("the reading is left out: {why}");
    }
    let next = over_wifi(p.WIFI, &mut device, &mut pool).await;

    *suspended_at = rtc::read(&rtc).0;
    device.sleep(Uptime.now()).expect("the flash has failed");
    match next.expect("the radio cannot be used") {
        Next::Sleep => deep_sleep(p.LPWR),
        Next::Reset => esp_hal::system::software_reset(),
    }
}

/// Joins the network, delivers the readings, and turns the radio off again.
async fn over_wifi(
    radio: WIFI<'static>,
    device: &mut Device,
    pool: &mut LeanPool<Source<rng::Paced>>,
) -> Result<Next, &'static str> {
    let password = PASSWORD
        .try_into()
        .map_err(|_| "WIFI_PASSWORD is too long")?;
    let station = StationConfig::default()
        .with_ssid(SSID.try_into().map_err(|_| "WIFI_SSID is too long")?)
        .with_authentication(AuthenticationMethodConfig::Wpa2Personal(password));
    // With the radio always on, the generator has noise whenever the pool reseeds.
    let config = wifi::ControllerConfig::default()
        .with_initial_config(wifi::Config::Station(station))
        .with_sta_disconnected_pm(false);
    let mut controller = WifiController::new(radio, config).map_err(|_| "Wi-Fi did not start")?;
    controller
        .set_max_tx_power(TX_POWER)
        .map_err(|_| "the power was refused")?;
    let mut seed = [0; 8];
    pool.fill(&mut seed).map_err(|_| "there is no randomness")?;

    let mut resources = StackResources::<2>::new();
    let (interface, seed) = (wifi::Interface::station(), u64::from_le_bytes(seed));
    let dhcp = embassy_net::Config::dhcpv4(Default::default());
    let (stack, mut network) = embassy_net::new(interface, dhcp, &mut resources, seed);
    // Room for a whole handshake message, which arrives as one burst.
    let (mut rx_meta, mut rx) = ([PacketMetadata::EMPTY; 8], [0; 7 * MTU]);
    let (mut tx_meta, mut tx) = ([PacketMetadata::EMPTY; 4], [0; 2 * MTU]);
    let mut socket = UdpSocket::new(stack, &mut rx_meta, &mut rx, &mut tx_meta, &mut tx);
    socket.bind(0).map_err(|_| "no UDP port")?;

    let application = async {
        let joining = async {
            controller.connect_async().await.ok()?;
            stack.wait_config_up().await;
            Some(())
        };
        let joined = with_timeout(embassy_time::Duration::from_secs(JOIN_SECONDS), joining).await;
        if joined != Ok(Some(())) {
            // The device still runs, since a new image that cannot join must fail its trial.
            println!("cannot join {SSID}");
        }
        let next = esp32c3_sensor::deliver(&mut Console, device, socket, Uptime, pool).await;
        // The socket's queue is empty, but the driver's may still hold the last acknowledgement.
        Timer::after_millis(20).await;
        next
    };
    match select(network.run(), application).await {
        Either::Second(next) => Ok(next),
    }
}

fn deep_sleep(power: LPWR<'_>) -> ! {
    let mut power = LowPower::new(power);
    let span = esp_hal::time::Duration::from_secs(SLEEP_SECONDS);
    power.set_wakeup_deadline(esp_hal::time::Instant::now() + span);
    // The HAL's default turns off the memory that holds the snapshot.
    let mut config = RtcSleepConfig::deep();
    config.set_rtc_fastmem_pd_en(false);
    power.sleep_deep(config)
}

/// The link needs no state from before a reset, so a reset is the way out of anything.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("{info}");
    esp_hal::delay::Delay::new().delay_millis(1000);
    esp_hal::system::software_reset()
}

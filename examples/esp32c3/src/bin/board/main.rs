//! The application on an ESP32-C3: one reading over Wi-Fi at each wake from deep sleep.

#![no_std]
#![no_main]

extern crate alloc;

mod rng;

use core::net::SocketAddr;
use core::time::Duration;

use embassy_executor::Spawner;
use embassy_futures::select::select;
use embassy_net::StackResources;
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_time::with_timeout;
use esp_hal::peripherals::{LPWR, WIFI};
use esp_hal::rtc_cntl::sleep::{LowPower, RtcSleepConfig};
use esp_hal::rtc_cntl::{Rtc, SocResetReason};
use esp_hal::tsens::TemperatureSensor;
use esp_hal::{ram, rng::Trng, timer::timg::TimerGroup};
use esp_println::println;
use esp_radio::wifi::{self, AuthenticationMethodConfig, WifiController, sta::StationConfig};
use esp32c3_sensor::{Board, Link, MTU, Messages, Note};
use hybrid_kem::Retained;
use hybrid_kem::adapter::{Clock, embassy::Uptime};
use trng_pool::{Pool, Source, remote};

esp_bootloader_esp_idf::esp_app_desc!();

const GATEWAY: &str = env!(
    "PQLINK_GATEWAY",
    "set PQLINK_GATEWAY to the gateway's IP:PORT"
);
const SSID: &str = env!("WIFI_SSID", "set WIFI_SSID and WIFI_PASSWORD");
const PASSWORD: &str = env!("WIFI_PASSWORD", "set WIFI_SSID and WIFI_PASSWORD");
const SLEEP_SECONDS: u64 = 60;
const JOIN_SECONDS: u64 = 20;

/// The session with the waiting messages, the policy, and the RTC's reading in milliseconds when
/// they were put there.
#[ram(unstable(rtc_fast, persistent))]
static mut SNAPSHOT: [u8; Retained::LEN] = [0; Retained::LEN];
#[ram(unstable(rtc_fast, persistent))]
static mut POLICY: [u8; Retained::POLICY_LEN] = [0; Retained::POLICY_LEN];
#[ram(unstable(rtc_fast, persistent))]
static mut SUSPENDED_AT: u64 = 0;

struct Console;

impl Board for Console {
    const POLICY: fa_kyber::Config = fa_kyber::Config::BATTERY_SENSOR;

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::Sent(reading) => println!("queued {} bytes", reading.len()),
            Note::NotQueued(why) => println!("the reading is left out: {why}"),
            Note::Outcome(outcome) => println!("{outcome}"),
            Note::Received(data) => println!("{} bytes from the gateway", data.len()),
            Note::Link(event) => println!("{event}"),
            Note::Refill(remote::Event::Failed(why)) => println!("no refill: {why}"),
            Note::Refill(_) => println!("refilled the pool"),
            Note::TransportFailed => println!("a datagram was not sent"),
            Note::NoRandomness(why) => println!("no randomness: {why}"),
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
    let rtc = Rtc::new(p.RTC_TIMER);
    let thermometer = TemperatureSensor::new(p.TSENS, Default::default()).expect("no thermometer");

    let memory = (&raw mut SNAPSHOT, &raw mut POLICY, &raw mut SUSPENDED_AT);
    // SAFETY: `main` runs once, nothing else names these, and any contents are valid.
    let (snapshot, policy, suspended_at) =
        unsafe { (&mut *memory.0, &mut *memory.1, &mut *memory.2) };
    // The chip caches only its flash.
    let mut retained = Retained::uncached(snapshot).with_policy(policy);

    let gateway: SocketAddr = GATEWAY.parse().expect("PQLINK_GATEWAY is not IP:PORT");
    let link = esp32c3_sensor::link::<Console>(gateway.into(), &retained).expect("unusable keys");
    let messages = esp32c3_sensor::messages();

    // After any other kind of reset the RTC may have started again, and the key's age is unknown.
    let woke = esp_hal::system::reset_reason() == Some(SocResetReason::CoreDeepSleep);
    let slept = rtc
        .time_since_power_up()
        .as_millis()
        .checked_sub(*suspended_at);
    let slept = slept.filter(|_| woke).map(Duration::from_millis);
    let resumed = messages.resume(link, Uptime.now(), &mut retained, slept);
    match resumed.expect("nothing is queued yet").session {
        Ok(()) => println!("resumed"),
        Err(why) => println!("starting cold: {why}"),
    }

    let celsius = thermometer.get_temperature().to_celsius();
    let reading = alloc::format!("celsius={}\n", celsius as i32);
    esp32c3_sensor::queue(&mut Console, messages, reading.as_bytes());
    if let Err(why) = over_wifi(p.WIFI, link, messages).await {
        println!("{why}");
    }

    *suspended_at = rtc.time_since_power_up().as_millis();
    let suspended = messages.suspend(link, Uptime.now(), &mut retained);
    suspended.expect("the outbox fits in the retained memory");
    deep_sleep(p.LPWR)
}

/// Joins the network, delivers the readings, and turns the radio off again.
async fn over_wifi(
    radio: WIFI<'static>,
    link: &mut Link,
    messages: &mut Messages,
) -> Result<(), &'static str> {
    let password = PASSWORD
        .try_into()
        .map_err(|_| "WIFI_PASSWORD is too long")?;
    let station = StationConfig::default()
        .with_ssid(SSID.try_into().map_err(|_| "WIFI_SSID is too long")?)
        .with_authentication(AuthenticationMethodConfig::Wpa2Personal(password));
    let config =
        wifi::ControllerConfig::default().with_initial_config(wifi::Config::Station(station));
    let mut controller = WifiController::new(radio, config).map_err(|_| "Wi-Fi did not start")?;

    // Declared after the controller, so that it is dropped while the radio still feeds it.
    let trng = Trng::try_new().map_err(|_| "the generator's noise source is off")?;
    let mut pool = Pool::new_lean(Source::new(rng::Paced(trng), rng::CLAIM));
    let mut seed = [0; 8];
    if let Err(why) = pool.fill(&mut seed) {
        Console.note(Note::NoRandomness(why));
        return Err("nothing was sent");
    }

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
        match with_timeout(embassy_time::Duration::from_secs(JOIN_SECONDS), joining).await {
            Ok(Some(())) => {
                esp32c3_sensor::deliver(&mut Console, link, messages, socket, Uptime, &mut pool)
                    .await;
            }
            _ => println!("cannot join {SSID}"),
        }
    };
    select(network.run(), application).await;
    Ok(())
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

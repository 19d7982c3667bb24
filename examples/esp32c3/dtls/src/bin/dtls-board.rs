//! The application on an ESP32-C3: a refill over Wi-Fi every ten minutes.

#![no_std]
#![no_main]

#[path = "../../../src/bin/board/rng.rs"]
mod rng;

use core::net::SocketAddr;

use embassy_executor::Spawner;
use embassy_futures::select::select;
use embassy_net::StackResources;
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_time::{Duration, Timer, with_timeout};
use esp_hal::{ram, timer::timg::TimerGroup};
use esp_println::println;
use esp_radio::wifi::{self, AuthenticationMethodConfig, WifiController, sta::StationConfig};
use esp32c3_dtls::MTU;
use hybrid_kem::adapter::embassy::Uptime;
use hybrid_kem_tls::{Calendar, ServerName};
use trng_pool::{Pool, Source};

esp_bootloader_esp_idf::esp_app_desc!();

const SERVER: &str = env!("PQLINK_SERVER", "set PQLINK_SERVER to the server's IP:PORT");
const SSID: &str = env!("WIFI_SSID", "set WIFI_SSID and WIFI_PASSWORD");
const PASSWORD: &str = env!("WIFI_PASSWORD", "set WIFI_SSID and WIFI_PASSWORD");

#[esp_rtos::main]
async fn main(_spawner: Spawner) -> ! {
    let p = esp_hal::init(esp_hal::Config::default());
    // Only the Wi-Fi driver uses the heap.
    esp_alloc::heap_allocator!(#[ram(reclaimed)] size: 64 * 1024);
    esp_alloc::heap_allocator!(size: 36 * 1024);
    esp_rtos::start(TimerGroup::new(p.TIMG0).timer0, p.FROM_CPU_INTR0);
    let server: SocketAddr = SERVER.parse().expect("PQLINK_SERVER is not IP:PORT");

    let password = PASSWORD.try_into().expect("WIFI_PASSWORD is too long");
    let station = StationConfig::default()
        .with_ssid(SSID.try_into().expect("WIFI_SSID is too long"))
        .with_authentication(AuthenticationMethodConfig::Wpa2Personal(password));
    // The radio stays on, also before it has joined, and so feeds the generator.
    let config = wifi::ControllerConfig::default()
        .with_initial_config(wifi::Config::Station(station))
        .with_sta_disconnected_pm(false);
    let mut controller = WifiController::new(p.WIFI, config).expect("Wi-Fi did not start");
    let (mut pool, mut seed) = (Pool::new_lean(Source::new(rng::Paced, rng::CLAIM)), [0; 8]);
    pool.fill(&mut seed).expect("no randomness");

    let (mut resources, dhcp) = (
        StackResources::<2>::new(),
        embassy_net::Config::dhcpv4(Default::default()),
    );
    let (stack, mut network) = embassy_net::new(
        wifi::Interface::station(),
        dhcp,
        &mut resources,
        u64::from_le_bytes(seed),
    );
    let application = async {
        let joining = async {
            controller
                .connect_async()
                .await
                .expect("cannot join the network");
            stack.wait_config_up().await;
        };
        with_timeout(Duration::from_secs(20), joining)
            .await
            .expect("no address");
        loop {
            // Room for the server's whole flight, which arrives as one burst.
            let (mut rx_meta, mut rx) = ([PacketMetadata::EMPTY; 8], [0; 8 * MTU]);
            let (mut tx_meta, mut tx) = ([PacketMetadata::EMPTY; 4], [0; 2 * MTU]);
            let mut socket = UdpSocket::new(stack, &mut rx_meta, &mut rx, &mut tx_meta, &mut tx);
            socket.bind(0).expect("no UDP port");
            let (name, calendar) = (
                ServerName::address(server.ip()),
                Calendar::DangerIgnoreDates,
            );
            match esp32c3_dtls::refill(socket, server.into(), name, calendar, Uptime, &mut pool)
                .await
            {
                Ok(()) => println!("refilled the pool"),
                Err(why) => println!("no refill: {why:?}"),
            }
            assert!(stack.is_link_up(), "the network is gone");
            Timer::after_secs(600).await;
        }
    };
    select::<_, _>(network.run(), application).await;
    unreachable!()
}

/// Nothing is kept from before a reset, so a reset is the way out of anything.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("{info}");
    esp_hal::delay::Delay::new().delay_millis(1000);
    esp_hal::system::software_reset()
}

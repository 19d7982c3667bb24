//! The application on an STM32F407 with an 8 MHz crystal and an RMII PHY.

#![no_std]
#![no_main]

mod rng;

use core::net::SocketAddr;
use core::time::Duration;

use defmt::{error, info, warn};
use defmt_rtt as _;
use embassy_executor::Spawner;
use embassy_futures::join::join;
use embassy_net::StackResources;
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_stm32::adc::{Adc, SampleTime, Temperature};
use embassy_stm32::eth::{self, Ethernet, PacketQueue};
use embassy_stm32::{bind_interrupts, peripherals, rcc, time::Hertz};
use hybrid_kem::adapter::embassy::Uptime;
use hybrid_kem::messages::Outcome;
use static_cell::ConstStaticCell;
use stm32f407_sensor::{Board, MTU, Note};
use trng_pool::{Pool, Source};

core::arch::global_asm!(include_str!("../../memory.s"), options(raw));

const GATEWAY: &str = match option_env!("PQLINK_GATEWAY") {
    Some(address) => address,
    None => panic!("set PQLINK_GATEWAY to the IP:PORT of `pqlink listen`"),
};

bind_interrupts!(struct Irqs {
    ETH => eth::InterruptHandler;
});

struct Thermometer {
    adc: Adc<'static, peripherals::ADC1>,
    channel: Temperature,
}

impl Board for Thermometer {
    const PERIOD: Duration = Duration::from_secs(1);
    const POLICY: fa_kyber::Config = fa_kyber::Config::DEFAULT;

    fn sample(&mut self) -> u16 {
        self.adc
            .blocking_read(&mut self.channel, SampleTime::CYCLES480)
    }

    fn note(&mut self, note: Note<'_>) {
        match note {
            Note::Sent(_) | Note::Outcome(Outcome::Delivered) => {}
            Note::NotQueued(why) => warn!("a reading was left out: {}", why),
            Note::Outcome(outcome) => warn!("a reading was not delivered: {}", outcome),
            Note::Received(data) => info!("{} bytes from the gateway", data.len()),
            Note::Link(event) => info!("{}", event),
            Note::TransportFailed => warn!("a datagram was not sent"),
            Note::NoRandomness(why) => error!("no randomness: {}", why),
        }
    }
}

/// 168 MHz for the core, and the 48 MHz that the generator needs.
fn clocks() -> embassy_stm32::Config {
    let mut config = embassy_stm32::Config::default();
    config.rcc.hse = Some(rcc::Hse {
        freq: Hertz::mhz(8),
        mode: rcc::HseMode::Oscillator,
    });
    config.rcc.pll_src = rcc::PllSource::HSE;
    config.rcc.pll = Some(rcc::Pll {
        prediv: rcc::PllPreDiv::DIV4,
        mul: rcc::PllMul::MUL168,
        divp: Some(rcc::PllPDiv::DIV2),
        divq: Some(rcc::PllQDiv::DIV7),
        divr: None,
    });
    config.rcc.sys = rcc::Sysclk::PLL1_P;
    config.rcc.apb1_pre = rcc::APBPrescaler::DIV4;
    config.rcc.apb2_pre = rcc::APBPrescaler::DIV2;
    config
}

/// A locally administered address, from the chip's unique id.
fn mac_address() -> [u8; 6] {
    let mut mac = [2, 0, 0, 0, 0, 0];
    for (index, byte) in embassy_stm32::uid::uid().into_iter().enumerate() {
        mac[1 + index % 5] ^= byte;
    }
    mac
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    static FRAMES: ConstStaticCell<PacketQueue<2, 12>> = ConstStaticCell::new(PacketQueue::new());

    let p = embassy_stm32::init(clocks());
    let mut pool = Pool::new_lean(Source::new(rng::Rng::new(p.RNG), rng::CLAIM));
    let mut seed = [0; 8];
    if let Err(why) = pool.fill(&mut seed) {
        defmt::panic!("no randomness: {}", why);
    }

    let ethernet = Ethernet::new(
        FRAMES.take(),
        p.ETH,
        Irqs,
        p.PA1,  // REF_CLK
        p.PA7,  // CRS_DV
        p.PC4,  // RXD0
        p.PC5,  // RXD1
        p.PB12, // TXD0
        p.PB13, // TXD1
        p.PB11, // TX_EN
        mac_address(),
        p.ETH_SMA,
        p.PA2, // MDIO
        p.PC1, // MDC
    );
    let mut resources = StackResources::<2>::new();
    let dhcp = embassy_net::Config::dhcpv4(Default::default());
    let (stack, mut network) =
        embassy_net::new(ethernet, dhcp, &mut resources, u64::from_le_bytes(seed));

    // Room for a whole handshake message, which arrives as a burst of nine datagrams.
    let (mut rx_meta, mut rx) = ([PacketMetadata::EMPTY; 16], [0; 16 * MTU]);
    let (mut tx_meta, mut tx) = ([PacketMetadata::EMPTY; 4], [0; 4 * MTU]);
    let mut socket = UdpSocket::new(stack, &mut rx_meta, &mut rx, &mut tx_meta, &mut tx);
    defmt::unwrap!(socket.bind(0).ok());

    let Ok(gateway) = GATEWAY.parse::<SocketAddr>() else {
        defmt::panic!("PQLINK_GATEWAY is not IP:PORT");
    };
    let link = defmt::unwrap!(stm32f407_sensor::link::<Thermometer>(gateway.into()));
    let adc = Adc::new(p.ADC1);
    let channel = adc.enable_temperature();
    let mut board = Thermometer { adc, channel };
    let application = async {
        stack.wait_config_up().await;
        stm32f407_sensor::run(&mut board, link, socket, Uptime, &mut pool).await;
    };
    join(network.run(), application).await;
}

/// The link needs no state from before a reset, so a reset is the way out of anything.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    error!("{}", defmt::Display2Format(info));
    cortex_m::asm::delay(168_000_000);
    cortex_m::peripheral::SCB::sys_reset()
}

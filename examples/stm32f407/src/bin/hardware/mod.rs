//! An STM32F407 with an 8 MHz crystal and an RMII PHY.

mod rng;
mod thermometer;

use core::net::SocketAddr;

use defmt::{error, info, warn};
use defmt_rtt as _;
use embassy_futures::join::join;
use embassy_net::{Runner, Stack, StackResources};
use embassy_stm32::eth::{self, Ethernet, GenericPhy, PacketQueue, Sma};
use embassy_stm32::pac::RCC;
use embassy_stm32::peripherals::{ETH, ETH_SMA, IWDG};
use embassy_stm32::wdg::IndependentWatchdog;
use embassy_stm32::{bind_interrupts, rcc, time::Hertz};
use embassy_time::Timer;
use static_cell::{ConstStaticCell, StaticCell};
use trng_pool::{LeanPool, Pool, Source};

pub use self::thermometer::Thermometer;

core::arch::global_asm!(include_str!("../../memory.s"), options(raw));

/// The watchdog's own clock may run half again as fast, and erasing a sector may take 4 s.
const WATCHDOG_US: u32 = 10_000_000;

bind_interrupts!(struct Irqs {
    ETH => eth::InterruptHandler;
});

pub struct Hardware {
    pub pool: LeanPool<Source<rng::Rng>>,
    pub thermometer: Thermometer,
    pub stack: Stack<'static>,
    pub background: Background,
}

/// What has to run beside the application, in the same task.
pub struct Background {
    network: Runner<'static, Ethernet<'static, ETH, GenericPhy<Sma<'static, ETH_SMA>>>>,
    watchdog: IndependentWatchdog<'static, IWDG>,
}

impl Background {
    pub async fn run(mut self) -> ! {
        let feed = async {
            loop {
                self.watchdog.pet();
                Timer::after_secs(1).await;
            }
        };
        join(self.network.run(), feed).await.0
    }
}

pub fn start() -> Hardware {
    static FRAMES: ConstStaticCell<PacketQueue<2, 12>> = ConstStaticCell::new(PacketQueue::new());
    static SOCKETS: StaticCell<StackResources<2>> = StaticCell::new();

    // The HAL waits without limit for the crystal, and for the PHY's clock, so this comes first.
    // SAFETY: the watchdog that `init` hands out is never used.
    let mut watchdog = IndependentWatchdog::new(unsafe { IWDG::steal() }, WATCHDOG_US);
    watchdog.unleash();
    watchdog.pet();
    if RCC.csr().read().wdgrstf() {
        warn!("the watchdog reset the chip");
    }
    RCC.csr().modify(|csr| csr.set_rmvf(true));

    info!("starting the clocks, which needs the crystal");
    let p = embassy_stm32::init(clocks());
    let mut pool = Pool::new_lean(Source::new(rng::Rng::new(p.RNG), rng::CLAIM));
    let mut seed = [0; 8];
    if let Err(why) = pool.fill(&mut seed) {
        defmt::panic!("no randomness: {}", why);
    }

    info!("starting the Ethernet, which needs the PHY's 50 MHz on PA1");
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
    let dhcp = embassy_net::Config::dhcpv4(Default::default());
    let sockets = SOCKETS.init_with(StackResources::new);
    let (stack, network) = embassy_net::new(ethernet, dhcp, sockets, u64::from_le_bytes(seed));
    Hardware {
        pool,
        thermometer: Thermometer::new(p.ADC1),
        stack,
        background: Background { network, watchdog },
    }
}

pub fn gateway() -> SocketAddr {
    const GATEWAY: &str = match option_env!("PQLINK_GATEWAY") {
        Some(address) => address,
        None => panic!("set PQLINK_GATEWAY to the gateway's IP:PORT"),
    };
    defmt::expect!(GATEWAY.parse().ok(), "PQLINK_GATEWAY is not IP:PORT")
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
pub fn mac_address() -> [u8; 6] {
    let mut mac = [2, 0, 0, 0, 0, 0];
    for (index, byte) in embassy_stm32::uid::uid().into_iter().enumerate() {
        mac[1 + index % 5] ^= byte;
    }
    mac
}

/// The link needs no state from before a reset, so a reset is the way out of anything.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    error!("{}", defmt::Display2Format(info));
    cortex_m::asm::delay(168_000_000);
    cortex_m::peripheral::SCB::sys_reset()
}

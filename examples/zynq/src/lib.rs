//! Bare metal on core 0 of a Zynq: up to [`BOARDS`] boards on one Ethernet segment find each other
//! by ARP, key, stream and rotate.
//!
//! [`mesh`] is the application, and [`accelerated`] its twin on the PL's cores. [`network`] is their
//! Ethernet and discovery, [`provision`] their keys, and [`soc`] the chip. The programs are in
//! `examples/zynqmp` and `examples/zynq7000`.

#![no_std]

pub mod accelerated;
pub mod hardware;
pub mod mesh;
pub mod network;
pub mod provision;
pub mod soc;
pub mod stream;

use core::time::Duration;

use hybrid_kem::{Cipher, Config, Kem, Pattern, Suite};

/// Boards are numbered from 1 to this.
pub const BOARDS: usize = 4;
/// The longest datagram: a UDP payload on Ethernet.
pub const MTU: usize = 1472;
/// The suite of every link.
pub const SUITE: Suite = Suite::new(Pattern::Psk, Kem::MlKem768, Cipher::AesGcm);

/// The settings of this board's links, with timers for one segment.
pub fn config(own: provision::Board) -> Config {
    Config::new(own.id())
        .with_mtu(MTU as u16)
        .with_retry_interval(Duration::from_millis(100))
}

/// Prints a line on the console.
#[macro_export]
macro_rules! log {
    ($($argument:tt)*) => {
        $crate::soc::print(format_args!("{}\r\n", format_args!($($argument)*)))
    };
}

/// Gives a `&'static mut` to a value in static memory. Each use of this may run only once.
#[macro_export]
macro_rules! claim {
    ($type:ty = $value:expr) => {{
        use core::sync::atomic::{AtomicBool, Ordering};
        static TAKEN: AtomicBool = AtomicBool::new(false);
        static mut VALUE: core::mem::MaybeUninit<$type> = core::mem::MaybeUninit::uninit();
        assert!(!TAKEN.swap(true, Ordering::Relaxed));
        let place = &raw mut VALUE;
        // SAFETY: the flag lets only one reference be made.
        unsafe { &mut *place }.write($value)
    }};
}

/// For start-up steps without which the board is of no use.
pub trait OrHalt<T> {
    /// The value, or else a halt that names the step and the cause.
    fn or_halt(self, step: &str) -> T;
}

impl<T, E: core::fmt::Display> OrHalt<T> for Result<T, E> {
    fn or_halt(self, step: &str) -> T {
        self.unwrap_or_else(|why| soc::halt(format_args!("{step}: {why}")))
    }
}

//! Just enough runtime for the programs in `bin`, on QEMU's STM32F405 and RISC-V `virt`.

#![no_std]

#[cfg_attr(target_arch = "arm", path = "arm.rs")]
#[cfg_attr(target_arch = "riscv32", path = "riscv.rs")]
mod cpu;
pub mod host;
pub mod probe;

/// An ML-DSA-44 key and its signature over [`MESSAGE`], with an empty context.
pub const SIGNED_44: (&[u8], &[u8]) = include_bytes!("../../tests/signed-44.bin").split_at(1312);
pub const SIGNED_65: (&[u8], &[u8]) = include_bytes!("../../tests/signed-65.bin").split_at(1952);
pub const SIGNED_87: (&[u8], &[u8]) = include_bytes!("../../tests/signed-87.bin").split_at(2592);
pub const MESSAGE: &[u8] = b"pqlink";

/// Makes `$main` the program. Returning from it is success; a panic is printed, and is failure.
#[macro_export]
macro_rules! program {
    ($main:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn start() -> ! {
            $main();
            $crate::host::exit(true)
        }

        #[panic_handler]
        fn panic(info: &core::panic::PanicInfo) -> ! {
            $crate::host::print(format_args!("{info}\n"));
            $crate::host::exit(false)
        }
    };
}

extern "C" fn fault() -> ! {
    host::exit(false)
}

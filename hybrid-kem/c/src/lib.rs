//! The link, its messages, the pool and the policy for C. `include/pqlink.h` is generated from these sources.
//!
//! # Safety
//!
//! Every function trusts what the top of that header asks of its caller: a pointer is null or valid
//! for its length, an object came from its `init` function and has not been wiped or moved, one
//! thread uses it at a time, and arguments do not overlap unless the function allows it.
//!
//! No C `enum` crosses the boundary, since compilers for Arm disagree on its size.

#![no_std]

#[cfg(feature = "device")]
pub mod device;
#[cfg(feature = "device")]
pub mod flash;
pub mod fleet;
pub mod hardware;
pub mod keys;
pub mod link;
pub mod medium;
pub mod messages;
pub mod policy;
pub mod pool;
#[cfg(feature = "device")]
pub mod provision;
pub mod report;
pub mod setup;
pub mod signature;
pub mod sleep;
pub mod status;
#[cfg(feature = "tls")]
pub mod tls;
#[cfg(feature = "tls")]
pub mod tls_setup;

mod layer;
mod memory;
mod provider;
mod software;

/// No input is known to reach this. If one does, stopping beats going on with doubtful keys.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}

//! A fleet device on `hybrid-kem`: it keeps its identity in flash, takes revocation lists and renewed
//! credentials from its gateway, and installs the firmware that its vendor has signed.
//!
//! ```
//! use hybrid_kem_device::hybrid_kem::adapter::{Clock, Transport};
//! use hybrid_kem_device::hybrid_kem::{self, Address, NodeId};
//! use hybrid_kem_device::{Device, Error, Firmware, FleetSensor, Incoming, Memory, Settings, Store};
//! # use hybrid_kem_device::{Bootloader, Flash, Sleep};
//! # async fn wake(flash: impl Flash, bootloader: impl Bootloader, memory: &'static mut Memory<FleetSensor>,
//! #     sleep: Sleep, slept: Option<core::time::Duration>, gateways: &'static [Address], socket: impl Transport,
//! #     clock: impl Clock + Copy, pool: &mut impl hybrid_kem::rand_core::CryptoRng, apply: fn(&[u8]),
//! #     reset: fn()) -> Result<(), Error> {
//!
//! let settings = Settings::new(NodeId::from(0xff), gateways, Firmware::new("pump", 7));
//! let mut device = Device::new(memory, Store::open(flash)?, bootloader, sleep, settings)?;
//! device.wake(clock.now(), slept)?;
//! device.send(b"21.5 C")?; // kept until the gateway has stored it
//! let mut online = device.on(socket, clock);
//! while let Some(incoming) = online.next_until_idle(pool).await? {
//!     match incoming {
//!         Incoming::Message(command) => apply(command),
//!         Incoming::UpdateReady => reset(), // lists and renewals need no code here
//!         _ => {}
//!     }
//! }
//! drop(online);
//! device.sleep(clock.now())
//! # }
//! ```
//!
//! | Part | Job |
//! |---|---|
//! | [`Store`] on a [`Flash`] | Keys, credentials, lists, marks and the outbox, safe against a power cut |
//! | [`provision`] | Fills an empty store over a serial line |
//! | [`Device`] | A link, its messages and its [`Upkeep`], for async firmware |
//! | [`Upkeep`] | Lists, renewals and updates, beside any other driver |
//! | [`Bootloader`] | Where an image goes, and how it is started |
//! | [`manifest`], [`wire`] | What the vendor signs, and what the gateway says |
//!
//! | Feature | Adds |
//! |---|---|
//! | `embassy-boot` | `EmbassyBoot`, a [`Bootloader`] |
//! | `trng-pool` | `Store::seed` |
//! | `alloc` | What a gateway or a production line needs, and `HeapFlash` |
//! | `sign` | `manifest::UpdateKey` |

#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

pub mod manifest;
pub mod provision;
pub mod wire;

mod bootloader;
mod codec;
mod device;
mod error;
mod flash;
mod online;
mod store;
mod upkeep;

#[cfg(feature = "embassy-boot")]
pub use bootloader::EmbassyBoot;
pub use bootloader::{Activation, Bootloader};
pub use device::{Device, FleetSensor, Memory, Settings, Sleep};
pub use error::Error;
#[cfg(feature = "alloc")]
pub use flash::HeapFlash;
pub use flash::{Flash, Mapped, WRITE_UNIT};
pub use hybrid_kem;
pub use online::{Incoming, Online};
pub use store::Store;
pub use upkeep::{Event, Firmware, UPKEEP_OUTBOX_LEN, UPKEEP_RETAINED_LEN, Upkeep};

/// The most issuers that a device trusts: its own, and the one that its fleet is moving to.
pub const MAX_ISSUERS: usize = 2;
/// The most update keys that a device trusts.
pub const MAX_UPDATE_KEYS: usize = 3;

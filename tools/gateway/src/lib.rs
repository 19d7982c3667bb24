//! A gateway: many devices on one side, and the user's own service on the other.
//!
//! ```no_run
//! use pqlink_gateway::{Gateway, Settings, signals::Reloads};
//!
//! # async fn run() -> anyhow::Result<()> {
//! let reloads = Reloads::listen()?;
//! let gateway = Gateway::start(Settings::load("gateway.toml".as_ref())?).await?;
//! gateway.serve(reloads).await
//! # }
//! ```
//!
//! [`Settings`] is the configuration with its keys read and checked. [`Gateway`] joins the devices'
//! links to a service through its store, and logs through `tracing`. [`Admin`] looks into that store.
//! [`envelope`] is what a UDP service reads and writes.

pub mod envelope;
pub mod signals;

// These are shared with the `pqlink` command, and may change in any release.
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod keyfile;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod settings_text;
#[doc(hidden)]
pub mod spelled;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod update_file;

mod devices;
mod file;
mod gateway;
mod metrics;
mod ports;
mod service;
mod settings;
mod store;
mod upkeep;

pub use gateway::Gateway;
pub use settings::Settings;
pub use store::admin::{Admin, DeviceEntry, MailEntry};

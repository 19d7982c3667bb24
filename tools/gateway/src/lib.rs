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
//! The public modules are what it shares with other
//! programs that run a link on a host.

pub mod envelope;
pub mod host;
pub mod keyfile;
pub mod policy;
pub mod settings_text;
pub mod signals;
pub mod spelled;
pub mod text;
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

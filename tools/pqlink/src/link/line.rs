//! The options of every command that runs a link.

use std::path::PathBuf;
use std::time::Duration;

use hybrid_kem::{Config, NodeId};

#[derive(clap::Args)]
#[group(id = "line")]
pub(crate) struct Line {
    /// The largest datagram that this node takes, at least 64
    #[arg(long, value_name = "N", default_value_t = 1200, value_parser = clap::value_parser!(u16).range(64..=65_507))]
    mtu: u16,
    /// Use this serial port, with COBS frames, in place of UDP
    #[arg(long, value_name = "PATH")]
    pub(crate) serial: Option<PathBuf>,
    /// The serial port's speed
    #[arg(long, value_name = "N", default_value_t = 115_200, requires = "serial")]
    pub(crate) baud: u32,
    /// The first wait for a reply, of which every other time of the link is a multiple
    #[arg(long, value_name = "MS", default_value_t = 500)]
    retry_ms: u32,
}

impl Line {
    pub(crate) fn retry(&self) -> Duration {
        Duration::from_millis(self.retry_ms.into())
    }

    /// A command never sleeps, so the latest soft age leaves the moment of a rekey to its policy.
    pub(crate) fn config(&self, id: NodeId) -> Config {
        Config::new(id)
            .with_mtu(self.mtu)
            .with_retry_interval(self.retry())
            .with_key_age(Config::HARD_KEY_AGE / 2, Config::HARD_KEY_AGE)
    }
}

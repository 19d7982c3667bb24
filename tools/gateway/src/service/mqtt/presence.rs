//! `PREFIX/gateway/NAME`: how a gateway says that it is there, and finds those with another store.
//!
//! Two stores on one prefix would each hold part of the mail. A retained `up` may be left over from a
//! crash of both a gateway and its broker, so a newcomer that finds one asks, and believes only an answer.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Broker;
use super::codec::Publish;

const ANSWER_TIME: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
struct Announcement {
    state: String,
    /// The id of the store that holds its mailboxes, if it keeps any.
    store: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    asks: bool,
}

pub(super) struct Presence {
    topic: String,
    store: Option<String>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The retained announcements are coming, and whether one is from another store.
    Listening(bool),
    AskingUntil(Instant),
    Joined,
}

impl Presence {
    pub(super) fn new(broker: &Broker, store: &str) -> Self {
        Self {
            topic: format!("{}/gateway/{}", broker.prefix, broker.name),
            store: broker.has_mailbox.then(|| store.into()),
            stage: Stage::Listening(false),
        }
    }

    fn announcement(&self, state: &str, asks: bool) -> Publish {
        let announcement = Announcement {
            state: state.into(),
            store: self.store.clone(),
            asks,
        };
        Publish {
            topic: self.topic.clone(),
            retain: !asks,
            payload: serde_json::to_vec(&announcement).unwrap_or_default().into(),
            ..Publish::default()
        }
    }

    pub(super) fn up(&self) -> Publish {
        self.announcement("up", false)
    }

    pub(super) fn down(&self) -> Publish {
        self.announcement("down", false)
    }

    pub(super) fn has_joined(&self) -> bool {
        self.stage == Stage::Joined
    }

    /// A question that was asked on a broken connection is asked again.
    pub(super) fn on_connected(&mut self) {
        if !self.has_joined() {
            self.stage = Stage::Listening(false);
        }
    }

    /// The broker has sent what it had retained. Returns what to publish.
    pub(super) fn on_caught_up(&mut self) -> Option<Publish> {
        match self.stage {
            Stage::Listening(true) => {
                self.stage = Stage::AskingUntil(Instant::now() + ANSWER_TIME);
                return Some(self.announcement("down", true));
            }
            Stage::Listening(false) => self.stage = Stage::Joined,
            _ => {}
        }
        None
    }

    pub(super) fn on_tick(&mut self) {
        if matches!(self.stage, Stage::AskingUntil(end) if end <= Instant::now()) {
            self.stage = Stage::Joined;
        }
    }

    /// Takes an announcement, and returns what to publish. An error means that this gateway must stop.
    pub(super) fn on_publish(&mut self, publish: &Publish) -> Result<Option<Publish>> {
        let theirs = serde_json::from_slice::<Announcement>(&publish.payload).ok();
        let differs = |it: &Announcement| {
            it.store.is_some() && self.store.is_some() && it.store != self.store
        };
        let Some(theirs) = theirs.filter(differs) else {
            return Ok(None);
        };
        let name = publish.topic.rsplit('/').next().unwrap_or_default();
        let conflict = format_args!(
            "the gateway {name:?} runs on this prefix with another store. Give both the same \
             `store`, or another `prefix`, or turn the mailbox off with `[mailbox] enabled = false`"
        );
        match (self.stage, theirs.state == "up") {
            (Stage::Joined, _) if theirs.asks => return Ok(Some(self.up())),
            (Stage::Joined, true) if !publish.retain => tracing::error!("{conflict}"),
            (_, true) if !publish.retain => bail!("{conflict}"),
            (Stage::Listening(_), true) => self.stage = Stage::Listening(true),
            _ => {}
        }
        Ok(None)
    }
}

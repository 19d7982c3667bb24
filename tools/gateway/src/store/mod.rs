//! The store: downlinks until their outcome, uplinks until the service has them, each device's marks,
//! and the newest revocation lists. It holds no key.
//!
//! A thread of its own takes all the [`Request`]s that are waiting, commits them as one transaction,
//! and only then answers. `schema.sql` describes the tables.

pub(crate) mod admin;
mod batch;
mod database;
mod devices;
mod feed;
mod location;
mod mailbox;
mod members;
mod quota;
mod request;
mod shares;
mod transaction;
mod worker;

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot, watch};

pub(crate) use self::location::Location;
pub(crate) use self::members::Member;
pub(crate) use self::request::*;
use self::worker::Worker;
use crate::host;
use crate::metrics::Metrics;

/// The way to the store's thread.
#[derive(Clone)]
pub(crate) struct Store {
    /// The same for all gateways that share the store.
    pub(crate) id: String,
    pub(crate) standing: watch::Receiver<Standing>,
    /// Each caller bounds what it has outstanding.
    requests: mpsc::UnboundedSender<Request>,
}

/// What one transaction had to tell. The channel closes when the store has stopped.
pub(crate) type NewsReceiver = mpsc::UnboundedReceiver<Vec<News>>;

impl Store {
    /// Returns once the gateway is registered, when the stored lists are waiting as news.
    pub(crate) async fn open(
        location: Location,
        member: Member,
        metrics: Arc<Metrics>,
    ) -> Result<(Self, NewsReceiver)> {
        let (requests, request_receiver) = mpsc::unbounded_channel();
        let (news, news_receiver) = mpsc::unbounded_channel();
        let (standing_sender, standing) = watch::channel(Standing::Failing);
        let (opened, has_opened) = oneshot::channel();
        let mut worker = Worker::new(location, member, metrics, news, standing_sender);
        let runtime = host::runtime()?;
        let work = async move {
            let id = worker.register().await;
            let is_open = id.is_ok();
            if opened.send(id).is_ok() && is_open {
                worker.run(request_receiver).await;
            }
        };
        let thread = std::thread::Builder::new().name("store".into());
        thread.spawn(move || runtime.block_on(work))?;
        let id = has_opened.await.context("the store has stopped")??;
        let store = Self {
            id,
            standing,
            requests,
        };
        Ok((store, news_receiver))
    }

    pub(crate) fn ask(&self, request: Request) {
        // If the store has stopped, the gateway learns so from its news.
        _ = self.requests.send(request);
    }

    /// Makes a request that has an answer of its own.
    pub(crate) fn call(
        &self,
        request: impl FnOnce(oneshot::Sender<i64>) -> Request,
    ) -> oneshot::Receiver<i64> {
        let (sender, answer) = oneshot::channel();
        self.ask(request(sender));
        answer
    }

    pub(crate) fn feed(&self, order: Order) -> mpsc::UnboundedReceiver<Fed> {
        let (sender, feed) = mpsc::unbounded_channel();
        self.ask(Request::Feed(sender, order));
        feed
    }
}

/// Waits for the answer to a [`Store::call`], or for ever if there is no call. Cancel safe.
pub(crate) async fn answer(call: &mut Option<oneshot::Receiver<i64>>) -> Option<i64> {
    let answer = match call {
        Some(receiver) => receiver.await.ok(),
        None => std::future::pending().await,
    };
    *call = None;
    answer
}

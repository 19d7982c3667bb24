//! A UDP service's messages, on their way to the mailbox.

use std::mem::take;

use hybrid_kem::NodeId;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use crate::store::{self, Downlink, Request, Store};

/// The messages that may wait for the next transaction. After that the socket is not read.
const MAX_WAITING: usize = 1024;
/// For how many milliseconds, at least, a message that is sent again is known as a repeat.
const RECEIPT_LIFETIME: i64 = 600_000;

pub(super) struct Posts {
    store: Store,
    waiting: Vec<Downlink>,
    /// The devices and tokens of those that are being committed.
    posted: Vec<(NodeId, i64)>,
    call: Option<oneshot::Receiver<i64>>,
    forgot_at: i64,
}

impl Posts {
    pub(super) fn new(store: Store) -> Self {
        Self {
            store,
            waiting: Vec::new(),
            posted: Vec::new(),
            call: None,
            forgot_at: 0,
        }
    }

    /// While the store fails, the socket is still read for the sake of plain downlinks.
    pub(super) fn has_room(&self) -> bool {
        self.waiting.len() < MAX_WAITING
            || *self.store.standing.borrow() == store::Standing::Failing
    }

    /// One that finds no room is not acknowledged, and so is sent again.
    pub(super) fn push(&mut self, peer: NodeId, token: i64, data: &[u8]) {
        if self.waiting.len() < MAX_WAITING {
            // A service may count its tokens for each device apart.
            let packet = Sha256::digest([peer.to_bytes(), token.to_be_bytes()].as_flattened());
            self.waiting.push(Downlink {
                peer,
                data: data.into(),
                expiry: None,
                correlation: token.to_be_bytes().into(),
                packet: Some(i64::from_be_bytes(packet.as_chunks().0[0])),
                may_be_repeat: true,
            });
        }
    }

    /// Waits for messages to be stored, and returns their devices and tokens. Cancel safe.
    pub(super) async fn stored(&mut self) -> Vec<(NodeId, i64)> {
        if self.call.is_none() && !self.waiting.is_empty() {
            let downlinks = take(&mut self.waiting);
            self.posted = Vec::from_iter(downlinks.iter().filter_map(|it| {
                Some((it.peer, i64::from_be_bytes(*it.correlation.first_chunk()?)))
            }));
            self.call = Some(self.store.call(|answer| Request::Post(downlinks, answer)));
        }
        let Some(now) = store::answer(&mut self.call).await else {
            return Vec::new();
        };
        if now - self.forgot_at > RECEIPT_LIFETIME {
            self.forgot_at = now;
            self.store
                .ask(Request::ForgetReceipts(now - RECEIPT_LIFETIME));
        }
        take(&mut self.posted)
    }
}

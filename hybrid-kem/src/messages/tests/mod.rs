//! Tests of the state machine alone, with plaintexts in and out. Those on real links are in
//! `tests/messages`.

mod hostile;
mod search;
mod wire;

use core::hash::{Hash, Hasher};
use std::vec::Vec;

use super::{ChannelId, Heap, Limits, Messages};
use crate::Instant;

const APP: ChannelId = ChannelId::APPLICATION;

/// One end of a session.
struct End(Messages<Heap>);

impl End {
    fn new(outbox: usize, inbox: usize) -> Self {
        let limits = Limits::new().with_channel(APP, outbox, inbox);
        let mut end = Self(Messages::growing(limits));
        end.begin_session();
        end
    }

    fn begin_session(&mut self) {
        self.0.begin_session(1, Some(50));
        self.0.connect(Some(true));
    }

    /// All the records that it has to send, after giving this flow to a channel that wants one.
    fn records(&mut self, size: usize, flow: u64) -> Vec<Vec<u8>> {
        self.0.begin_flow(flow);
        let mut out = std::vec![0; size];
        let next = || self.0.poll_record(&mut out, 0).map(|len| out[..len].into());
        let records: Vec<_> = core::iter::from_fn(next).take(1000).collect();
        assert!(
            records.len() < 1000,
            "it never stops: {:x?}",
            &records[998..]
        );
        records
    }

    fn event(&mut self) -> Option<super::Event> {
        self.0.next_event()
    }

    fn wait_until(&mut self, time: Instant) {
        self.0.state.advance(time);
        self.0.run_timers();
    }

    fn sleep(&mut self) {
        let (mut body, now) = ([0; 1000], self.0.state.reading);
        let len = self.0.save(&mut body);
        assert!(self.0.load(&body[..len], now, 0));
        self.0.connect(Some(true));
    }
}

impl Clone for End {
    fn clone(&self) -> Self {
        let channels = self.0.channels().iter().map(|it| super::Buffers {
            outbox: it.outbox.clone(),
            inbox: it.inbox.clone(),
        });
        Self(Messages {
            channels: channels.collect(),
            recovery: self.0.recovery.clone(),
            receipts: self.0.receipts.clone(),
            state: self.0.state.clone(),
        })
    }
}

/// States that differ only in their times count as one.
impl Hash for End {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let mut state = self.0.state.clone();
        (state.clock, state.reading, state.send_at) = (0, Instant::ZERO, None);
        state.poll_at = state.poll_at.map(|_| 0);
        (state, &self.0.recovery, &self.0.receipts).hash(hasher);
        for channel in self.0.channels() {
            (&channel.outbox, &channel.inbox).hash(hasher);
        }
    }
}

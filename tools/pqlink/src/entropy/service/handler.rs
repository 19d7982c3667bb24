//! The one handler behind every listener.

use std::fmt::Display;
use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use pqlink_gateway::host::Warnings;
use tokio::task::JoinSet;
use tokio::time::Interval;

use super::coap::{Exchanges, Request, Step};
use super::limits::{Client, Limits, Rate};
use super::resource::{Answer, Refusal, Resource, Secret};
use super::supply::{BACKLOG, Supply};
pub(super) use crate::link::node::{log, ticks};

pub(super) struct Handler {
    pub(super) limits: Limits,
    supply: Supply,
    state: Mutex<State>,
}

struct State {
    rate: Rate,
    warnings: Warnings,
    /// Whether the log last said that the source is out of order.
    reported: bool,
}

impl Handler {
    pub(super) fn new(supply: Supply, limits: Limits) -> Self {
        let state = State {
            rate: Rate::new(limits.rate, Instant::now()),
            warnings: Warnings::default(),
            reported: false,
        };
        Self {
            limits,
            supply,
            state: Mutex::new(state),
        }
    }

    pub(super) async fn answer(&self, client: Client, resource: Resource) -> Answer {
        match self.admit(client) {
            Ok(()) => self.serve(resource).await,
            Err(why) => resource.answer(Err(why)),
        }
    }

    fn admit(&self, client: Client) -> Result<(), Refusal> {
        let admitted = self.state().rate.admit(client, Instant::now());
        admitted.then_some(()).ok_or(Refusal::RateLimited)
    }

    async fn serve(&self, resource: Resource) -> Answer {
        resource.answer(match resource.needs() {
            0 => Ok(Secret::default()),
            len => self.draw(len).await,
        })
    }

    pub(super) async fn draw(&self, len: usize) -> Result<Secret, Refusal> {
        let drawn = self.supply.draw(len).await;
        match &drawn {
            Err(why) => {
                let kind = match why {
                    Refusal::Source(why) if why.is_final() => "source failed",
                    _ => "source",
                };
                let reported = self.warn(kind, format_args!("nothing is served: {why}"));
                self.state().reported |= reported;
            }
            Ok(_) if std::mem::take(&mut self.state().reported) => log("the source is back"),
            Ok(_) => {}
        }
        drawn
    }

    /// Returns whether it was printed.
    pub(super) fn warn(&self, kind: &'static str, message: impl Display) -> bool {
        let due = self.state().warnings.is_due(kind);
        if due {
            log(format_args!("warning: {message}"));
        }
        due
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

/// The handler as a CoAP server for sessions `S`: datagrams in, and datagrams out later.
pub(super) struct Coap<S> {
    handler: Arc<Handler>,
    exchanges: Exchanges<S>,
    /// A finished task stays until `next` takes it, and a flood comes in faster than that. So
    /// refusals never come here, and there are at most [`BACKLOG`].
    serving: JoinSet<(S, Request, Answer)>,
    sweep: Interval,
}

impl<S: Copy + Eq + Hash + Send + 'static> Coap<S> {
    pub(super) fn new(handler: Arc<Handler>) -> Result<Self> {
        Ok(Self {
            handler,
            exchanges: Exchanges::new(getrandom::u32()? as u16),
            serving: JoinSet::new(),
            sweep: ticks(Duration::from_secs(1)),
        })
    }

    /// Returns the reply, if there is one at once.
    pub(super) fn receive(
        &mut self,
        (session, client): (S, Client),
        datagram: &[u8],
        room: usize,
    ) -> Option<Secret> {
        let now = Instant::now();
        match self.exchanges.receive(now, session, datagram, room) {
            Step::Ignore => None,
            Step::Reply(reply) => Some(reply),
            Step::Serve(resource, request) => {
                let room = (self.serving.len() < BACKLOG).then_some(());
                if let Err(why) = (self.handler.admit(client)).and(room.ok_or(Refusal::Overloaded))
                {
                    let answer = resource.answer(Err(why));
                    return Some(self.exchanges.finish(session, request, answer));
                }
                let handler = Arc::clone(&self.handler);
                let task = async move { (session, request, handler.serve(resource).await) };
                self.serving.spawn(task);
                None
            }
        }
    }

    /// The next reply. Cancel safe.
    pub(super) async fn next(&mut self) -> (S, Secret) {
        loop {
            tokio::select! {
                _ = self.sweep.tick() => self.exchanges.expire(Instant::now()),
                Some(Ok((session, request, answer))) = self.serving.join_next() => {
                    return (session, self.exchanges.finish(session, request, answer));
                }
            }
        }
    }

    pub(super) fn forget(&mut self, session: S) {
        self.exchanges.forget(session);
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::super::supply;
    use super::*;

    #[derive(Parser)]
    struct Options {
        #[command(flatten)]
        supply: supply::Args,
        #[command(flatten)]
        limits: Limits,
    }

    #[test]
    fn a_flood_whose_answers_are_never_collected_is_refused_at_once() {
        const TOO_MANY: u8 = 4 << 5 | 29;
        const UNAVAILABLE: u8 = 5 << 5 | 3;
        let runtime = pqlink_gateway::host::runtime().unwrap();
        let _inside = runtime.enter();
        for (clients, code) in [(1, TOO_MANY), (u64::MAX, UNAVAILABLE)] {
            let options = Options::parse_from(["serve", "--rate", "1"]);
            let handler = Handler::new(Supply::start(&options.supply).unwrap(), options.limits);
            let mut coap = Coap::new(Arc::new(handler)).unwrap();
            let mut refused = 0;
            for id in 0..BACKLOG as u16 + 100 {
                let request = [&[0x40, 1][..], &id.to_be_bytes(), b"\xb6health"].concat();
                let client = Client::Node((u64::from(id) % clients).into());
                if let Some(reply) = coap.receive(((), client), &request, 1000) {
                    assert_eq!(reply[1], code);
                    refused += 1;
                }
            }
            assert!(refused >= 100 && refused + coap.serving.len() == BACKLOG + 100);
        }
    }
}

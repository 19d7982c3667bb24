//! The loop that joins one link to something local.

use std::fmt;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use hybrid_kem::adapter::Polled;
use hybrid_kem::messages::{self, Heap, Messages};
use hybrid_kem::{Event, NodeId, SessionInfo};

use super::dialler::Dialler;
use super::node::{Node, log};
use super::state::State;

/// A node with one peer.
pub(super) struct Link {
    pub(super) node: Node,
    pub(super) peer: NodeId,
    /// `connect` has one, and `listen` has not.
    pub(super) dialler: Option<Dialler>,
    pub(super) state: Option<State>,
    /// How long the last datagrams may take to leave.
    pub(super) linger: Duration,
}

/// Where a link's data comes from and goes to.
pub(super) trait Local {
    /// Takes a plain record from the peer.
    fn on_record(&mut self, link: &mut Link, data: Vec<u8>);

    async fn on_event(&mut self, _link: &mut Link, _event: Event) -> Result<()> {
        Ok(())
    }

    fn on_message_event(&mut self, link: &mut Link, event: messages::Event) -> Result<()>;

    /// Moves what can be moved without waiting, and returns whether the command is done.
    fn advance(&mut self, _link: &mut Link) -> Result<bool> {
        Ok(false)
    }

    /// Waits for something to happen on the local side. Cancel safe.
    async fn ready(&mut self) {
        std::future::pending().await
    }

    /// How far things had come, to follow the message of a failure.
    fn progress(&self) -> Option<String> {
        None
    }

    /// Waits until all that was taken from the link has been passed on.
    async fn drain(&mut self) {}
}

/// Marks an error that is the input's fault and not the link's, for the exit status.
#[derive(Debug)]
pub(super) struct BadInput;

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot use standard input")
    }
}

impl Link {
    pub(super) fn session(&self) -> Option<SessionInfo> {
        self.node.driver.endpoint().session(self.peer)
    }

    pub(super) fn messages(&mut self) -> &mut Messages<Heap> {
        self.node.messages(self.peer)
    }

    pub(super) async fn run(mut self, mut local: impl Local) -> Result<ExitCode> {
        let outcome = self.carry(&mut local).await;
        self.node.close(self.peer, self.linger).await;
        local.drain().await;
        let Err(error) = outcome else {
            return Ok(ExitCode::SUCCESS);
        };
        let progress = local.progress().map(|it| format!("; {it}"));
        drop(local);
        log(format_args!(
            "error: {error:#}{}",
            progress.unwrap_or_default()
        ));
        Ok(ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 }))
    }

    async fn carry(&mut self, local: &mut impl Local) -> Result<()> {
        // A batch of datagrams brings a message event for each, and ends with `Polled::Busy`. The
        // local side moves once for the whole batch.
        let mut in_batch = false;
        loop {
            let is_done = !std::mem::take(&mut in_batch) && local.advance(self)?;
            if let Some(state) = &mut self.state {
                state.advance(&mut self.node.driver)?;
            }
            if is_done && !self.state.as_ref().is_some_and(State::is_busy) {
                return Ok(());
            }
            let polled = tokio::select! {
                polled = self.node.poll() => polled?,
                () = local.ready() => continue,
            };
            if let Some(dialler) = &mut self.dialler {
                dialler.observe(&polled);
            }
            match polled {
                Polled::Data(_, data) => {
                    let data = data.to_vec();
                    local.on_record(self, data);
                }
                Polled::Event(_, event) => {
                    self.state.iter_mut().for_each(|it| it.on_event(event));
                    local.on_event(self, event).await?;
                }
                Polled::Layer(_, event) => {
                    let state = self.state.as_mut();
                    let state = state.map(|it| it.on_message_event(&mut self.node.driver, event));
                    if state.transpose()?.unwrap_or(true) {
                        local.on_message_event(self, event)?;
                    }
                    in_batch = true;
                }
                Polled::Idle => {
                    if let Some(dialler) = &mut self.dialler {
                        dialler.steer(&mut self.node, self.peer)?;
                    }
                }
                _ => {}
            }
        }
    }

    /// Whether enough plain records wait for a paced medium to keep it busy until the next tick.
    pub(super) fn is_backed_up(&self) -> bool {
        self.node.driver.queued() >= 16
    }

    /// Sends a plain record, or says why not.
    pub(super) fn send_record(&mut self, data: &[u8]) {
        if let Err(error) = self.node.driver.queue(self.peer, data) {
            let message = format_args!("dropped {} bytes: {error}", data.len());
            self.node.warn(error.name(), message);
        }
    }
}

/// `listen --echo`, which answers in kind.
pub(super) struct Echo;

impl Local for Echo {
    fn on_record(&mut self, link: &mut Link, data: Vec<u8>) {
        link.send_record(&data);
    }

    fn on_message_event(&mut self, link: &mut Link, event: messages::Event) -> Result<()> {
        link.node.echo(link.peer, event);
        Ok(())
    }
}

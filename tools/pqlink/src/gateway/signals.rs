//! The operator's two requests.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

pub(super) enum Request {
    Reload,
    Stop,
}

/// Caught from the very start, where the signal's default action would end a gateway that is still
/// loading. A request to stop is left to do just that.
pub(super) struct Reloads(#[cfg(unix)] Signal, #[cfg(windows)] CtrlBreak);

impl Reloads {
    pub(super) fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        return signal(SignalKind::hangup()).map(Self);
        #[cfg(windows)]
        return ctrl_break().map(Self);
    }
}

#[cfg(unix)]
pub(super) struct Signals(Signal, Signal, Signal);
#[cfg(windows)]
pub(super) struct Signals(CtrlBreak, CtrlC, CtrlC);

impl Signals {
    #[cfg(unix)]
    pub(super) fn listen(reloads: Reloads) -> io::Result<Self> {
        let [interrupt, terminate] = [SignalKind::interrupt(), SignalKind::terminate()].map(signal);
        Ok(Self(reloads.0, interrupt?, terminate?))
    }

    #[cfg(windows)]
    pub(super) fn listen(reloads: Reloads) -> io::Result<Self> {
        Ok(Self(reloads.0, ctrl_c()?, ctrl_c()?))
    }

    /// Cancel safe. A request to reload waits for as long as `may_reload` is false.
    pub(super) async fn next(&mut self, may_reload: bool) -> Request {
        tokio::select! {
            _ = self.0.recv(), if may_reload => Request::Reload,
            _ = self.1.recv() => Request::Stop,
            _ = self.2.recv() => Request::Stop,
        }
    }
}

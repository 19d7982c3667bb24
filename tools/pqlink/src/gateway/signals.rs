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

#[cfg(unix)]
pub(super) struct Signals(Signal, Signal, Signal);
#[cfg(windows)]
pub(super) struct Signals(CtrlBreak, CtrlC, CtrlC);

impl Signals {
    #[cfg(unix)]
    pub(super) fn listen() -> io::Result<Self> {
        let kinds = [
            SignalKind::hangup(),
            SignalKind::interrupt(),
            SignalKind::terminate(),
        ];
        let [reload, interrupt, terminate] = kinds.map(signal);
        Ok(Self(reload?, interrupt?, terminate?))
    }

    #[cfg(windows)]
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Self(ctrl_break()?, ctrl_c()?, ctrl_c()?))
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

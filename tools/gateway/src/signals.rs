//! The operator's two requests: to reload, and to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

/// SIGHUP, or Ctrl-Break on Windows. Listen before loading anything, since the signal's default
/// action would end a server that is still starting.
#[derive(Debug)]
pub struct Reloads(#[cfg(unix)] Signal, #[cfg(windows)] CtrlBreak);

impl Reloads {
    /// Catches the signal from now on.
    pub fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        return signal(SignalKind::hangup()).map(Self);
        #[cfg(windows)]
        return ctrl_break().map(Self);
    }

    /// Waits for a request. Cancel safe.
    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// SIGINT and SIGTERM, or Ctrl-C on Windows.
pub(crate) struct Stops(#[cfg(unix)] [Signal; 2], #[cfg(windows)] [CtrlC; 2]);

impl Stops {
    pub(crate) fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        let [a, b] = [SignalKind::interrupt(), SignalKind::terminate()].map(signal);
        #[cfg(windows)]
        let [a, b] = [ctrl_c(), ctrl_c()];
        Ok(Self([a?, b?]))
    }

    /// Cancel safe.
    pub(crate) async fn next(&mut self) {
        let [a, b] = &mut self.0;
        tokio::select! {
            _ = a.recv() => {}
            _ = b.recv() => {}
        }
    }
}

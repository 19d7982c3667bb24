//! Standard input and output, each on a thread of its own so that neither holds up the link.

use std::io::{self, ErrorKind, Read, Write};
use std::thread;
use std::time::Duration;

use tokio::sync::mpsc;

/// What one read asks for: a pipe's usual capacity.
const READ_LEN: usize = 1 << 16;

pub(super) struct Input {
    reads: mpsc::Receiver<io::Result<Vec<u8>>>,
    bytes: Vec<u8>,
    /// How much of `bytes` has been sent.
    used: usize,
    /// Set once nothing more will be read.
    pub(super) end: Option<io::Result<()>>,
}

impl Input {
    pub(super) fn start() -> Self {
        let (sender, reads) = mpsc::channel(4);
        thread::spawn(move || {
            loop {
                let mut bytes = vec![0; READ_LEN];
                let read = match io::stdin().read(&mut bytes) {
                    Ok(0) => return,
                    Err(error) if is_passing(&error) => continue,
                    read => read.map(|len| bytes.truncate(len)),
                };
                let failed = read.is_err();
                if sender.blocking_send(read.map(|()| bytes)).is_err() || failed {
                    return;
                }
            }
        });
        Self {
            reads,
            bytes: Vec::new(),
            used: 0,
            end: None,
        }
    }

    /// What has been read and not consumed.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[self.used..]
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.used += len;
    }

    /// Gives up on the rest.
    pub(super) fn fail(&mut self, error: io::Error) {
        (self.used, self.end) = (self.bytes.len(), Some(Err(error)));
    }

    /// Waits for more bytes or the end. Cancel safe.
    pub(super) async fn fill(&mut self) {
        match self.reads.recv().await {
            Some(Ok(bytes)) if self.bytes().is_empty() => (self.bytes, self.used) = (bytes, 0),
            Some(Ok(bytes)) => {
                self.bytes.drain(..std::mem::take(&mut self.used));
                self.bytes.extend(bytes);
            }
            Some(Err(error)) => self.end = Some(Err(error)),
            None => self.end = Some(Ok(())),
        }
    }
}

pub(super) struct Output {
    writes: mpsc::UnboundedSender<Vec<u8>>,
    written: mpsc::UnboundedReceiver<io::Result<Vec<u8>>>,
    /// What the next write takes.
    pub(super) waiting: Vec<u8>,
    /// The other buffer, unless the thread has it.
    spare: Option<Vec<u8>>,
}

impl Output {
    pub(super) fn start() -> Self {
        let (writes, mut requests) = mpsc::unbounded_channel::<Vec<u8>>();
        let (results, written) = mpsc::unbounded_channel();
        thread::spawn(move || {
            while let Some(bytes) = requests.blocking_recv() {
                _ = results.send(write(&bytes).map(|()| bytes));
            }
        });
        Self {
            writes,
            written,
            waiting: Vec::new(),
            spare: Some(Vec::new()),
        }
    }

    pub(super) fn is_writing(&self) -> bool {
        self.spare.is_none()
    }

    /// Hands what is waiting to the thread, unless that is busy.
    pub(super) fn write(&mut self) {
        if let Some(mut spare) = self.spare.take_if(|_| !self.waiting.is_empty()) {
            spare.clear();
            _ = self
                .writes
                .send(std::mem::replace(&mut self.waiting, spare));
        }
    }

    /// Waits for the write that is under way. Cancel safe.
    pub(super) async fn finish(&mut self) -> io::Result<()> {
        let written = self.written.recv().await.ok_or(ErrorKind::BrokenPipe)?;
        self.spare = Some(Vec::new());
        written.map(|bytes| self.spare = Some(bytes))
    }
}

fn write(mut bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    loop {
        let step = match bytes {
            [] => stdout.flush().map(|()| None),
            _ => stdout.write(bytes).map(Some),
        };
        match step {
            Ok(None) => return Ok(()),
            Ok(Some(0)) => return Err(ErrorKind::WriteZero.into()),
            Ok(Some(len)) => bytes = &bytes[len..],
            Err(error) if is_passing(&error) => {}
            Err(error) => return Err(error),
        }
    }
}

/// Whether to try again, which is after a pause if another program has made the stream non-blocking.
fn is_passing(error: &io::Error) -> bool {
    if error.kind() == ErrorKind::WouldBlock {
        thread::sleep(Duration::from_millis(10));
    }
    matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
}

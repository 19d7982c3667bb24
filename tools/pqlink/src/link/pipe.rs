//! Standard input to the peer, and the peer's data to standard output.

use std::io::{self, ErrorKind, IsTerminal};
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hybrid_kem::messages::{ChannelId, Error, Event, Limits, Name, Outcome, Refusal, Status};
use hybrid_kem::{Instant, SessionInfo};

use super::local::{BadInput, Link, Local};
use super::node::log;
use super::stdio::{Input, Output};

/// The longest message, and so the longest line.
const MAX_MESSAGE: usize = Limits::DEFAULT_MESSAGE;
/// Room to keep 300 Mbit/s flowing over a round trip of 100 ms.
const BUFFER_LEN: usize = 4 << 20;
pub(super) const LIMITS: Limits = Limits::new()
    .with_channel(ChannelId::APPLICATION, BUFFER_LEN, BUFFER_LEN)
    .with_limit(ChannelId::APPLICATION, MAX_MESSAGE as u32);

/// Nothing slows a sender of plain records, so this much of them may wait for a slow reader.
const MAX_UNWRITTEN: usize = 64 << 20;
const DATAGRAM_KBPS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const PLAIN_PEER: &str = "the peer takes only plain records, as earlier releases and firmware \
    without messages do; use --datagrams";

#[derive(Clone, Copy, clap::Args)]
#[group(id = "pipe")]
pub(super) struct Args {
    /// Make each line of standard input one message, and end each message's output with a newline
    #[arg(long, conflicts_with = "forward")]
    lines: bool,
    /// Send standard input as plain records, which may be lost or reordered, for a peer that takes
    /// no messages
    #[arg(long)]
    datagrams: bool,
    /// Send standard input no faster than this many kbit/s
    /// [default: as fast as the path allows, or 10000 with --datagrams]
    #[arg(long, value_name = "N")]
    max_kbps: Option<NonZeroU32>,
}

pub(super) struct Pipe {
    args: Args,
    /// For `connect`, how long to stay after the last data. `listen` stays for ever.
    wait: Option<Duration>,
    input: Input,
    /// Whether all that can be sent of the input in hand has been.
    needs_input: bool,
    /// Under a rate limit, when the next piece may go.
    due: tokio::time::Instant,
    held_back: bool,
    output: Output,
    output_error: Option<io::Error>,
    readable: bool,
    /// The last message in the write that is under way. It is acknowledged when that has ended.
    unwritten: Option<Name>,
    acknowledged: u64,
    received: u64,
    dropped_records: u64,
    /// When there was last something to wait for.
    active_at: Instant,
    /// Since when messages have waited for a peer that may not know them.
    doubted_at: Option<Instant>,
    /// At a terminal, when the progress was last shown and the bytes that it showed.
    shown: Option<(Instant, u64)>,
}

impl Pipe {
    pub(super) fn new(args: Args, wait: Option<Duration>) -> Self {
        Self {
            args,
            wait,
            input: Input::start(),
            needs_input: true,
            due: tokio::time::Instant::now(),
            held_back: false,
            output: Output::start(),
            output_error: None,
            readable: false,
            unwritten: None,
            acknowledged: 0,
            received: 0,
            dropped_records: 0,
            active_at: Instant::ZERO,
            doubted_at: None,
            shown: io::stderr().is_terminal().then_some((Instant::ZERO, 0)),
        }
    }

    /// `connect` fails when its stream is broken. `listen` says so, and stays for the next dial.
    fn trouble(&self, link: &mut Link, what: &'static str) -> Result<()> {
        if self.wait.is_some() {
            bail!(what);
        }
        link.node.warn(what, what);
        Ok(())
    }

    /// Lines stand alone, so they may go on to a peer that has restarted. A stream may not.
    fn break_stream(&self, link: &mut Link, what: &'static str) -> Result<()> {
        if !self.args.lines {
            return self.trouble(link, what);
        }
        link.node.warn(what, what);
        Ok(())
    }

    /// The length of the input's next message or record, once all of it has been read.
    fn next_len(&mut self, session: &SessionInfo) -> Option<usize> {
        let bytes = self.input.bytes();
        if !self.args.lines {
            // No longer than a record's data, which any service or device already takes.
            return Some(bytes.len().min(session.path_data)).filter(|&len| len > 0);
        }
        let limit = match self.args.datagrams {
            true => session.max_data,
            false => MAX_MESSAGE,
        };
        let len = memchr::memchr(b'\n', bytes).map(|at| at + 1);
        if len.unwrap_or(bytes.len()) > limit {
            let error = format!("a line is longer than the limit of {limit} bytes");
            self.input.fail(io::Error::other(error));
            return None;
        }
        len.or(Some(bytes.len()).filter(|&len| len > 0 && self.input.end.is_some()))
    }

    fn send(&mut self, link: &mut Link, session: &SessionInfo) -> Result<()> {
        let rate = (self.args.max_kbps).or(self.args.datagrams.then_some(DATAGRAM_KBPS));
        while let Some(len) = self.next_len(session) {
            if rate.is_some() && tokio::time::Instant::now() < self.due {
                self.held_back = true;
                return Ok(());
            }
            let data = &self.input.bytes()[..len];
            if self.args.datagrams {
                if link.is_backed_up() {
                    return Ok(());
                }
                link.send_record(data);
            } else if session.takes_messages == Some(false) {
                return self.trouble(link, PLAIN_PEER);
            } else {
                match link.messages().send(data) {
                    Ok(_) => {}
                    Err(Error::Full) => return Ok(()),
                    Err(Error::PeerLacksMessages) => return self.trouble(link, PLAIN_PEER),
                    Err(error) => return Err(error.into()),
                }
            }
            self.input.consume(len);
            if let Some(kbps) = rate {
                // The timer is only good to a millisecond or two, which the next pieces make up.
                let earliest = tokio::time::Instant::now() - Duration::from_millis(2);
                let bits = 8 * (len + hybrid_kem::OVERHEAD) as u64;
                self.due = self.due.max(earliest) + Duration::from_millis(bits) / kbps.get();
            }
        }
        self.needs_input = self.input.end.is_none();
        Ok(())
    }

    fn append(&mut self, data: &[u8]) {
        self.output.waiting.extend_from_slice(data);
        if self.args.lines && !data.ends_with(b"\n") {
            self.output.waiting.push(b'\n');
        }
    }

    /// A message is acknowledged only once it has been written, so a slow reader slows the sender.
    fn write(&mut self, link: &mut Link) {
        while !self.output.is_writing() {
            if let Some(name) = self.unwritten.take() {
                // This fails only if the sender has since started afresh.
                _ = link.messages().acknowledge(name);
            }
            if std::mem::take(&mut self.readable) {
                let messages = link.messages();
                while let Some(message) = messages.read(ChannelId::APPLICATION) {
                    self.append(message.data);
                    self.received += message.data.len() as u64;
                    self.unwritten = Some(message.name);
                }
            }
            self.output.write();
            if self.unwritten.is_none() {
                break;
            }
        }
    }

    /// Whether all the input is acknowledged, and all that the peer has is here and written.
    fn is_settled(&self, session: &SessionInfo, status: Option<Status>) -> bool {
        let plain = self.args.datagrams || session.takes_messages == Some(false);
        let exchanged = status.is_none_or(|status| {
            (status.unsettled, status.unread) == (0, 0) && !status.peer_waiting.unwrap_or(!plain)
        });
        exchanged && self.is_all_sent() && !self.output.is_writing()
    }

    fn is_all_sent(&self) -> bool {
        self.input.end.is_some() && self.input.bytes().is_empty()
    }

    /// A node that is dialled cannot tell a peer without messages from one that does not hear it.
    fn doubt(&mut self, link: &mut Link, session: &SessionInfo, status: Option<Status>) {
        let waiting = status.is_some_and(|it| it.unsettled > 0) && session.takes_messages.is_none();
        let now = link.node.driver.now();
        self.doubted_at = waiting.then(|| self.doubted_at.unwrap_or(now));
        if self.doubted_at.is_some_and(|at| now - at >= link.linger) {
            let message = "the peer has acknowledged no message; if it takes only plain records, \
                use --datagrams";
            link.node.warn("unacknowledged", message);
        }
    }

    fn show_progress(&mut self, now: Instant) {
        let total = self.acknowledged + self.received;
        let Some((at, before)) = self.shown.filter(|&(at, _)| now - at >= PROGRESS_INTERVAL) else {
            return;
        };
        self.shown = Some((now, total));
        // Not for someone who types, nor among the data itself.
        let typing = io::stdin().is_terminal() && self.received == 0;
        let mingled = io::stdout().is_terminal() && self.received > 0;
        if total - before >= 256 && !typing && !mingled {
            let [sent, received] = [self.acknowledged, self.received].map(|it| it as f64 / 1e6);
            let rate = (total - before) as f64 / (now - at).as_secs_f64() / 1e3;
            let line =
                format!("{sent:.3} MB acknowledged, {received:.3} MB received, {rate:.0} kB/s");
            _ = io::Write::write_all(&mut io::stderr(), format!("{line}\x1b[K\r").as_bytes());
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        if self.shown.is_some() {
            _ = io::Write::write_all(&mut io::stderr(), b"\x1b[K");
        }
    }
}

impl Local for Pipe {
    fn on_record(&mut self, link: &mut Link, data: Vec<u8>) {
        if self.output.waiting.len() < MAX_UNWRITTEN {
            return self.append(&data);
        }
        self.dropped_records += 1;
        let count = self.dropped_records;
        let message = format_args!("dropped {count} plain records so far: the output is not read");
        link.node.warn("output", message);
    }

    fn on_message_event(&mut self, link: &mut Link, event: Event) -> Result<()> {
        match event {
            Event::Readable(_) => self.readable = true,
            Event::Outcome { len, outcome, .. } => match outcome {
                Outcome::Delivered => self.acknowledged += u64::from(len),
                Outcome::Refused(Refusal::PeerLacksMessages) => self.trouble(link, PLAIN_PEER)?,
                _ if self.wait.is_some() => bail!("a message of {len} bytes was {outcome}"),
                _ => log(format_args!(
                    "warning: a message of {len} bytes was {outcome}"
                )),
            },
            Event::PeerLostPlace(_) => {
                // To `listen`, the next `connect` is a peer that has lost its place.
                let unsettled = link.messages().status().unsettled > 0;
                if unsettled || self.wait.is_some() && !self.is_all_sent() {
                    self.break_stream(
                        link,
                        "the peer lost its place in mid-stream, as in a restart",
                    )?;
                }
            }
            // Messages that were given up before any came leave no hole in the output.
            Event::Gap { missed, .. } if self.received == 0 => {
                log(format_args!(
                    "warning: the peer gave up on {missed} earlier messages"
                ));
            }
            Event::Gap { .. } => {
                self.break_stream(link, "the peer gave up on some of its messages")?
            }
            Event::NewFlow { .. } if self.wait.is_some() && self.received > 0 => {
                self.break_stream(
                    link,
                    "the peer lost its place in mid-stream, and began again",
                )?;
            }
            Event::NewFlow { first: 1.., .. } if self.wait.is_none() => {
                self.break_stream(
                    link,
                    "the peer is in mid-stream, and the start went elsewhere",
                )?;
            }
            _ => {}
        }
        Ok(())
    }

    fn advance(&mut self, link: &mut Link) -> Result<bool> {
        match self.output_error.take() {
            // The reader of `listen`, such as `head`, has seen enough.
            Some(error) if error.kind() == ErrorKind::BrokenPipe && self.wait.is_none() => {
                return Ok(true);
            }
            Some(error) => return Err(error).context("cannot write to standard output"),
            None => self.write(link),
        }
        let (now, session) = (link.node.driver.now(), link.session());
        if self.wait.is_some() && !self.args.datagrams && session.is_none() {
            // With messages of its own, the next session begins by asking what the peer has waiting.
            link.messages();
        }
        self.show_progress(now);
        let status = |link: &Link| Some(link.node.driver.layer().get(link.peer)?.status());
        if let Some(session) = &session {
            self.send(link, session)?;
            self.doubt(link, session, status(link));
        }
        if self.wait.is_none()
            && let Some(Err(error)) = self.input.end.take_if(|end| end.is_err())
        {
            self.input.end = Some(Ok(()));
            log(format_args!("warning: {BadInput}: {error}"));
        }
        let settled = session.is_some_and(|session| self.is_settled(&session, status(link)));
        if !settled || link.node.driver.queued() > 0 {
            self.active_at = now;
            return Ok(false);
        } else if self.wait.is_none_or(|wait| now - self.active_at < wait) {
            return Ok(false);
        }
        self.input.end.take().transpose().context(BadInput)?;
        match self.dropped_records {
            0 => Ok(true),
            count => bail!("{count} plain records were dropped while the output was not read"),
        }
    }

    async fn ready(&mut self) {
        tokio::select! {
            () = self.input.fill(), if self.needs_input => self.needs_input = false,
            written = self.output.finish(), if self.output.is_writing() => {
                self.output_error = written.err();
            }
            () = async { tokio::time::sleep_until(self.due).await }, if self.held_back => {
                self.held_back = false;
            }
            else => std::future::pending().await,
        }
    }

    fn progress(&self) -> Option<String> {
        (!self.args.datagrams).then(|| format!("{} bytes were acknowledged", self.acknowledged))
    }

    async fn drain(&mut self) {
        while self.output.is_writing() && self.output.finish().await.is_ok() {
            self.output.write();
        }
    }
}

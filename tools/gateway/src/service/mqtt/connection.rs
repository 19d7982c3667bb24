//! One connection to the broker: TCP, TLS, CONNECT and the keep-alive.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytes::Buf;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Interval, MissedTickBehavior, timeout};
use tokio_rustls::TlsConnector;

use super::Broker;
use super::codec::{Codec, Connect, Incoming, Publish, Terms, Version};

const KEEP_ALIVE: u16 = 20;
const PATIENCE: Duration = Duration::from_secs(10);
const READ_LEN: usize = 1 << 16;
pub(super) const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub(super) struct Connection {
    /// What is written to it leaves during [`progress`](Self::progress).
    pub(super) codec: Codec,
    pub(super) terms: Terms,
    /// Whether the broker keeps retained messages.
    pub(super) retains: bool,
    stream: Box<dyn Stream>,
    needs_flush: bool,
    pings: Interval,
    /// Nothing has come since the last PINGREQ.
    is_silent: bool,
}

impl Connection {
    /// Tries MQTT 5 and a retained will, and does without what the broker says that it lacks.
    pub(super) async fn open(
        broker: &Broker,
        client_id: &str,
        mut will: Option<Publish>,
    ) -> Result<Self> {
        let mut version = broker.version.unwrap_or(Version::V5);
        loop {
            let attempt = async {
                let mut connection = Self::dial(broker, version).await?;
                connection.codec.connect(&Connect {
                    client_id,
                    keep_alive: KEEP_ALIVE,
                    login: (broker.login.as_ref()).map(|it| (it.0.as_str(), it.1.as_str())),
                    will: will.as_ref(),
                })?;
                loop {
                    match connection.codec.read()? {
                        Some(answer) => return anyhow::Ok((connection, answer)),
                        None => connection.progress(true).await?,
                    }
                }
            };
            let Ok(attempt) = timeout(PATIENCE, attempt).await else {
                bail!("the broker does not answer");
            };
            match (attempt?, &mut will) {
                ((mut connection, Incoming::Accepted(terms)), will) => {
                    connection.retains = will.as_ref().is_some_and(|will| will.retain);
                    connection.terms = terms;
                    connection.pings = pings(terms.keep_alive.unwrap_or(KEEP_ALIVE));
                    return Ok(connection);
                }
                ((_, Incoming::WrongVersion), _)
                    if broker.version.is_none() && version == Version::V5 =>
                {
                    version = Version::V311;
                }
                ((_, Incoming::NoRetain), Some(will)) if will.retain => will.retain = false,
                ((_, Incoming::WrongVersion), _) => bail!("the broker lacks this version of MQTT"),
                _ => bail!("the broker does not accept the connection"),
            }
        }
    }

    async fn dial(broker: &Broker, version: Version) -> Result<Self> {
        let tcp = TcpStream::connect((broker.host.as_str(), broker.port)).await?;
        tcp.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match broker.tls.clone() {
            None => Box::new(tcp),
            Some((config, name)) => {
                let tls = TlsConnector::from(config).connect(name, tcp).await?;
                let group = tls.get_ref().1.negotiated_key_exchange_group();
                let group = group.map(|it| tracing::field::debug(it.name()));
                tracing::info!(group, "TLS to the broker");
                Box::new(tls)
            }
        };
        Ok(Self {
            codec: Codec::new(version),
            terms: Terms::default(),
            retains: false,
            stream,
            needs_flush: false,
            pings: pings(KEEP_ALIVE),
            is_silent: false,
        })
    }

    /// Writes some of what is waiting or, if it `may_read`, reads some. Cancel safe.
    pub(super) async fn progress(&mut self, may_read: bool) -> Result<()> {
        std::future::poll_fn(|cx| self.poll_progress(cx, may_read)).await
    }

    fn poll_progress(&mut self, cx: &mut Context<'_>, may_read: bool) -> Poll<Result<()>> {
        if self.poll_write(cx)?.is_ready() {
            return Poll::Ready(Ok(()));
        }
        if may_read {
            self.codec.input.reserve(READ_LEN);
            let read = std::pin::pin!(self.stream.read_buf(&mut self.codec.input));
            if let Poll::Ready(len) = read.poll(cx)? {
                self.is_silent = false;
                return Poll::Ready(check(len > 0, "the broker closed the connection"));
            }
        }
        ready!(self.pings.poll_tick(cx));
        let was_silent = std::mem::replace(&mut self.is_silent, may_read);
        Poll::Ready(
            check(!was_silent || !may_read, "the broker has stopped answering")
                .and(self.codec.ping()),
        )
    }

    /// Ready when some bytes have been written.
    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let stream = Pin::new(&mut self.stream);
        if !self.codec.output.is_empty() {
            let len = ready!(stream.poll_write(cx, &self.codec.output))?;
            self.codec.output.advance(len);
            self.needs_flush = true;
            return Poll::Ready(check(len > 0, "the broker closed the connection"));
        } else if self.needs_flush {
            ready!(stream.poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Pending
    }

    /// Leaves without the will being published.
    pub(super) async fn close(mut self) {
        let closing = async {
            self.codec.disconnect()?;
            self.stream.write_all(&self.codec.output).await?;
            self.stream.shutdown().await?;
            // Closing with bytes unread would reset the connection, and could lose ours.
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await?;
            anyhow::Ok(())
        };
        _ = timeout(Duration::from_secs(1), closing).await;
    }
}

fn check(condition: bool, error: &'static str) -> Result<()> {
    ensure!(condition, error);
    Ok(())
}

fn pings(keep_alive: u16) -> Interval {
    let seconds = if keep_alive == 0 {
        KEEP_ALIVE
    } else {
        keep_alive.min(KEEP_ALIVE)
    };
    let period = Duration::from_secs(seconds.into()) / 2;
    let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    pings
}

//! Standard input and output to and from a connection.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hybrid_kem_tls::{Error, Incompatible, Session};
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::connection::Connection;

/// How long the last record, an alert, may wait for the socket or for its answer.
const LAST_WRITE: Duration = Duration::from_secs(2);

enum Socket {
    Tcp(TcpStream),
    Udp(UdpSocket),
}

impl Socket {
    async fn connect(is_udp: bool, address: SocketAddr) -> io::Result<Self> {
        if is_udp {
            let socket =
                UdpSocket::bind(pqlink_gateway::host::local_address_for(&[address])).await?;
            return socket.connect(address).await.map(|()| Self::Udp(socket));
        }
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true).map(|()| Self::Tcp(socket))
    }

    async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(it) => {
                it.async_io(tokio::io::Interest::READABLE, || it.try_read(buffer))
                    .await
            }
            Self::Udp(it) => it.recv(buffer).await,
        }
    }

    async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(it) => {
                it.async_io(tokio::io::Interest::WRITABLE, || it.try_write(bytes))
                    .await
            }
            Self::Udp(it) => it.send(bytes).await,
        }
    }
}

pub(super) async fn run(
    mut connection: Connection<'_>,
    address: SocketAddr,
    patience: Duration,
    wait: Duration,
) -> Result<()> {
    let began = Instant::now();
    let socket = timeout(patience, Socket::connect(connection.is_dtls(), address)).await;
    let socket = socket.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into()));
    let socket = socket.with_context(|| format!("cannot reach {address}"))?;
    let outcome = carry(&mut connection, &socket, began, patience, wait).await;
    connection.close();
    let elapsed = hybrid_kem_tls::Instant::ZERO + began.elapsed();
    _ = connection.advance(elapsed, None);
    let flush = async {
        while let Some(first) = connection.outgoing.front()
            && let Ok(len) = socket.write(first).await
        {
            connection.sent(len);
        }
    };
    _ = timeout(LAST_WRITE, flush).await;
    outcome.with_context(|| match connection.session {
        Some(_) => format!("the connection to {address} failed"),
        None => format!("the handshake with {address} failed"),
    })
}

async fn carry(
    connection: &mut Connection<'_>,
    socket: &Socket,
    began: Instant,
    patience: Duration,
    wait: Duration,
) -> Result<()> {
    let (mut input, mut unsent) = (read_input(), Vec::new());
    let (mut buffer, mut received) = (vec![0; 1 << 16], None);
    // Set once the input has ended, and put off by all data that arrives.
    let mut finish: Option<Instant> = None;
    // After a failed write, reading says why: with the server's alert, or with the end.
    let mut writable = true;
    // Whether close_notify has gone out over TCP, and the server's is awaited.
    let mut closing = false;
    loop {
        let (was_up, now) = (
            connection.session.is_some(),
            hybrid_kem_tls::Instant::ZERO + began.elapsed(),
        );
        let outcome = connection.advance(now, received.take().map(|len| &mut buffer[..len]));
        if let Some(session) = connection.session.filter(|_| !was_up) {
            announce(&session);
        }
        if !connection.incoming.is_empty() {
            finish = finish.map(|_| Instant::now() + wait);
            let mut output = io::stdout().lock();
            match output
                .write_all(&connection.incoming)
                .and_then(|()| output.flush())
            {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                written => written.context("cannot write to standard output")?,
            }
            connection.incoming.clear();
        }
        match outcome {
            Err(Error::Truncated) if closing => return unconfirmed(connection),
            outcome => outcome.map_err(explain)?,
        }
        if connection.closed_by_server {
            let all_sent =
                closing || writable && unsent.is_empty() && connection.outgoing.is_empty();
            ensure!(all_sent, "the server closed before it had all of the input");
            eprintln!("closed by the server");
            return Ok(());
        }
        if connection.outgoing.is_empty() && connection.takes_data() && !unsent.is_empty() {
            unsent.drain(..connection.send(&unsent)?);
        }

        let first = connection.outgoing.front().filter(|_| writable);
        let wants_input =
            connection.takes_data() && connection.outgoing.is_empty() && unsent.is_empty();
        let timer = connection
            .next_deadline()
            .map(|at| began + (at - hybrid_kem_tls::Instant::ZERO));
        let sleep = |until: Option<Instant>| sleep_until(until.unwrap_or(began));
        tokio::select! {
            biased;
            len = socket.write(first.map_or(&[], |it| it)), if first.is_some() => match len {
                Ok(len) => connection.sent(len),
                Err(error) if is_mere_icmp(connection, &error) => {}
                Err(error) if connection.is_dtls() => return Err(error.into()),
                Err(_) => writable = false,
            },
            () = sleep(Some(began + patience)), if connection.session.is_none() => {
                return Err(explain(Error::TimedOut));
            }
            piece = input.recv(), if wants_input && finish.is_none() => match piece {
                Some(piece) => unsent = piece.context("cannot read standard input")?,
                None => finish = Some(Instant::now() + wait),
            },
            len = socket.read(&mut buffer) => match len {
                Ok(len) => {
                    // A long record on a slow link is data on its way.
                    finish = finish.map(|at| if connection.is_dtls() { at } else { Instant::now() + wait });
                    received = Some(len);
                }
                Err(error) if is_mere_icmp(connection, &error) => {}
                Err(_) if closing => return unconfirmed(connection),
                Err(error) => return Err(error.into()),
            },
            () = sleep(timer), if timer.is_some() => {}
            () = sleep(finish), if finish.is_some() && (wants_input || closing) => {
                if connection.is_dtls() {
                    return Ok(());
                } else if std::mem::replace(&mut closing, true) {
                    return unconfirmed(connection);
                }
                connection.close();
                finish = Some(Instant::now() + wait.max(LAST_WRITE));
            }
        }
    }
}

/// Anyone can forge "port unreachable", so it does not end a DTLS session that is up.
fn is_mere_icmp(connection: &Connection<'_>, error: &io::Error) -> bool {
    connection.is_dtls()
        && connection.session.is_some()
        && error.kind() == ErrorKind::ConnectionRefused
}

/// The server has not answered the client's close with its own.
fn unconfirmed(connection: &Connection<'_>) -> Result<()> {
    ensure!(
        !connection.is_inside_record(),
        "the server's data stops in the middle of a record"
    );
    eprintln!("warning: the server did not confirm the close, so it may have had more to send");
    Ok(())
}

fn read_input() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 14];
        loop {
            let piece = match io::stdin().read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.map(|len| buffer[..len].to_vec()),
            };
            if sender.blocking_send(piece).is_err() {
                return;
            }
        }
    });
    receiver
}

fn announce(session: &Session<'_>) {
    let alpn = session
        .alpn
        .map(|it| format!(", for {}", it.escape_ascii()));
    let id = session
        .has_connection_id
        .then_some(", with a connection id");
    let (alpn, id) = (alpn.unwrap_or_default(), id.unwrap_or_default());
    eprintln!(
        "up under {} and {}{alpn}{id}",
        session.group, session.cipher
    );
}

/// The client's words, with the option that bears on them.
fn explain(error: Error) -> anyhow::Error {
    use hybrid_kem_tls::CertificateError::{BadSignature, UnknownIssuer, WrongName};
    let hint = match error {
        Error::Certificate(WrongName) => "; --name gives the name to look for",
        Error::Certificate(UnknownIssuer | BadSignature) => {
            "; --ca must hold the server's root, and the server must send its intermediates"
        }
        Error::Incompatible(Incompatible::PskRefused) => "; it may not know the --psk-identity",
        Error::HandshakeBuffer => "; a device needs a larger --handshake-buffer for this server",
        Error::RecordBuffer => "; a device needs a larger --record-buffer for this server",
        _ => "",
    };
    anyhow!("{error}{hint}")
}

//! The network side: a UDP socket, or a serial port with COBS frames.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::path::Path;
use std::sync::mpsc::SyncSender;
use std::thread;

use anyhow::{Context, Result};
use hybrid_kem::Address;
use serial2::SerialPort;

use super::pump::Input;

/// No datagram is longer, even with COBS's overhead of one byte in 254.
const MAX_FRAME: usize = 66_000;

pub(crate) enum Transport {
    Udp(UdpSocket),
    Serial(SerialPort, String),
}

impl Transport {
    pub(crate) fn udp(address: SocketAddr, inputs: SyncSender<Input>) -> Result<Self> {
        read_socket(address, inputs, |from, bytes| {
            Input::Datagram(from.into(), bytes)
        })
        .map(Self::Udp)
    }

    pub(crate) fn serial(path: &Path, baud: u32, inputs: SyncSender<Input>) -> Result<Self> {
        let mut port = SerialPort::open(path, baud)
            .with_context(|| format!("cannot open {}", path.display()))?;
        // Enough for the longest frame at 9600 baud.
        port.set_write_timeout(std::time::Duration::from_secs(90))?;
        let mut reader = BufReader::new(port.try_clone()?);
        thread::spawn(move || {
            let mut frame = Vec::new();
            loop {
                let room = (MAX_FRAME - frame.len()) as u64;
                let input = match reader.by_ref().take(room).read_until(0, &mut frame) {
                    Err(error) if error.kind() == ErrorKind::TimedOut => continue,
                    Err(error) => Input::Failed(error),
                    Ok(0) => Input::Failed(io::Error::other("the serial port was closed")),
                    // Line noise is no datagram, and the next zero byte starts afresh.
                    Ok(_) => match cobs::decode_vec(&std::mem::take(&mut frame)) {
                        Ok(bytes) if !bytes.is_empty() => Input::Datagram(Address::None, bytes),
                        _ => continue,
                    },
                };
                if inputs.send(input).is_err() {
                    return;
                }
            }
        });
        Ok(Self::Serial(port, path.display().to_string()))
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Udp(socket) => socket
                .local_addr()
                .map(|address| address.to_string())
                .unwrap_or_default(),
            Self::Serial(_, name) => name.clone(),
        }
    }

    pub(crate) fn send(&self, to: Address, datagram: &[u8]) -> io::Result<()> {
        match self {
            Self::Udp(socket) => socket
                .send_to(datagram, to.ip().ok_or(ErrorKind::InvalidInput)?)
                .map(drop),
            // The first zero ends whatever noise the line has left at the receiver.
            Self::Serial(port, _) => {
                port.write_all(&[&[0], &*cobs::encode_vec(datagram), &[0]].concat())
            }
        }
    }
}

/// Binds a socket, and starts a thread that turns what it receives into inputs.
pub(crate) fn read_socket(
    address: SocketAddr,
    inputs: SyncSender<Input>,
    wrap: fn(SocketAddr, Vec<u8>) -> Input,
) -> Result<UdpSocket> {
    let socket = UdpSocket::bind(address).with_context(|| format!("cannot bind {address}"))?;
    let reader = socket.try_clone()?;
    thread::spawn(move || {
        let mut buffer = vec![0; MAX_FRAME];
        loop {
            let input = match reader.recv_from(&mut buffer) {
                Ok((len, from)) => wrap(from, buffer[..len].to_vec()),
                // An ICMP error is not authentic, so it ends nothing.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ConnectionRefused
                            | ErrorKind::ConnectionReset
                            | ErrorKind::Interrupted
                    ) =>
                {
                    continue;
                }
                Err(error) => Input::Failed(error),
            };
            if inputs.send(input).is_err() {
                return;
            }
        }
    });
    Ok(socket)
}

/// Any port that reaches these peers, on loopback if they all are.
pub(crate) fn local_address_for(peers: &[SocketAddr]) -> SocketAddr {
    let loopback = peers.iter().all(|peer| peer.ip().is_loopback());
    let ip: IpAddr = match (peers.iter().any(SocketAddr::is_ipv6), loopback) {
        (false, true) => Ipv4Addr::LOCALHOST.into(),
        (false, false) => Ipv4Addr::UNSPECIFIED.into(),
        (true, true) => Ipv6Addr::LOCALHOST.into(),
        (true, false) => Ipv6Addr::UNSPECIFIED.into(),
    };
    (ip, 0).into()
}

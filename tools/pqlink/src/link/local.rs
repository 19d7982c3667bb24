//! The local side: where data comes from and goes to.

use std::io::{self, BufRead, ErrorKind, Write};
use std::net::{SocketAddr, UdpSocket};
use std::sync::mpsc::{Sender, SyncSender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::pump::Input;
use super::transport::{local_address_for, read_socket};

pub(super) enum Local {
    /// Standard input is read only when asked, so that it waits while the link is down.
    Stdio {
        requests: Sender<usize>,
        asked: bool,
    },
    Echo,
    /// Records go to whoever sent last.
    Tunnel {
        socket: UdpSocket,
        client: Option<SocketAddr>,
    },
    /// The socket is not connected, since an ICMP error would then fail its next read.
    Service {
        socket: UdpSocket,
        service: SocketAddr,
    },
}

impl Local {
    pub(super) fn stdio(kbit_per_second: u32, inputs: SyncSender<Input>) -> Self {
        let (requests, asked) = channel();
        thread::spawn(move || {
            let (mut stdin, mut due) = (io::stdin().lock(), Instant::now());
            for most in asked {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let data = match read_some(&mut stdin, most) {
                    Ok(data) if !data.is_empty() => data,
                    end => {
                        _ = inputs.send(Input::End(end.err()));
                        return;
                    }
                };
                let bits = 8 * (data.len() + hybrid_kem::OVERHEAD) as u64;
                due = due.max(Instant::now())
                    + Duration::from_micros(1000 * bits / u64::from(kbit_per_second));
                if inputs.send(Input::Stream(data)).is_err() {
                    return;
                }
            }
        });
        Self::Stdio {
            requests,
            asked: false,
        }
    }

    pub(super) fn tunnel(address: SocketAddr, inputs: SyncSender<Input>) -> Result<Self> {
        let socket = read_socket(address, inputs, Input::Local)?;
        eprintln!("listening on {}", socket.local_addr()?);
        Ok(Self::Tunnel {
            socket,
            client: None,
        })
    }

    pub(super) fn service(service: SocketAddr, inputs: SyncSender<Input>) -> Result<Self> {
        let socket = read_socket(local_address_for(&[service]), inputs, Input::Local)?;
        Ok(Self::Service { socket, service })
    }

    /// Asks for up to `most` bytes of standard input, unless a request is open.
    pub(super) fn ask(&mut self, most: usize) {
        if let Self::Stdio { requests, asked } = self
            && !std::mem::replace(asked, true)
        {
            _ = requests.send(most);
        }
    }

    /// Notes that data has come, from this address or from standard input. Returns whether it may
    /// enter the link.
    pub(super) fn admit(&mut self, from: Option<SocketAddr>) -> bool {
        match self {
            Self::Stdio { asked, .. } => *asked = false,
            Self::Tunnel { client, .. } => *client = from,
            Self::Service { service, .. } => return from == Some(*service),
            Self::Echo => {}
        }
        true
    }

    pub(super) fn deliver(&self, data: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdio { .. } => {
                let mut stdout = io::stdout().lock();
                stdout.write_all(data).and_then(|()| stdout.flush())
            }
            // A program that is down loses datagrams, as it would without the tunnel.
            Self::Tunnel {
                socket,
                client: Some(to),
            }
            | Self::Service {
                socket,
                service: to,
            } => {
                _ = socket.send_to(data, to);
                Ok(())
            }
            Self::Tunnel { client: None, .. } | Self::Echo => Ok(()),
        }
    }
}

/// Up to `most` bytes, or none at the end.
fn read_some(input: &mut impl BufRead, most: usize) -> io::Result<Vec<u8>> {
    loop {
        match input.fill_buf() {
            Ok(waiting) => {
                let data = waiting[..waiting.len().min(most)].to_vec();
                input.consume(data.len());
                return Ok(data);
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) =>
            {
                thread::sleep(Duration::from_millis(10));
            }
            Err(error) => return Err(error),
        }
    }
}

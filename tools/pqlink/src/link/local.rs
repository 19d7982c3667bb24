//! The local side: where data comes from and goes to.

use std::io::{self, BufRead, Write};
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
    /// Records go to `peer`: a fixed service, or whoever sent last.
    Udp {
        socket: UdpSocket,
        peer: Option<SocketAddr>,
    },
}

impl Local {
    pub(super) fn stdio(kbit_per_second: u32, inputs: SyncSender<Input>) -> Self {
        let (requests, asked) = channel();
        thread::spawn(move || {
            let (mut stdin, mut due) = (io::stdin().lock(), Instant::now());
            for most in asked {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                // An input that cannot be read, as under `nohup`, has ended.
                let waiting = stdin.fill_buf().unwrap_or_default();
                let data = waiting[..waiting.len().min(most)].to_vec();
                stdin.consume(data.len());
                let bits = 8 * (data.len() + hybrid_kem::OVERHEAD) as u64;
                due = due.max(Instant::now())
                    + Duration::from_micros(1000 * bits / u64::from(kbit_per_second));
                if data.is_empty() {
                    _ = inputs.send(Input::End);
                    return;
                } else if inputs.send(Input::Stream(data)).is_err() {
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
        Ok(Self::Udp { socket, peer: None })
    }

    pub(super) fn service(service: SocketAddr, inputs: SyncSender<Input>) -> Result<Self> {
        let socket = read_socket(local_address_for(&[service]), inputs, Input::Local)?;
        // Only the service may send into the link.
        socket.connect(service)?;
        Ok(Self::Udp {
            socket,
            peer: Some(service),
        })
    }

    /// Asks for up to `most` bytes of standard input, unless a request is open.
    pub(super) fn ask(&mut self, most: usize) {
        if let Self::Stdio { requests, asked } = self
            && !std::mem::replace(asked, true)
        {
            _ = requests.send(most);
        }
    }

    /// Notes that data has come, from this address or from standard input.
    pub(super) fn heard(&mut self, from: Option<SocketAddr>) {
        match self {
            Self::Stdio { asked, .. } => *asked = false,
            Self::Udp { peer, .. } => *peer = from,
            Self::Echo => {}
        }
    }

    pub(super) fn deliver(&self, data: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdio { .. } => {
                let mut stdout = io::stdout().lock();
                stdout.write_all(data).and_then(|()| stdout.flush())
            }
            // A service that is down loses datagrams, as it would without the tunnel.
            Self::Udp {
                socket,
                peer: Some(peer),
            } => {
                _ = socket.send_to(data, peer);
                Ok(())
            }
            Self::Udp { peer: None, .. } | Self::Echo => Ok(()),
        }
    }
}

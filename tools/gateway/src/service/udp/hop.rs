//! One socket between the gateway and a UDP service.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;

use hybrid_kem::NodeId;
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::metrics::Metrics;

/// What the kernel is asked to hold of a burst of downlinks.
const KERNEL_BUFFER_LEN: usize = 4 << 20;

/// A datagram from the service, and the device whose own socket it came to, if any.
pub(super) type Arrival = (Option<NodeId>, Vec<u8>);

pub(super) struct Hop {
    socket: Arc<UdpSocket>,
    service: SocketAddr,
    is_connected: bool,
    receiver: JoinHandle<()>,
}

impl Hop {
    pub(super) fn open(
        (bind, service): (SocketAddr, SocketAddr),
        peer: Option<NodeId>,
        arrivals: mpsc::Sender<Arrival>,
        metrics: Arc<Metrics>,
    ) -> io::Result<Self> {
        let socket = std::net::UdpSocket::bind(bind)?;
        // Only a connected socket learns that the port is closed. With no route yet, it cannot be one.
        let is_connected = socket.connect(service).is_ok();
        // The system may grant less, and what it then drops is counted.
        _ = SockRef::from(&socket).set_recv_buffer_size(KERNEL_BUFFER_LEN);
        socket.set_nonblocking(true)?;
        metrics.kernel_drops.watch(&socket, "service");
        let socket = Arc::new(UdpSocket::from_std(socket)?);
        let receiver = receive(socket.clone(), service, peer, arrivals, metrics);
        Ok(Self {
            socket,
            service,
            is_connected,
            receiver: tokio::spawn(receiver),
        })
    }

    pub(super) fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Returns whether the system took the datagram, and knows of nothing in its way.
    pub(super) fn send(&self, datagram: &[u8]) -> bool {
        // tokio's own calls refuse until the runtime has seen a new socket.
        let socket = SockRef::from(&*self.socket);
        let sent = match self.is_connected {
            true => socket.send(datagram),
            false => socket.send_to(datagram, &self.service.into()),
        };
        // On loopback a closed port is known at once.
        let is_loopback = self.service.ip().is_loopback();
        sent.is_ok() && (!is_loopback || matches!(socket.take_error(), Ok(None)))
    }
}

impl Drop for Hop {
    fn drop(&mut self) {
        self.receiver.abort();
    }
}

async fn receive(
    socket: Arc<UdpSocket>,
    service: SocketAddr,
    peer: Option<NodeId>,
    arrivals: mpsc::Sender<Arrival>,
    metrics: Arc<Metrics>,
) {
    thread_local! {
        /// Shared, since there may be a socket for each device.
        static BUFFER: std::cell::RefCell<Vec<u8>> = vec![0; 1 << 16].into();
    }
    while let Ok(ready) = socket.ready(Interest::READABLE | Interest::ERROR).await {
        if ready.is_error() {
            _ = socket.try_io(Interest::ERROR, || {
                Err::<(), _>(ErrorKind::WouldBlock.into())
            });
            metrics
                .uplink_drops
                .inc_by(matches!(socket.take_error(), Ok(Some(_))).into());
        }
        let received = BUFFER.with_borrow_mut(|buffer| {
            let (len, from) = socket.try_recv_from(buffer)?;
            io::Result::Ok((from == service).then(|| buffer[..len].to_vec()))
        });
        match received {
            Ok(Some(datagram)) => _ = arrivals.send((peer, datagram)).await,
            // Only the service may speak to devices.
            Ok(None) => metrics.on_malformed_downlink(),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // An ICMP message, which says that an earlier datagram was lost.
            Err(_) => metrics.uplink_drops.inc(),
        }
        tokio::task::coop::consume_budget().await;
    }
}

//! The datagrams that the kernel has dropped at our sockets, for want of room. Only Linux tells.

use std::collections::HashMap;
use std::net::UdpSocket;
use std::sync::Mutex;

use prometheus::{IntCounter, IntCounterVec};

pub(crate) struct KernelDrops {
    counters: IntCounterVec,
    /// By inode: each socket's counter, and its drops so far.
    sockets: Mutex<HashMap<u64, (IntCounter, u64)>>,
}

impl KernelDrops {
    /// Beyond this the sockets that have closed are looked for, though nobody has asked for the metrics.
    const MAX_SOCKETS: usize = 1 << 17;

    pub(super) fn new(counters: IntCounterVec) -> Self {
        let sockets = Mutex::default();
        Self { counters, sockets }
    }

    pub(crate) fn watch(&self, socket: &UdpSocket, side: &str) {
        let Some((inode, mut sockets)) = inode(socket).zip(self.sockets.lock().ok()) else {
            return;
        };
        sockets.insert(inode, (self.counters.with_label_values(&[side]), 0));
        if sockets.len() == Self::MAX_SOCKETS {
            drop(sockets);
            self.update();
        }
    }

    /// Reads the tables that proc_net(5) describes, whose tenth column is the inode and last the drops.
    pub(super) fn update(&self) {
        let known = self
            .sockets
            .lock()
            .map(|it| Vec::from_iter(it.keys().copied()));
        let known = known.unwrap_or_default();
        let tables = ["/proc/net/udp", "/proc/net/udp6"].map(std::fs::read_to_string);
        let lines = tables.iter().flatten().flat_map(|table| table.lines());
        let drops = HashMap::<u64, u64>::from_iter(lines.filter_map(|line| {
            let mut columns = line.split_whitespace();
            Some((
                columns.nth(9)?.parse().ok()?,
                columns.next_back()?.parse().ok()?,
            ))
        }));
        let Ok(mut sockets) = self.sockets.lock() else {
            return;
        };
        for inode in known {
            match (drops.get(&inode), sockets.get_mut(&inode)) {
                (Some(&now), Some((counter, before))) => {
                    counter.inc_by(now.saturating_sub(*before));
                    *before = now.max(*before);
                }
                _ => _ = sockets.remove(&inode),
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn inode(socket: &UdpSocket) -> Option<u64> {
    Some(rustix::fs::fstat(socket).ok()?.st_ino)
}

#[cfg(not(target_os = "linux"))]
fn inode(_: &UdpSocket) -> Option<u64> {
    None
}

//! Paths to put between two commands. The command's own tests use them too.

use std::net::UdpSocket;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub(crate) enum Fate {
    Pass,
    Drop,
    /// It follows the next datagram in its direction.
    Delay,
    /// From this datagram on the dialler has another address, as when a NAT forgets it.
    Move,
}

pub(crate) struct Relay {
    pub(crate) address: String,
    stop: Arc<AtomicBool>,
}

impl Relay {
    /// `rule` is told whether a datagram is from the dialler.
    pub(crate) fn start(
        server: &str,
        rule: impl FnMut(bool, &[u8]) -> Fate + Send + 'static,
    ) -> Self {
        // The dialler's side, and then the server's side before and after a move.
        let sockets = Arc::new([(); 3].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap()));
        let (server, stop) = (server.parse().unwrap(), Arc::<AtomicBool>::default());
        let state = Arc::new(Mutex::new((rule, None, 1)));
        for side in 0..3 {
            let (sockets, state, stop) = (sockets.clone(), state.clone(), stop.clone());
            let timeout = Some(Duration::from_millis(200));
            sockets[side].set_read_timeout(timeout).unwrap();
            thread::spawn(move || {
                let (mut buffer, mut delayed) = (vec![0; 1 << 16], Vec::new());
                while !stop.load(Relaxed) {
                    let Ok((len, from)) = sockets[side].recv_from(&mut buffer) else {
                        continue;
                    };
                    let (rule, dialler, current) = &mut *state.lock().unwrap();
                    match rule(side == 0, &buffer[..len]) {
                        Fate::Drop => continue,
                        Fate::Delay => {
                            delayed.push(buffer[..len].to_vec());
                            continue;
                        }
                        Fate::Move => *current = 2,
                        Fate::Pass => {}
                    }
                    let (out, to) = match side {
                        0 => (*current, *dialler.insert(from)),
                        _ if side == *current => (0, dialler.unwrap()),
                        _ => continue,
                    };
                    let to = if side == 0 { server } else { to };
                    _ = sockets[out].send_to(&buffer[..len], to);
                    delayed
                        .drain(..)
                        .for_each(|it| _ = sockets[out].send_to(&it, to));
                }
            });
        }
        let address = sockets[0].local_addr().unwrap().to_string();
        Self { address, stop }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

/// Whether this is a fragment of a handshake message: FRAG in `docs/reference/protocol.md`.
pub(crate) fn is_fragment(datagram: &[u8]) -> bool {
    datagram.starts_with(&[0x04])
}

/// The names of two pseudo-terminals with a wire between them that takes ten bits' time for a byte.
#[cfg(target_os = "linux")]
pub(crate) fn null_modem(baud: u32) -> [String; 2] {
    use std::fs::File;
    use std::io::{Read, Write};

    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

    let ends = [(); 2].map(|()| {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let mut settings = tcgetattr(&master).unwrap();
        settings.make_raw();
        tcsetattr(&master, OptionalActions::Now, &settings).unwrap();
        let name = ptsname(&master, []).unwrap().into_string().unwrap();
        (File::from(master), name)
    });
    for direction in [[0, 1], [1, 0]] {
        let [mut from, mut to] = direction.map(|end| ends[end].0.try_clone().unwrap());
        thread::spawn(move || {
            let mut bytes = [0; 96];
            while let Ok(len @ 1..) = from.read(&mut bytes) {
                thread::sleep(Duration::from_secs(10 * len as u64) / baud);
                _ = to.write_all(&bytes[..len]);
            }
        });
    }
    ends.map(|(_, name)| name)
}

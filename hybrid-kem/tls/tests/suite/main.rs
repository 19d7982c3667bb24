//! The client against a scripted server and against rustls. OpenSSL is in the command's tests, and
//! wolfSSL in `cargo xtask check tls-wolfssl`.

mod chains;
mod conformance;
mod end;
mod hello;
mod loss;
mod network;
mod order;
mod pki;
mod server;
mod session;
mod sleep;
mod streams;
mod with_rustls;
mod with_wolfssl;

use hybrid_kem_tls::{Config, Error};

use self::end::{End, Memory, Transport};
use self::server::{Script, Server};

const PSK: [u8; 32] = [7; 32];

fn psk_config() -> Config<'static> {
    Config::psk(b"sensor", &PSK).unwrap()
}

/// Runs a handshake, after which the server sends data. Checks that the data arrives if and only
/// if nothing fails, and that the server is told of a failure.
#[track_caller]
fn attempt(transport: Transport, config: Config<'_>, script: Script) -> Result<(), Error> {
    let mut memory = Memory::new();
    let (mut end, mut server) = (
        End::new(transport, config, &mut memory),
        Server::new(transport, script),
    );
    end.settle(&mut server);
    if end.error.is_none() && !end.connected {
        end.now = end.now + std::time::Duration::from_secs(3600);
        end.settle(&mut server);
    }
    match end.error {
        None => assert_eq!(end.data, [server::GREETING]),
        Some(_) => assert!(end.data.is_empty(), "data despite {:?}", end.error),
    }
    assert!(server.data.is_empty());
    end.error.map_or(Ok(()), Err)
}

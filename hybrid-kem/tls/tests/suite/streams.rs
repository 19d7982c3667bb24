//! The two streams, on a socket that moves a few bytes at a time and often fails.

use std::collections::VecDeque;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use embedded_io::{ErrorKind, ErrorType};
use hybrid_kem_tls::provider::{Algorithms, AnyCipher, MlDsa44, MlKem768, X25519};
use hybrid_kem_tls::tls::{Client, StreamError, asynch, blocking};
use hybrid_kem_tls::{Error, Incompatible};

use crate::end::{Memory, Peer, random};
use crate::pki::{Algorithm, Pki, chain_config};
use crate::with_rustls::Rustls;

type Device = Algorithms<MlKem768, X25519, AnyCipher, MlDsa44>;

struct Socket {
    server: Rustls,
    down: VecDeque<u8>,
    calls: usize,
}

impl Socket {
    fn new(pki: &Pki, down: &[u8]) -> Self {
        let (server, down) = (Rustls::hybrid(pki), down.to_vec().into());
        Self {
            server,
            down,
            calls: 0,
        }
    }

    fn quota(&mut self, len: usize) -> Result<usize, ErrorKind> {
        self.calls += 1;
        match self.calls % 5 {
            0 => Err(ErrorKind::TimedOut),
            _ => Ok(len.min(1 + self.calls % 97)),
        }
    }
}

impl ErrorType for Socket {
    type Error = ErrorKind;
}

impl embedded_io::Read for Socket {
    fn read(&mut self, out: &mut [u8]) -> Result<usize, ErrorKind> {
        let len = self.quota(out.len())?;
        Ok(std::io::Read::read(&mut self.down, &mut out[..len]).unwrap())
    }
}

impl embedded_io::Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        let len = self.quota(bytes.len())?;
        // The server's heap is not the client's.
        allocation_counter::opt_out(|| {
            self.down
                .extend(self.server.exchange(&bytes[..len]).concat())
        });
        Ok(len)
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

/// Where the blocking socket times out, this one never answers.
async fn or_hang(outcome: Result<usize, ErrorKind>) -> Result<usize, ErrorKind> {
    match outcome {
        Ok(len) => Ok(len),
        Err(_) => std::future::pending().await,
    }
}

impl embedded_io_async::Read for Socket {
    async fn read(&mut self, out: &mut [u8]) -> Result<usize, ErrorKind> {
        or_hang(embedded_io::Read::read(self, out)).await
    }
}

impl embedded_io_async::Write for Socket {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        or_hang(embedded_io::Write::write(self, bytes)).await
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

type Outcome<T> = Result<T, StreamError<ErrorKind>>;

fn retry<T>(mut call: impl FnMut() -> Outcome<T>) -> Outcome<T> {
    loop {
        match call() {
            Err(StreamError::Io(ErrorKind::TimedOut)) => {}
            outcome => return outcome,
        }
    }
}

/// Drops the future at its first wait.
fn once<T>(future: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => Err(StreamError::Io(ErrorKind::TimedOut)),
    }
}

macro_rules! conversation {
    ($name:ident, $module:ident, $io:ident, $wait:path) => {
        #[test]
        fn $name() {
            use $io::{Read, Write};
            let (pki, mut memory) = (Pki::new(Algorithm::MlDsa44, true), Memory::new());
            let (anchors, socket) = ([&pki.root[..]], Socket::new(&pki, &[]));
            let heap = allocation_counter::measure(|| {
                let (config, mut out) = (chain_config(&anchors), [0; 64]);
                let client = Client::new(
                    Device::default(),
                    config,
                    &mut memory.buffer,
                    &mut memory.record,
                    &mut random(),
                );
                let mut stream = $module::Stream::new(client.unwrap(), socket, &mut out);
                let data: [u8; 3000] = std::array::from_fn(|i| (i % 251) as u8);
                let (mut sent, mut echo, mut received) = (0, [0; 3001], 0);
                while sent < data.len() {
                    sent += retry(|| $wait(stream.write(&data[sent..]))).unwrap();
                }
                retry(|| $wait(stream.close())).unwrap();
                while let len @ 1.. = retry(|| $wait(stream.read(&mut echo[received..]))).unwrap() {
                    received += len;
                }
                assert_eq!(echo[..received], data);
                assert_eq!(
                    retry(|| $wait(stream.write(b"x"))),
                    Err(StreamError::Closed)
                );
            });
            assert_eq!(heap.count_total, 0);
        }
    };
}

conversation!(
    blocking_calls_can_time_out_and_use_no_heap,
    blocking,
    embedded_io,
    std::convert::identity
);
conversation!(
    futures_can_be_dropped_and_use_no_heap,
    asynch,
    embedded_io_async,
    once
);

#[test]
fn an_early_end_and_another_protocol_are_named() {
    let pki = Pki::new(Algorithm::MlDsa44, false);
    let anchors = [&pki.root[..]];
    for (down, error) in [
        (&b""[..], Error::Truncated),
        (b"HTTP/1.1 400", Incompatible::NotTls.into()),
    ] {
        let (mut memory, mut out) = (Memory::new(), [0; 512]);
        let client = Client::new(
            Device::default(),
            chain_config(&anchors),
            &mut memory.buffer,
            &mut memory.record,
            &mut random(),
        );
        let mut stream = blocking::Stream::new(client.unwrap(), Socket::new(&pki, down), &mut out);
        let outcome = retry(|| embedded_io::Read::read(&mut stream, &mut [0; 8]));
        assert_eq!(outcome, Err(StreamError::Tls(error)));
    }
}

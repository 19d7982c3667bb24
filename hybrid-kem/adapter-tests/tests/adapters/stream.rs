use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::task::Poll;

use hybrid_kem::adapter::stream::{Framed, StreamError};
use hybrid_kem::adapter::{Channel, Clock, Error, Polled, Port, Pump, Transport};
use hybrid_kem::{Address, Instant};
use rand_chacha::ChaCha20Rng;
use rand_core::{Rng, TryCryptoRng, TryRng};

use crate::{MTU, attempt, links, rng, survive_cancellation};

type Wire = Rc<RefCell<VecDeque<u8>>>;

/// One end of a line that moves a few bytes at a time and, when async, often none.
struct Uart {
    rx: Wire,
    tx: Wire,
    dice: ChaCha20Rng,
}

fn line(seed: u64) -> [Uart; 2] {
    let (a, b) = (Wire::default(), Wire::default());
    [(a.clone(), b.clone()), (b, a)].map(|(rx, tx)| Uart {
        rx,
        tx,
        dice: rng(seed),
    })
}

impl Uart {
    fn some_of(&mut self, len: usize) -> usize {
        len.min(1 + self.dice.next_u32() as usize % 40)
    }

    async fn stall(&mut self, reading: bool) {
        poll_fn(|_| {
            let empty = reading && self.rx.borrow().is_empty();
            match empty || self.dice.next_u32().is_multiple_of(3) {
                true => Poll::Pending,
                false => Poll::Ready(()),
            }
        })
        .await
    }
}

impl embedded_io::ErrorType for Uart {
    type Error = Infallible;
}

impl embedded_io::ReadReady for Uart {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(!self.rx.borrow().is_empty())
    }
}

impl embedded_io::Read for Uart {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        let len = self.some_of(buffer.len());
        Ok(std::io::Read::read(&mut *self.rx.borrow_mut(), &mut buffer[..len]).unwrap())
    }
}

impl embedded_io::Write for Uart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        let len = self.some_of(bytes.len());
        self.tx.borrow_mut().extend(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

impl embedded_io_async::Read for Uart {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        self.stall(true).await;
        embedded_io::Read::read(self, buffer)
    }
}

impl embedded_io_async::Write for Uart {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        self.stall(false).await;
        embedded_io::Write::write(self, bytes)
    }

    async fn flush(&mut self) -> Result<(), Infallible> {
        self.stall(false).await;
        Ok(())
    }
}

/// Time stands still, so a lost byte is never made good by a resend.
struct Frozen;

impl Clock for Frozen {
    fn now(&self) -> Instant {
        Instant::ZERO
    }

    async fn wait_until(&self, deadline: Instant) {
        if deadline > Instant::ZERO {
            pending().await
        }
    }
}

fn frames(line: &mut Framed<Uart>, room: usize) -> Vec<Vec<u8>> {
    let mut buffer = vec![0; room];
    let mut next = |_| {
        let (_, len) = line.try_receive(&mut buffer).unwrap()?;
        Some(buffer[..len].to_vec())
    };
    (0..100).filter_map(&mut next).collect()
}

#[test]
fn frames_agree_with_the_cobs_crate() {
    let mut dice = rng(1);
    for (len, zero_in) in (1..800).flat_map(|len| [1, 4, 300, u32::MAX].map(|odds| (len, odds))) {
        let byte = |_| match dice.next_u32() % zero_in {
            0 => 0,
            number => number as u8 | 1,
        };
        let datagram: Vec<u8> = (0..len).map(byte).collect();
        let [near, far] = line(len);
        let mut near = Framed::new(near);
        assert_eq!(near.try_send(Address::None, &datagram), Ok(true));
        let written = Vec::from(far.rx.take());
        let [0, body @ .., 0] = &written[..] else {
            panic!("{written:?} is not between zeros");
        };
        assert!(!body.contains(&0));
        assert_eq!(cobs::decode_vec(body).unwrap(), datagram);

        far.tx.borrow_mut().extend(cobs::encode_vec(&datagram));
        far.tx.borrow_mut().push_back(0);
        assert_eq!(frames(&mut near, datagram.len()), [datagram]);
    }
}

#[test]
fn the_frame_after_noise_or_a_long_frame_arrives() {
    for seed in 0..300 {
        let [near, far] = line(seed);
        let mut noise = vec![0; seed as usize * 7];
        rng(seed).fill_bytes(&mut noise);
        near.tx.borrow_mut().extend(noise);
        let (mut near, mut far) = (Framed::new(near), Framed::new(far));
        near.try_send(Address::None, &[9; 65]).unwrap();
        near.try_send(Address::None, &[8; 64]).unwrap();
        let frames = frames(&mut far, 64);
        assert_eq!(frames.last().unwrap(), &[8; 64]);
        assert!(!frames.contains(&vec![9; 64]), "a long frame was cut short");
    }
}

#[test]
fn endless_noise_does_not_hold_the_caller() {
    let [near, far] = line(0);
    far.tx.borrow_mut().extend([0xff; 100_000]);
    assert_eq!(Framed::new(near).try_receive(&mut [0; 64]), Ok(None));
    assert!(far.tx.borrow().len() > 90_000);
}

#[test]
fn the_end_of_the_stream_is_an_error() {
    struct Ended;
    impl embedded_io::ErrorType for Ended {
        type Error = Infallible;
    }
    impl embedded_io_async::Read for Ended {
        async fn read(&mut self, _: &mut [u8]) -> Result<usize, Infallible> {
            Ok(0)
        }
    }
    impl embedded_io_async::Write for Ended {
        async fn write(&mut self, _: &[u8]) -> Result<usize, Infallible> {
            Ok(0)
        }
        async fn flush(&mut self) -> Result<(), Infallible> {
            Ok(())
        }
    }
    let mut line = Framed::new(Ended);
    let received = attempt(1, line.receive(&mut [0; 8]));
    assert_eq!(received, Some(Err(StreamError::Closed)));
    let sent = attempt(1, line.send(Address::None, b"x"));
    assert_eq!(sent, Some(Err(StreamError::Closed)));
}

#[test]
fn a_channel_may_be_cancelled_at_any_byte() {
    for seed in 0..8 {
        let ([mut a, mut b], [near, far]) = (links(Address::None), line(seed));
        let [rx_a, tx_a, rx_b, tx_b] = &mut [[0; MTU]; 4];
        let device = Channel::new(&mut a, Framed::new(near), Frozen, rx_a, tx_a);
        let gateway = Channel::new(&mut b, Framed::new(far), Frozen, rx_b, tx_b);
        survive_cancellation(seed, [device, gateway], || ());
    }
}

#[test]
fn a_failed_generator_is_reported_and_rested() {
    struct Dead;
    impl TryRng for Dead {
        type Error = std::fmt::Error;
        fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
            Err(std::fmt::Error)
        }
        fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
            Err(std::fmt::Error)
        }
        fn try_fill_bytes(&mut self, _: &mut [u8]) -> Result<(), Self::Error> {
            Err(std::fmt::Error)
        }
    }
    impl TryCryptoRng for Dead {}

    let ([mut link, _], [near, far]) = (links(Address::None), line(0));
    let [rx, tx] = &mut [[0; MTU]; 2];
    let (mut pump, mut port, node) = (Pump::new(rx, tx), Framed::new(near), link.endpoint_mut());
    let (start, later) = (Instant::ZERO, Instant::from_millis(1000));
    let first = pump.poll(node, &mut port, start, &mut Dead);
    assert!(matches!(first, Err(Error::Random(_))), "{first:?}");
    let second = pump.poll(node, &mut port, start, &mut Dead);
    assert!(matches!(second, Ok(Polled::Idle)), "{second:?}");
    assert!(pump.next_deadline(node).is_some_and(|at| at <= later));
    assert!(far.rx.borrow().is_empty(), "it dialled without randomness");

    let mut noise = rng(0);
    for _ in 0..4 {
        pump.poll(node, &mut port, later, &mut noise).unwrap();
    }
    assert!(!far.rx.borrow().is_empty(), "it never dialled");

    // A clock that begins again after a sleep does not prolong the rest.
    let mut pump = Pump::new(rx, tx);
    let ([mut before, _], [mut after, _]) = (links(Address::None), links(Address::None));
    let uptime = Instant::from_millis(1 << 30);
    assert!(
        pump.poll(before.endpoint_mut(), &mut port, uptime, &mut Dead)
            .is_err()
    );
    pump.poll(after.endpoint_mut(), &mut port, start, &mut noise)
        .unwrap();
    assert!(!after.endpoint().has_work());
}

#[test]
fn a_pump_is_idle_only_once_the_line_is_empty() {
    let ([_, mut link], [near, far]) = (links(Address::None), line(0));
    far.tx.borrow_mut().extend([1; 5000]);
    let [rx, tx] = &mut [[0; MTU]; 2];
    let (mut pump, mut port, node) = (Pump::new(rx, tx), Framed::new(near), link.endpoint_mut());
    let mut is_idle = |_| {
        let polled = pump.poll(node, &mut port, Instant::ZERO, &mut rng(0));
        matches!(polled, Ok(Polled::Idle))
    };
    assert!((0..10).any(&mut is_idle));
    assert!(far.tx.borrow().is_empty());
}

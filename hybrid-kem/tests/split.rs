//! Datagrams over frames of 20 to 63 bytes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use hybrid_kem::adapter::split::Split;
use hybrid_kem::adapter::{Port, Transport};
use hybrid_kem::{Address, Medium};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

type Air = Rc<RefCell<VecDeque<(Address, Vec<u8>)>>>;

/// Hears its own frames, as from the address that they were sent to. It is busy for every other one.
#[derive(Default)]
struct Radio {
    air: Air,
    busy: bool,
}

impl Port for Radio {
    type Error = ();

    fn try_send(&mut self, to: Address, frame: &[u8]) -> Result<bool, ()> {
        self.busy = !self.busy;
        if !self.busy {
            self.air.borrow_mut().push_back((to, frame.to_vec()));
        }
        Ok(!self.busy)
    }

    fn try_receive(&mut self, buffer: &mut [u8]) -> Result<Option<(Address, usize)>, ()> {
        let frame = self.air.borrow_mut().pop_front();
        Ok(frame.map(|(from, frame)| {
            buffer[..frame.len()].copy_from_slice(&frame);
            (from, frame.len())
        }))
    }
}

impl Transport for Radio {
    type Error = ();

    async fn send(&mut self, to: Address, frame: &[u8]) -> Result<(), ()> {
        poll_fn(|_| match self.try_send(to, frame) {
            Ok(false) => Poll::Pending,
            outcome => Poll::Ready(outcome.map(drop)),
        })
        .await
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> Result<(Address, usize), ()> {
        poll_fn(|_| {
            self.try_receive(buffer)
                .transpose()
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Polls a future once and drops it, as a `select` that always loses does.
fn poll_once<T>(future: impl Future<Output = Result<T, ()>>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => Some(outcome.unwrap()),
        Poll::Pending => None,
    }
}

struct Bench {
    split: Split<Radio>,
    air: Air,
    buffer: [u8; 200],
    asynchronous: bool,
}

impl Bench {
    fn new(frame_size: u16, asynchronous: bool) -> Self {
        let radio = Radio::default();
        Self {
            air: radio.air.clone(),
            split: Split::new(radio, Medium::BLE.with_frame_size(frame_size)),
            buffer: [0; 200],
            asynchronous,
        }
    }

    fn frames(&mut self, to: Address, datagram: &[u8]) -> Vec<(Address, Vec<u8>)> {
        match self.asynchronous {
            true => while poll_once(self.split.send(to, datagram)).is_none() {},
            false => while !self.split.try_send(to, datagram).unwrap() {},
        }
        self.air.take().into()
    }

    fn hear(&mut self, frames: Vec<(Address, Vec<u8>)>) -> Vec<Vec<u8>> {
        self.air.replace(frames.into());
        let mut datagrams = Vec::new();
        while !self.air.borrow().is_empty() {
            let got = match self.asynchronous {
                true => poll_once(self.split.receive(&mut self.buffer)),
                false => self.split.try_receive(&mut self.buffer).unwrap(),
            };
            assert!(self.asynchronous || got.is_some() || self.split.has_more());
            datagrams.extend(got.map(|(_, len)| self.buffer[..len].to_vec()));
        }
        datagrams
    }
}

#[test]
fn a_datagram_arrives_whole_exactly_when_all_its_frames_do_and_it_fits() {
    for (size, asynchronous) in (20..64).flat_map(|size| [(size, false), (size, true)]) {
        let mut rng = ChaCha8Rng::seed_from_u64(size.into());
        let mut bench = Bench::new(size, asynchronous);
        for len in 0..=220 {
            let mut datagram = vec![0; len];
            rng.fill_bytes(&mut datagram);
            let frames = bench.frames(Address::None, &datagram);
            assert_eq!(frames.len(), len.div_ceil(usize::from(size) - 1).max(1));
            assert!(frames.iter().all(|(_, frame)| frame.len() <= size.into()));

            let (mut heard, mut whole) = (Vec::new(), len <= 200);
            for frame in frames {
                let copies = [0, 2, 1, 1, 1, 1, 1, 1][rng.next_u32() as usize % 8];
                whole &= copies > 0;
                heard.extend(std::iter::repeat_n(frame, copies));
            }
            let mut got = bench.hear(heard);
            // A repeated frame that is a whole datagram is a repeated datagram.
            got.dedup();
            assert_eq!(got, Vec::from_iter(whole.then_some(datagram)));
        }
    }
}

#[test]
fn two_senders_frames_are_not_mixed() {
    let [a, b] =
        [1, 2].map(|n| Bench::new(20, false).frames(hybrid_kem::sim::address(n), &[n as u8; 57]));
    let mixed = a.into_iter().zip(b).flat_map(<[_; 2]>::from).collect();
    assert_eq!(Bench::new(20, false).hear(mixed), [[2; 57]]);
}

#[test]
fn frames_that_hold_a_datagram_carry_it_unchanged() {
    for asynchronous in [false, true] {
        let mut bench = Bench::new(64, asynchronous);
        let frames = bench.frames(Address::None, &[9; 64]);
        assert_eq!(frames, [(Address::None, vec![9; 64])]);
        assert_eq!(bench.hear(frames), [[9; 64]]);
    }
}

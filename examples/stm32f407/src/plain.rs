//! The same readings as plain records, for a device that prefers fresh to complete. Nothing is
//! acknowledged or sent again, and the message layer is not linked.

use core::convert::Infallible;

use embassy_futures::select::{Either, select};
use hybrid_kem::SendError;
use hybrid_kem::adapter::{Channel, Clock, Error, Incoming, Transport};
use trng_pool::{LeanPool, Sources};

use crate::{BUFFERS, Board, Link, Note, reading};

/// As [`crate::run`], but a reading that is lost, or that falls due without a session, is gone.
pub fn run<B: Board>(
    board: &mut B,
    link: &mut Link,
    transport: impl Transport,
    clock: impl Clock + Copy,
    pool: &mut LeanPool<impl Sources>,
) -> impl Future<Output = Infallible> {
    let [rx, tx] = BUFFERS.take();
    let mut channel = Channel::new(link, transport, clock, rx, tx);
    let (mut due, mut sequence) = (clock.now(), 0u32);
    async move {
        loop {
            match select(clock.wait_until(due), channel.next(pool)).await {
                Either::First(()) => due = clock.now() + B::PERIOD,
                Either::Second(incoming) => {
                    board.note(match incoming {
                        Ok(Incoming::Data(data)) => Note::Received(data),
                        Ok(Incoming::Event(event)) => Note::Link(event),
                        Ok(_) => continue,
                        Err(error) => error.into(),
                    });
                    continue;
                }
            }
            sequence = sequence.wrapping_add(1);
            let reading = reading(sequence, board.sample());
            match channel.send(&reading).await {
                Ok(()) => board.note(Note::Sent(&reading)),
                Err(Error::Send(SendError::NotConnected)) => {}
                Err(_) => board.note(Note::TransportFailed),
            }
        }
    }
}

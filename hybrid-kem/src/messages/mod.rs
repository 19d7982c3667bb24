//! Messages that arrive: acknowledged, in order, and of any size.
//!
//! [`Messages`] keeps each message until the peer's application has taken it, through loss, rekeys,
//! new sessions and sleep, and then reports its [`Outcome`]. It is a [`Layer`](crate::Layer) that
//! any [driver](crate::adapter) runs beside a link. For an endpoint with many peers there is [`Hub`].
//!
//! ```
//! use hybrid_kem::adapter::{Polled, Port, Pump};
//! use hybrid_kem::messages::{Event, Messages};
//! # use hybrid_kem::{Instant, Link, provider::Software, rand_core::CryptoRng};
//! # fn firmware<T: Port>(link: &mut Link<'_, Software>, port: &mut T, rng: &mut impl CryptoRng,
//! #     clock: fn() -> Instant, apply: fn(&[u8])) -> Option<()> {
//! # let (rx, tx) = (&mut [0; 1200], &mut [0; 1200]);
//!
//! let (mut outbox, mut inbox) = ([0; 256], [0; 256]);
//! let mut messages = Messages::new(&mut outbox, &mut inbox);
//! messages.send(b"21.5 C").ok()?;
//!
//! let mut pump = Pump::new(rx, tx).with_layer(messages);
//! loop {
//!     match pump.poll(link.endpoint_mut(), port, clock(), rng).ok()? {
//!         Polled::Layer(_, Event::Outcome { outcome, .. }) => println!("{outcome}"),
//!         Polled::Layer(_, Event::Readable(_)) => {
//!             while let Some(command) = pump.layer_mut().take() {
//!                 apply(command.data);
//!             }
//!         }
//!         _ => {}
//!     }
//! }
//! # }
//! ```
//!
//! # What is promised
//!
//! - A message that is reported as delivered was taken by the peer's application, whole.
//! - While both nodes keep their state, each message is taken once, and a channel's are taken in
//!   order. A receiver that has lost its state may get those again that it had not acknowledged,
//!   under the same [`Name`].
//! - Every message that is queued gets one outcome, once the peer answers or its expiry comes.
//! - A peer can make this node hold no more than its inboxes.
//!
//! `docs/guides/messages.md` is the manual, and `docs/reference/protocol.md` the specification.

mod buffer;
mod calls;
mod carrier;
mod channel;
mod congestion;
mod event;
mod frame;
mod hub;
mod inbox;
mod machine;
mod memory;
mod name;
mod outbox;
mod queue;
mod receipts;
mod recovery;
mod rows;
mod snapshot;
#[cfg(test)]
mod tests;

pub use self::calls::{Message, Options, Piece};
pub use self::carrier::Resumed;
pub use self::channel::Buffers;
#[cfg(feature = "alloc")]
pub use self::channel::Limits;
pub use self::event::{Error, Event, Outcome, Refusal, Status};
pub use self::hub::Hub;
pub use self::machine::Messages;
#[cfg(feature = "alloc")]
pub use self::memory::Heap;
pub use self::memory::{AtMost, Lent, Memory};
pub use self::name::{ChannelId, Mark, Name, Ticket};
#[cfg(feature = "alloc")]
pub use self::rows::GrowingPeers;
pub use self::rows::{FixedPeers, Peers};

/// The longest message, one byte short of 2 GiB.
pub const MAX_MESSAGE: u32 = (1 << 31) - 1;
/// What a message takes in an outbox beside its own bytes.
pub const OUTBOX_OVERHEAD: usize = 12;

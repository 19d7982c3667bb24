//! Who this board is, and its keys. Every board runs the same image, which holds no key.
//!
//! The boot loader puts files in slots of 256 bytes from `0x80_0000`. Slot 0 starts with the
//! board's number, as one digit. Slot `n` holds the key shared with board `n`, as `pqlink keygen`
//! wrote it.

use core::fmt;
use core::net::Ipv4Addr;

use fa_kyber::discovery::{Mac, Station};
use hybrid_kem::{NodeId, Root};
use zeroize::{Zeroize, Zeroizing};

use crate::{BOARDS, log, soc};

const AREA: *mut [[u8; 256]; BOARDS + 1] = 0x80_0000 as _;

/// A board, by its number. Its addresses and id follow from that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Board(u8);

impl Board {
    /// Every board that there can be.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..=BOARDS as u8).map(Self)
    }

    /// The board with this id.
    pub fn with_id(id: NodeId) -> Option<Self> {
        Self::all().find(|board| board.id() == id)
    }

    /// Its place in an array of [`BOARDS`].
    pub fn index(self) -> usize {
        usize::from(self.0) - 1
    }

    /// A locally administered address.
    pub fn mac(self) -> Mac {
        Mac::new([2, 0, 0, 0, 0, self.0])
    }

    /// The MAC address, as an id.
    pub fn id(self) -> NodeId {
        NodeId::from_mac(self.mac().octets())
    }

    /// The addresses that it takes for itself. Others learn them by ARP.
    pub fn station(self) -> Station {
        Station::new(self.mac(), Ipv4Addr::new(10, 77, 0, self.0))
    }
}

impl fmt::Display for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "board {}", self.0)
    }
}

/// This board's number, and a root for each of its peers.
pub struct Provision {
    /// This board.
    pub own: Board,
    roots: [Option<Root>; BOARDS],
}

impl Provision {
    /// Reads the slots and wipes them. Halts if they name no board or hold no key.
    pub fn take() -> Self {
        // SAFETY: the page is mapped, any contents are valid, and only this function touches it.
        let [number, slots @ ..] = unsafe { &mut *AREA };
        let own = Board::all().find(|board| number[0] == b'0' + board.0);
        let mut roots = slots.each_mut().map(|slot| {
            let mut key = Zeroizing::new([0; 32]);
            let valid = base16ct::mixed::decode(&slot[..64], &mut *key).is_ok();
            slot.zeroize();
            Root::private(&key).ok().filter(|_| valid)
        });
        let Some(own) = own else {
            soc::halt(format_args!(
                "no board number: load a digit from 1 to {BOARDS} at {AREA:p}"
            ));
        };
        roots[own.index()] = None;
        for board in Board::all().filter(|&board| board != own) {
            if roots[board.index()].is_none() {
                let slot = AREA.addr() + 256 * usize::from(board.0);
                log!("no key for {board}: no 64 hex digits at {slot:#x}");
            }
        }
        if roots.iter().all(Option::is_none) {
            soc::halt(format_args!(
                "no keys: make one for each pair with `pqlink keygen`"
            ));
        }
        Self { own, roots }
    }

    /// The boards for which there is a key: at least one, lowest first.
    pub fn peers(&self) -> impl Iterator<Item = (Board, &Root)> {
        Board::all().filter_map(|board| Some((board, self.roots[board.index()].as_ref()?)))
    }
}

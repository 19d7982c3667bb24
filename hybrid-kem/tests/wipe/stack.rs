//! No call leaves a record key on the stack.
//!
//! One run learns the keys through a cipher that notes them. A second with the same seed, on the
//! back end under test, searches the stack below the caller after every call.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hint::black_box;
use std::time::Duration;

use hybrid_kem::provider::{
    Algorithms, AnyCipher, BackendError, CipherBackend, MlKem512, Psk, Ring,
};
use hybrid_kem::{
    Address, Cipher, Config, HEADER_LEN, Instant, Kem, KeySet, Link, NodeId, Pattern, Peer,
    Retained, Root, Suite,
};
use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

const DEPTH: usize = 1 << 17;

thread_local! {
    static RECORD_KEYS: RefCell<HashSet<[u8; 32]>> = RefCell::default();
}

/// The default cipher, which notes the key of each record.
#[derive(Default)]
struct Noting;

impl CipherBackend for Noting {
    type Key = (<AnyCipher as CipherBackend>::Key, [u8; 32]);

    fn supports(&self, _: Cipher) -> bool {
        true
    }

    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError> {
        Ok((AnyCipher.load(cipher, key)?, *key))
    }

    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        RECORD_KEYS.with_borrow_mut(|keys| keys.extend((aad.len() == HEADER_LEN).then_some(key.1)));
        AnyCipher.seal(&key.0, nonce, aad, data)
    }

    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        AnyCipher.open(&key.0, nonce, aad, data, tag)
    }
}

#[derive(Default)]
struct Search {
    /// Every quarter of every key, also as the big-endian words in which SHA-256 makes it.
    pieces: HashSet<[u8; 8]>,
    /// The calls after which a piece was there, and how deep.
    found: Vec<(&'static str, usize)>,
}

/// Zeroes the stack below the caller, and returns where that memory begins.
#[inline(never)]
fn clear_stack() -> *const u8 {
    black_box(&[black_box(0_u8); DEPTH]).as_ptr()
}

/// Makes the call below a gap, where the code that later reads the stack does not overwrite it.
#[inline(never)]
fn below_a_gap(call: &mut dyn FnMut()) {
    let gap = [black_box(0_u8); 1024];
    black_box(&gap);
    black_box(call)();
    black_box(&gap);
}

impl Search {
    fn new(keys: &HashSet<[u8; 32]>) -> Self {
        let quarters = keys.iter().flat_map(|key| key.as_chunks::<8>().0);
        let pieces =
            quarters.flat_map(|&it @ [a, b, c, d, e, f, g, h]| [it, [d, c, b, a, h, g, f, e]]);
        Self {
            pieces: pieces.collect(),
            found: Vec::new(),
        }
    }

    fn after<T>(&mut self, name: &'static str, call: impl FnOnce() -> T) -> T {
        let mut stack = vec![0; DEPTH];
        let (mut call, mut result) = (Some(call), None);
        let start = clear_stack();
        below_a_gap(&mut || result = call.take().map(|call| call()));
        for (at, byte) in stack.iter_mut().enumerate() {
            // SAFETY: this is the thread's own stack, which `clear_stack` has just shown to be mapped.
            *byte = unsafe { start.add(at).read_volatile() };
        }
        let holds_piece = |run: &[u8]| run != [0; 8] && self.pieces.contains(run);
        let at = stack.windows(8).position(holds_piece);
        self.found.extend(at.map(|at| (name, DEPTH - at)));
        result.unwrap()
    }
}

/// A cold start, records both ways, a forgery, a rekey, more records, and a sleep.
fn run<C: CipherBackend + Default>(cipher: Cipher, search: &mut Search) {
    let (mut rng, ids) = (ChaCha8Rng::seed_from_u64(0), [1, 2].map(NodeId::from));
    let suite = Suite::new(Pattern::Psk, Kem::MlKem512, cipher);
    let mut nodes = [0, 1].map(|side| {
        let mut node = Box::<Link<Algorithms<MlKem512, C, Psk>>>::default();
        let keys = KeySet::psk(suite, &Root::private(&[7; 32]).unwrap());
        let peer = [Peer::dial(ids[1], Address::None), Peer::accept(ids[0])];
        node.configure(Config::new(ids[side]), peer[side].clone(), keys)
            .unwrap();
        node
    });
    let (mut out, mut now) = (vec![0; 1200], Instant::ZERO);
    for turn in 0..32 {
        now = Instant::from_millis(250 * turn);
        let [node, other] = &mut nodes;
        if turn == 20 {
            node.rekey(now).unwrap();
        }
        search.after("handle_timeout", || node.handle_timeout(now));
        while search.after("work", || node.work(now, &mut rng)).unwrap() {}
        let mut deliver = |search: &mut Search, datagram: &mut [u8]| {
            search.after("handle_datagram", || {
                other.handle_datagram(now, Address::None, datagram).is_ok()
            })
        };
        while let Some(sent) = search
            .after("poll_transmit", || node.poll_transmit(now, &mut out))
            .unwrap()
        {
            deliver(search, &mut out[..sent.len]);
        }
        for (len, forged) in [(32, false), (1000, false), (32, true)] {
            if let Ok(sent) = search.after("seal", || node.seal(now, &[1; 1000][..len], &mut out)) {
                out[HEADER_LEN] ^= u8::from(forged);
                assert_eq!(deliver(search, &mut out[..sent.len]), !forged);
            }
        }
        nodes.swap(0, 1);
    }
    assert_eq!(nodes[0].session().unwrap().epoch, 1);
    let mut memory = Box::new([0; Retained::LEN]);
    let mut retained = Retained::new(&mut memory);
    assert!(search.after("suspend", || nodes[0].suspend(now, &mut retained)));
    search
        .after("resume", || {
            nodes[0].resume(now, &mut retained, Duration::ZERO)
        })
        .unwrap();
    search.after("drop", || drop(nodes));
}

#[test]
fn no_call_leaves_a_record_key_on_the_stack() {
    for cipher in [Cipher::ChaCha, Cipher::AesGcm] {
        run::<Noting>(cipher, &mut Search::default());
        let keys = RECORD_KEYS.take();
        assert_eq!(keys.len(), 4, "two epochs have a key for each direction");
        let found = |run: fn(Cipher, &mut Search)| {
            let mut search = Search::new(&keys);
            run(cipher, &mut search);
            search.found
        };
        assert_eq!(found(run::<AnyCipher>), [], "{cipher}");
        assert_eq!(found(run::<Ring>), [], "{cipher} from ring");
        // This back end does not wipe after a change of keys.
        assert_ne!(found(run::<Noting>), [], "the search misses them");
        RECORD_KEYS.take();
    }
}

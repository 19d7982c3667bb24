//! The C interface, called in any order with any settings, lengths, alignments and null pointers.
//! Two links talk through it. Nothing is written outside the lent bytes, a failure leaves no
//! plaintext and no length, nothing forged or repeated is delivered, a message that is reported as
//! delivered was taken, and a wipe leaves no key.
//!
//! An input is steps of six bytes: the call and its side, a mask of pointers to make null, and
//! four bytes of arguments. If its length is even, both links have a message layer.
#![no_main]
#![allow(dead_code, clippy::missing_safety_doc)]

#[path = "../../hybrid-kem/c/src"]
mod library {
    pub mod fleet;
    pub mod hardware;
    pub mod keys;
    pub mod layer;
    pub mod link;
    pub mod medium;
    pub mod memory;
    pub mod messages;
    pub mod policy;
    pub mod pool;
    pub mod provider;
    pub mod report;
    pub mod setup;
    pub mod sleep;
    pub mod software;
    pub mod status;
}

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use library::{
    fleet::*, keys::*, link::*, medium::*, messages::*, policy::*, pool::*, report::*, setup::*,
    sleep::*, status::*, *,
};

const GUARD: u8 = 0xc5;
const ROOT: [u8; 32] = [7; 32];
/// What each record's data is made of.
const SECRET: u8 = 0x77;

thread_local! {
    /// The generator's state, and what the callback returns in place of noise.
    static NOISE: Cell<(u64, Option<i32>)> = const { Cell::new((1, None)) };
}

unsafe extern "C" fn noise(_: *mut c_void, samples: *mut u8, len: usize) -> i32 {
    let (mut state, fault) = NOISE.get();
    for at in 0..len {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        // SAFETY: the library lends `len` bytes.
        unsafe { samples.add(at).write((state >> 56) as u8) };
    }
    NOISE.set((state, None));
    fault.unwrap_or(len as i32)
}

/// Bytes for the library, at an odd address between guards that are checked on drop.
struct Lent {
    bytes: Vec<u8>,
    start: usize,
    len: usize,
}

impl Lent {
    fn new(len: usize, skew: u8) -> Self {
        let start = 16 + usize::from(skew % 16);
        let bytes = vec![GUARD; start + len + 16];
        Self { bytes, start, len }
    }

    fn at<T>(&mut self) -> *mut T {
        self.bytes.as_mut_ptr().wrapping_add(self.start).cast()
    }

    fn contents(&self) -> &[u8] {
        &self.bytes[self.start..][..self.len]
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let guards = [
            &self.bytes[..self.start],
            &self.bytes[self.start + self.len..],
        ];
        assert!(guards.concat().iter().all(|&byte| byte == GUARD));
    }
}

struct Node {
    side: u64,
    link: *mut Link,
    pool: *mut Pool,
    memory: [Lent; 2],
    retained: Lent,
    policy: Lent,
    /// The message layer, its outbox and its inbox.
    layer: [Lent; 3],
    /// The latest message under each ticket, all that were queued, and all that this node has taken.
    queued: BTreeMap<u32, Vec<u8>>,
    sent: BTreeSet<Vec<u8>>,
    taken: BTreeSet<Vec<u8>>,
    inbox: Vec<Vec<u8>>,
    undelivered: BTreeSet<Vec<u8>>,
    pool_has_failed: bool,
}

fn config(side: u64) -> Config {
    // SAFETY: as in C, all zeros are the defaults.
    let mut config: Config = unsafe { std::mem::zeroed() };
    (config.id, config.peer_id) = (side, 1 - side);
    (config.dial, config.accept) = (side == 0, side == 1);
    config
}

fn keys(suite: &CStr) -> Keys {
    // SAFETY: as above.
    let mut keys: Keys = unsafe { std::mem::zeroed() };
    (keys.suite, keys.root) = (suite.as_ptr(), ROOT.as_ptr());
    keys
}

// SAFETY, for every call below: each pointer is null or is what the header asks for.
impl Node {
    fn new(side: u64, skew: u8) -> Self {
        let mut memory = [pqlink_link_size(), PQLINK_POOL_SIZE].map(|len| Lent::new(len, skew));
        let (mut link, mut pool, [first, second]) = (null_mut(), null_mut(), &mut memory);
        let source = Noise {
            read: Some(noise),
            context: null_mut(),
            millibits: 8000,
            format: PQLINK_FORMAT_WHITENED,
            sample_bits: 0,
            restart: None,
            slow_down: None,
        };
        let keys = keys(c"psk-mlkem512-chacha");
        let statuses = unsafe {
            [
                pqlink_link_init(Some(&mut link), first.at(), first.len),
                pqlink_pool_init(Some(&mut pool), second.at(), second.len, Some(&source)),
                pqlink_link_configure(link.as_mut(), Some(&config(side)), &keys, 1),
            ]
        };
        assert_eq!(statuses, [PQLINK_OK; 3]);
        let mut layer = [pqlink_messages_size(), 200, 150].map(|len| Lent::new(len, skew));
        if skew.is_multiple_of(2) {
            let [memory, outbox, inbox] = &mut layer;
            let channel = Channel {
                outbox: outbox.at(),
                outbox_size: outbox.len,
                inbox: inbox.at(),
                inbox_size: inbox.len,
                limit: 0,
                id: PQLINK_CHANNEL_APPLICATION,
            };
            let config = MessagesConfig {
                channels: &channel,
                channel_count: 1,
                retained: null_mut(),
                retained_size: 0,
            };
            let status = unsafe {
                pqlink_messages_init(link.as_mut(), memory.at(), memory.len, Some(&config))
            };
            assert_eq!(status, PQLINK_OK);
        }
        Self {
            side,
            link,
            pool,
            memory,
            retained: Lent::new(PQLINK_RETAINED_SIZE, skew),
            policy: Lent::new(PQLINK_RETAINED_POLICY_SIZE, skew),
            layer,
            queued: BTreeMap::new(),
            sent: BTreeSet::new(),
            taken: BTreeSet::new(),
            inbox: Vec::new(),
            undelivered: BTreeSet::new(),
            pool_has_failed: false,
        }
    }

    /// One turn of the loop that the header describes.
    unsafe fn turn(&mut self, now: u64, size: usize, other: &mut Self) {
        let link = || unsafe { self.link.as_mut() };
        // A link answers no HELLO until it has drawn randomness.
        pqlink_link_work(link(), now, unsafe { self.pool.as_mut() });
        for mut datagram in std::mem::take(&mut self.inbox) {
            let (at, mut len) = (datagram.as_mut_ptr(), usize::MAX);
            match unsafe { pqlink_link_receive(link(), now, 0, at, datagram.len(), Some(&mut len)) }
            {
                PQLINK_OK => assert!(
                    self.undelivered
                        .remove(&datagram[PQLINK_HEADER_LEN..][..len])
                ),
                status => assert!(len == 0 && [PQLINK_NONE, PQLINK_ERR_DROPPED].contains(&status)),
            }
        }
        while pqlink_link_work(link(), now, unsafe { self.pool.as_mut() }) == PQLINK_OK {}
        let (mut out, mut sent) = (Lent::new(size, 1), Datagram::default());
        while unsafe { pqlink_link_transmit(link(), now, out.at(), size, Some(&mut sent)) } == 0 {
            other.inbox.push(out.contents()[..sent.len].to_vec());
        }
        assert_eq!(sent.len, 0);
        let mut event = Event::default();
        while pqlink_link_event(link(), Some(&mut event)) == PQLINK_OK {
            assert!((PQLINK_EVENT_UP..=PQLINK_EVENT_PEER_LACKS_MESSAGES).contains(&event.kind));
            if event.outcome == PQLINK_OUTCOME_DELIVERED {
                assert!(other.taken.contains(&self.queued[&event.ticket]));
            }
        }
    }

    /// The calls on messages and frames.
    unsafe fn layer_call(&mut self, now: u64, step: [u8; 6], number: u8, other: &Self) -> Status {
        let [call, nulls, a, b, c, d] = step;
        let given = |bit: u8| nulls != 0xf0 | bit;
        let link = || unsafe { self.link.as_mut() }.filter(|_| given(0));
        // Most calls name the channel that exists.
        let channel = b.saturating_sub(230);
        let data = [&[number][..], &vec![SECRET; a.into()]].concat();
        let from = if given(1) { data.as_ptr() } else { null() };
        let (mut message, mut out) = (Message::default(), Lent::new(c.into(), d));
        unsafe {
            match call % 8 {
                0..3 => {
                    let (expiry, mut ticket) = (
                        if c < 128 {
                            PQLINK_NEVER
                        } else {
                            now.saturating_add(d.into())
                        },
                        0,
                    );
                    let status = pqlink_messages_send(
                        link(),
                        channel,
                        from.cast(),
                        data.len(),
                        expiry,
                        Some(&mut ticket),
                    );
                    if status == PQLINK_OK {
                        self.sent.insert(data.clone());
                        self.queued.insert(ticket, data);
                    }
                    status
                }
                3 | 4 => {
                    let status = pqlink_messages_take(
                        link(),
                        channel,
                        Some(&mut message).filter(|_| given(1)),
                    );
                    if status == PQLINK_OK {
                        let data = std::slice::from_raw_parts(message.data, message.len);
                        assert!(other.sent.contains(data), "a message was changed");
                        self.taken.insert(data.to_vec());
                    }
                    assert!(status == PQLINK_OK || message.len == 0);
                    status
                }
                5 => {
                    pqlink_messages_read(link(), channel, a.into(), Some(&mut message));
                    assert!(message.len <= a.into());
                    // Left unrefused, it could be acknowledged along with a later one.
                    pqlink_messages_refuse(link(), Some(&message))
                }
                6 if d < 128 => pqlink_messages_cancel(link(), channel),
                6 => pqlink_messages_write(
                    link(),
                    channel,
                    Some(&mut c.into()),
                    from.cast(),
                    data.len(),
                ),
                _ => {
                    let (mut done, mut len) = (usize::from(b), usize::MAX);
                    let status = match d % 2 {
                        0 => pqlink_link_split(
                            link(),
                            from,
                            data.len(),
                            Some(&mut done),
                            out.at(),
                            out.len,
                            Some(&mut len),
                        ),
                        _ => pqlink_link_join(
                            link(),
                            from,
                            data.len(),
                            out.at(),
                            out.len,
                            Some(&mut len),
                        ),
                    };
                    assert!(len <= if status == PQLINK_OK { out.len } else { 0 });
                    status
                }
            }
        }
    }

    unsafe fn call(&mut self, now: u64, step: [u8; 6], number: u8, other: &mut Self) -> Status {
        let [call, nulls, a, b, c, d] = step;
        let given = |bit: u8| nulls != 0xf0 | bit;
        let or_null = |bit, at: *mut u8| if given(bit) { at } else { null_mut() };
        let link = unsafe { self.link.as_mut() }.filter(|_| given(0));
        let pool = unsafe { self.pool.as_mut() }.filter(|_| given(0));
        let (len, size) = (usize::from(a) * usize::from(b % 8), usize::from(c) * 8);
        let mut buffer = Lent::new(size, d);
        let at = or_null(1, buffer.at());
        let cube = |byte: u8| u32::from(byte).pow(3);
        unsafe {
            match call % 16 {
                0..3 => {
                    let mut data = [&[number][..], &vec![SECRET; len]].concat();
                    let (from, mut sent) =
                        (or_null(2, data.as_mut_ptr()), Datagram { to: 0, len: 1 });
                    // A negative length, as C converts it.
                    let size = if d == 0xff { usize::MAX } else { size };
                    let out = Some(&mut sent).filter(|_| given(3));
                    let status = pqlink_link_seal(link, now, from.cast(), len + 1, at, size, out);
                    if status == PQLINK_OK {
                        other.inbox.push(buffer.contents()[..sent.len].to_vec());
                        other.undelivered.insert(data);
                    } else {
                        assert!(!buffer.contents().contains(&SECRET), "plaintext is left");
                        assert!(sent.len == 0 || !given(3));
                    }
                    status
                }
                3 => {
                    let (mut config, mut keys) = (
                        config(self.side),
                        [(); 3].map(|()| keys(SUITES[usize::from(a % 8)])),
                    );
                    keys[1].suite = SUITES[usize::from(a >> 3 & 7)].as_ptr();
                    keys[0].root = or_null(1, ROOT.as_ptr().cast_mut());
                    config.retained_policy = self.policy.at();
                    if b >= 128 {
                        config.medium = Medium {
                            bit_rate: cube(c),
                            frame_size: d.into(),
                            duty_cycle: (nulls % 16).into(),
                            preset: b >> 4 & 7,
                            spreading_factor: 0,
                        };
                    }
                    match b % 8 {
                        0 => config.mtu = u16::from_le_bytes([c, d]),
                        1 => config.retry_ms = cube(c),
                        2 => config.idle_probe_ms = cube(c),
                        3 => (config.soft_key_age_s, config.hard_key_age_s) = (cube(c), cube(d)),
                        4 => config.session_age_s = cube(c),
                        5 => (config.dial, config.accept) = (c & 1 != 0, d & 1 != 0),
                        6 => {
                            (config.rotation.preset, config.rotation.max_age_ms) =
                                (c.into(), cube(d))
                        }
                        _ => config.rotation.fixed_volume = cube(c).into(),
                    }
                    let config = Some(&config).filter(|_| given(2));
                    pqlink_link_configure(
                        link,
                        config,
                        keys.as_ptr(),
                        usize::from((a / 64 + 1) % 4),
                    )
                }
                4 => pqlink_link_rekey(link, now),
                5 if a == 0 => pqlink_link_close(link),
                5 => pqlink_link_dial(link, a.into()),
                6 => pqlink_link_suspend(link, now, or_null(1, self.retained.at())),
                7 => {
                    let slept = if a == 0xff {
                        PQLINK_SLEPT_UNKNOWN
                    } else {
                        cube(a).into()
                    };
                    let status =
                        pqlink_link_resume(link, now, or_null(1, self.retained.at()), slept);
                    assert!(status < 0 || self.retained.contents() == [0; PQLINK_RETAINED_SIZE]);
                    status
                }
                8 => {
                    let words =
                        CStr::from_ptr(pqlink_link_explain(link.as_deref(), at.cast(), size));
                    assert!(words.count_bytes() < size.clamp(1, 200) && words.to_str().is_ok());
                    let mut state: State = std::mem::zeroed();
                    let status = pqlink_link_state(link.as_deref(), Some(&mut state));
                    assert_eq!(state.up, state.max_data > 0);
                    status
                }
                9 => {
                    let status = pqlink_pool_fill(pool, at, size);
                    let zeros = buffer.contents().iter().all(|&byte| byte == 0);
                    assert!(at.is_null() || size == 0 || zeros == (status != PQLINK_OK));
                    assert!(
                        !self.pool_has_failed || status != PQLINK_OK,
                        "a failed pool serves"
                    );
                    self.pool_has_failed |= status == PQLINK_ERR_ENTROPY_FAILED;
                    status
                }
                10 if a < 128 => pqlink_pool_add_entropy(pool, at, size),
                10 => pqlink_pool_feed(pool, at, size),
                11 => {
                    NOISE.set((NOISE.get().0, Some(i32::from_le_bytes([a, b, c, d]))));
                    PQLINK_OK
                }
                12 => {
                    let copy = self.inbox.get(usize::from(a % 4)).cloned();
                    self.inbox.extend(copy.map(|mut copy| {
                        copy.resize(copy.len().saturating_add_signed((b as i8).into()).max(1), 0);
                        let at = usize::from(c) % copy.len();
                        copy[at] ^= d;
                        copy
                    }));
                    self.inbox.reverse();
                    PQLINK_OK
                }
                13 => {
                    static ISSUER: [u8; 2600] = [1; 2600];
                    let bytes = if given(1) { ISSUER.as_ptr() } else { null() };
                    match d % 3 {
                        0 => pqlink_link_trust_issuer(link, bytes, len),
                        1 if c < 128 => pqlink_link_check_revocations(link, bytes, len + 800),
                        1 => pqlink_link_load_revocations(link, bytes, len + 800),
                        _ => pqlink_link_set_unix_time(link, now, u64::MAX >> (a % 64)),
                    }
                }
                14 => {
                    let mut counts: Counts = std::mem::zeroed();
                    (counts.wire_bytes, counts.crc_errors) = (u64::MAX >> (a % 64), cube(b));
                    pqlink_link_observe(link, now, Some(&counts).filter(|_| given(1)))
                }
                _ => {
                    // An object in too few bytes, or from a claim that cannot be.
                    let (mut made, millibits) = (self.pool, u16::from_le_bytes([a, b]));
                    let (format, sample_bits) = (d % 4, d / 4);
                    let source = Noise {
                        read: None,
                        context: null_mut(),
                        millibits,
                        format,
                        sample_bits,
                        restart: None,
                        slow_down: None,
                    };
                    let status = pqlink_pool_init(Some(&mut made), at.cast(), size, Some(&source));
                    assert_eq!(status == PQLINK_OK, !made.is_null());
                    let unfed = pqlink_pool_fill(made.as_mut(), [0; 8].as_mut_ptr(), 8);
                    assert!(unfed < 0, "a pool serves without noise");
                    pqlink_pool_wipe(made);
                    status
                }
            }
        }
    }
}

const SUITES: [&CStr; 8] = [
    c"psk-mlkem512-chacha",
    c"psk-mlkem512-aesgcm",
    c"psk-mlkem768-chacha",
    c"psk-xwing-chacha",
    c"pinned-mlkem512-chacha",
    c"fleet-mlkem512-chacha",
    c"psk-\xff",
    c"",
];

impl Drop for Node {
    fn drop(&mut self) {
        unsafe {
            pqlink_link_wipe(self.link);
            pqlink_pool_wipe(self.pool);
        }
        for memory in &self.memory {
            assert!(
                memory
                    .contents()
                    .iter()
                    .all(|&byte| byte == 0 || byte == GUARD)
            );
        }
    }
}

fn root_from_hex(text: &[u8]) {
    let mut root = Lent::new(32, 0);
    let status = unsafe { pqlink_root_from_hex(root.at(), text.as_ptr().cast(), text.len()) };
    let digits = text
        .strip_prefix(b"\xef\xbb\xbf")
        .unwrap_or(text)
        .trim_ascii();
    let expected = hex::decode(digits).ok().filter(|bytes| bytes.len() == 32);
    assert_eq!(status == PQLINK_OK, expected.is_some());
    assert_eq!(root.contents(), expected.unwrap_or(vec![0; 32]));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    root_from_hex(input);
    NOISE.set((1, None));
    let [mut first, mut second] = [0, 1].map(|side| Node::new(side, input.len() as u8));
    let mut now = 0u64;
    for (&step, number) in input.as_chunks::<6>().0.iter().zip(0..24) {
        let (node, other) = match step[0] & 16 {
            0 => (&mut first, &mut second),
            _ => (&mut second, &mut first),
        };
        match step[0] >> 5 {
            0 => now = now.saturating_add(u64::from(step[2]) << (step[3] % 57)),
            1 | 2 => {
                for _ in 0..step[2] % 8 {
                    let size = 2048 - 8 * usize::from(step[3]);
                    unsafe { node.turn(now, size, other) };
                    unsafe { other.turn(now, size, node) };
                }
            }
            3 => {
                let status = unsafe { node.layer_call(now, step, number, other) };
                assert_ne!(text(status), text(i32::MIN));
            }
            _ => {
                let status = unsafe { node.call(now, step, number, other) };
                assert_ne!(text(status), text(i32::MIN));
            }
        }
    }
});

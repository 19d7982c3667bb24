//! The TLS and DTLS client.

use core::ffi::{c_char, c_void};
use core::fmt::Write;
use core::time::Duration;

use hybrid_kem_tls::dtls::{self, Retained};
use hybrid_kem_tls::{ConfigError, Error, Instant, SendError, tls};

use crate::memory;
use crate::policy::PQLINK_NEVER;
use crate::pool::Pool;
use crate::status::*;
use crate::tls_setup::{Lists, Provider, TlsConfig};

/// Bytes enough for a client, on any target and with any features. pqlink_tls_size is exact.
pub const PQLINK_TLS_SIZE: usize = 12288;
const _: () = assert!(memory::needed::<Tls>() <= PQLINK_TLS_SIZE);
/// The retained RAM that a DTLS session sleeps in.
pub const PQLINK_TLS_RETAINED_SIZE: usize = 384;
const _: () = assert!(PQLINK_TLS_RETAINED_SIZE == Retained::LEN);

/// From pqlink_tls_poll: a step was taken that the caller need not know of.
pub const PQLINK_TLS_BUSY: u32 = 0;
/// From pqlink_tls_poll: the server is authenticated, and data can be sealed.
pub const PQLINK_TLS_CONNECTED: u32 = 1;
/// From pqlink_tls_poll: authentic data has arrived.
pub const PQLINK_TLS_DATA: u32 = 2;
/// From pqlink_tls_poll: the server will send no more.
pub const PQLINK_TLS_CLOSED: u32 = 3;

/// A TLS or DTLS 1.3 client; only a library built with the `tls` feature has its functions. After
/// pqlink_tls_init, loop:
///
/// 1. pqlink_tls_poll, and then pqlink_tls_transmit, each while it gives PQLINK_OK. Transmit after
///    an error too, since that sends the alert;
/// 2. wait for bytes to pqlink_tls_receive, data to pqlink_tls_seal, or pqlink_tls_deadline.
pub struct Tls {
    /// The client borrows these, so no reference is ever made to the whole.
    lists: Lists,
    state: State,
}

struct State {
    client: Client,
    error: Option<Error>,
}

#[allow(
    clippy::large_enum_variant,
    reason = "there is no allocator to box with"
)]
enum Client {
    /// With what is left of the received bytes, and whether the close was reported.
    Stream(tls::Client<'static, Provider>, Option<&'static [u8]>, bool),
    Datagrams(dtls::Client<'static, Provider>, dtls::Datagram<'static>),
}

/// What a step came to.
#[repr(C)]
pub struct TlsEvent {
    /// A PQLINK_TLS_ value.
    pub kind: u32,
    /// For PQLINK_TLS_DATA. The bytes stay until the next call on this client.
    pub data: *const u8,
    /// Their number.
    pub len: usize,
}

unsafe fn state<'a>(tls: *mut Tls) -> Result<&'a mut State, Status> {
    // SAFETY: the caller's promise that it came from `make`.
    memory::check(tls, 1).map(|()| unsafe { &mut (*tls).state })
}

unsafe fn make(
    tls: Option<&mut *mut Tls>,
    memory: *mut c_void,
    size: usize,
    config: Option<&TlsConfig>,
    client: impl FnOnce(&TlsConfig, &'static mut Lists) -> Result<Client, Status>,
) -> Status {
    let build = |place: *mut Tls| {
        // SAFETY: `place_with` gives room for a `Tls`, which stays put until it is wiped.
        unsafe {
            (&raw mut (*place).lists).write(Lists::new(given(config)?)?);
            let client = client(given(config)?, &mut (*place).lists)?;
            (&raw mut (*place).state).write(State {
                client,
                error: None,
            });
        }
        Ok(())
    };
    // SAFETY: the caller's promise.
    run(|| unsafe { memory::place_with(tls, memory, size, build) })
}

pub(crate) fn refusal(error: ConfigError) -> Status {
    match error {
        ConfigError::Buffer => PQLINK_ERR_SIZE,
        ConfigError::Random => PQLINK_ERR_NO_ENTROPY,
        _ => PQLINK_ERR_CONFIG,
    }
}

/// The bytes that a client needs in this build.
#[unsafe(no_mangle)]
pub extern "C" fn pqlink_tls_size() -> usize {
    memory::needed::<Tls>()
}

/// Makes a client in `memory`. `config` and `pool` are used only now, but all that `config` points
/// to must stay until the client is wiped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_init(
    tls: Option<&mut *mut Tls>,
    memory: *mut c_void,
    size: usize,
    config: Option<&TlsConfig>,
    pool: Option<&mut Pool>,
) -> Status {
    let client = |config: &TlsConfig, lists: &'static mut Lists| {
        // SAFETY: the caller's promise.
        let ((settings, identity), (buffer, record)) =
            unsafe { (lists.settings(config)?, config.buffers()?) };
        let (provider, pool) = (Provider::default(), &mut given(pool)?.0);
        Ok(if config.datagrams {
            let mut client =
                dtls::Client::new(provider, settings, buffer, pool).map_err(refusal)?;
            identity.into_iter().for_each(|it| client.set_identity(it));
            Client::Datagrams(client, dtls::Datagram::none())
        } else {
            let mut client =
                tls::Client::new(provider, settings, buffer, record, pool).map_err(refusal)?;
            identity.into_iter().for_each(|it| client.set_identity(it));
            Client::Stream(client, None, false)
        })
    };
    // SAFETY: the caller's promise.
    unsafe { make(tls, memory, size, config, client) }
}

/// Lends the client a datagram, or the next bytes of the stream, where no bytes mean its end. They
/// must stay untouched until pqlink_tls_poll gives something other than PQLINK_OK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_receive(tls: *mut Tls, bytes: *mut u8, len: usize) -> Status {
    run(|| {
        // SAFETY: the caller's promise.
        let (state, bytes) = unsafe { (state(tls)?, memory::bytes_mut(bytes, len)?) };
        match &mut state.client {
            // Bytes of a stream must not be lost.
            Client::Stream(_, Some(_), _) => return Err(PQLINK_ERR_TLS_PENDING),
            Client::Stream(_, lent, _) => *lent = Some(bytes),
            Client::Datagrams(_, lent) => *lent = dtls::Datagram::new(bytes),
        }
        Ok(())
    })
}

/// Takes one step, with at most one slow operation. PQLINK_NONE once there is no more to do, and
/// PQLINK_ERR_TLS once the connection has failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_poll(
    tls: *mut Tls,
    now: u64,
    event: Option<&mut TlsEvent>,
) -> Status {
    run(|| {
        let event = given(event)?;
        (event.kind, event.data, event.len) = (PQLINK_TLS_BUSY, core::ptr::null(), 0);
        // SAFETY: the caller's promise.
        let state = unsafe { state(tls) }?;
        let outcome = state.client.step(Instant::from_millis(now));
        state.error = outcome.err();
        let (kind, data) = outcome.map_err(|_| PQLINK_ERR_TLS)?.ok_or(PQLINK_NONE)?;
        (event.kind, event.data, event.len) = (kind, data.as_ptr(), data.len());
        Ok(())
    })
}

impl Client {
    fn step(&mut self, now: Instant) -> Result<Option<(u32, &[u8])>, Error> {
        let kind = match self {
            Self::Datagrams(client, lent) => match client.poll(now, lent) {
                Ok(dtls::Step::Data(data)) => return Ok(Some((PQLINK_TLS_DATA, data))),
                Ok(dtls::Step::Connected) => PQLINK_TLS_CONNECTED,
                Ok(dtls::Step::Closed) => PQLINK_TLS_CLOSED,
                end @ (Ok(dtls::Step::Idle) | Err(_)) => {
                    *lent = dtls::Datagram::none();
                    return end.map(|_| None);
                }
                Ok(_) => PQLINK_TLS_BUSY,
            },
            Self::Stream(client, lent, reported) => {
                match client.poll().inspect_err(|_| *lent = None)? {
                    tls::Step::Readable => {
                        return Ok(Some((PQLINK_TLS_DATA, client.take(usize::MAX))));
                    }
                    tls::Step::Connected => PQLINK_TLS_CONNECTED,
                    tls::Step::Closed => {
                        *lent = None;
                        return Ok((!core::mem::replace(reported, true))
                            .then_some((PQLINK_TLS_CLOSED, &[])));
                    }
                    tls::Step::Idle => {
                        let Some(bytes) = lent.take() else {
                            return Ok(None);
                        };
                        let room = client.receive_buffer();
                        let (taken, rest) = bytes.split_at(bytes.len().min(room.len()));
                        room[..taken.len()].copy_from_slice(taken);
                        client.received(taken.len());
                        *lent = (!rest.is_empty()).then_some(rest);
                        PQLINK_TLS_BUSY
                    }
                    _ => PQLINK_TLS_BUSY,
                }
            }
        };
        Ok(Some((kind, &[])))
    }
}

/// Writes the next `*len` bytes that the protocol needs sent, or gives PQLINK_NONE. For DTLS they
/// are one datagram, and `size` must be at least the MTU; for TLS it must be at least 64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_transmit(
    tls: *mut Tls,
    now: u64,
    buffer: *mut u8,
    size: usize,
    len: Option<&mut usize>,
) -> Status {
    run(|| {
        let len = given(len)?;
        *len = 0;
        // SAFETY: the caller's promise.
        let (state, buffer) = unsafe { (state(tls)?, memory::bytes_mut(buffer, size)?) };
        let bytes = match &mut state.client {
            Client::Stream(client, ..) => client.poll_transmit(buffer),
            Client::Datagrams(client, _) => client.poll_transmit(Instant::from_millis(now), buffer),
        };
        *len = bytes.ok_or(PQLINK_NONE)?.len();
        Ok(())
    })
}

/// Makes a record of `*len` bytes from the first `*taken` bytes of `data`. DTLS takes all of them
/// or fails; TLS takes what fits, and its records must be sent in the order they were made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_seal(
    tls: *mut Tls,
    data: *const u8,
    data_len: usize,
    buffer: *mut u8,
    size: usize,
    taken: Option<&mut usize>,
    len: Option<&mut usize>,
) -> Status {
    run(|| {
        let (taken, len) = (given(taken)?, given(len)?);
        (*taken, *len) = (0, 0);
        // SAFETY: the caller's promise.
        let (state, data, buffer) = unsafe {
            (
                state(tls)?,
                memory::slice(data, data_len)?,
                memory::bytes_mut(buffer, size)?,
            )
        };
        let sealed = match &mut state.client {
            Client::Stream(client, ..) => client.seal(data, buffer),
            Client::Datagrams(client, _) => client.seal(data, buffer).map(|it| (data.len(), it)),
        };
        let (count, record) = sealed.map_err(|error| match error {
            SendError::Pending => PQLINK_ERR_TLS_PENDING,
            SendError::TooLong => PQLINK_ERR_TOO_LONG,
            SendError::Failed(error) => {
                state.error = Some(error);
                PQLINK_ERR_TLS
            }
            _ => PQLINK_ERR_NOT_CONNECTED,
        })?;
        (*taken, *len) = (count, record.len());
        Ok(())
    })
}

/// When to poll and transmit if nothing arrives, or PQLINK_NEVER. TLS has no timers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_deadline(tls: *mut Tls) -> u64 {
    // SAFETY: the caller's promise.
    match unsafe { state(tls) }.map(|state| &state.client) {
        Ok(Client::Datagrams(client, _)) => client
            .next_deadline()
            .map_or(PQLINK_NEVER, Instant::as_millis),
        _ => PQLINK_NEVER,
    }
}

/// Changes the client's keys, and asks the server to change its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_update_keys(tls: *mut Tls) -> Status {
    run(|| {
        // SAFETY: the caller's promise.
        match &mut unsafe { state(tls) }?.client {
            Client::Stream(client, ..) => client.update_keys(),
            Client::Datagrams(client, _) => client.update_keys(),
        }
        Ok(())
    })
}

/// Has pqlink_tls_transmit send close_notify. The server's data can still be received.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_close(tls: *mut Tls) -> Status {
    run(|| {
        // SAFETY: the caller's promise.
        match &mut unsafe { state(tls) }?.client {
            Client::Stream(client, ..) => client.close(),
            Client::Datagrams(client, _) => client.close(),
        }
        Ok(())
    })
}

unsafe fn retained<'a>(memory: *mut u8) -> Result<Retained<'a>, Status> {
    // SAFETY: the caller's promise.
    given(unsafe { memory.cast::<[u8; Retained::LEN]>().as_mut() }).map(Retained::uncached)
}

/// Moves a DTLS session into PQLINK_TLS_RETAINED_SIZE bytes of RAM that last through sleep; wipe the
/// client next. NEVER copy those bytes or keep them in flash, or nonces will repeat. If a write-back
/// cache stands before them, flush it straight after this call and after pqlink_tls_resume.
/// PQLINK_ERR_TLS_PENDING: a message is still under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_suspend(
    tls: *mut Tls,
    now: u64,
    retained_memory: *mut u8,
) -> Status {
    run(|| {
        // SAFETY: the caller's promise.
        let (state, mut retained) = unsafe { (state(tls)?, retained(retained_memory)?) };
        let Client::Datagrams(client, _) = &mut state.client else {
            return Err(PQLINK_ERR_ARGUMENT);
        };
        client
            .suspend(Instant::from_millis(now), &mut retained)
            .map_err(|error| match error {
                hybrid_kem_tls::SuspendError::Busy => PQLINK_ERR_TLS_PENDING,
                _ => PQLINK_ERR_NOT_CONNECTED,
            })
    })
}

/// As pqlink_tls_init, with the session that was suspended `slept` milliseconds ago, whose retained
/// bytes it erases. PQLINK_ERR_NOT_CONNECTED: there is none, it is over seven days old, or `config`
/// trusts another server. If the length of the sleep is not known, pass UINT64_MAX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_resume(
    tls: Option<&mut *mut Tls>,
    memory: *mut c_void,
    size: usize,
    config: Option<&TlsConfig>,
    now: u64,
    retained_memory: *mut u8,
    slept: u64,
) -> Status {
    let client = |config: &TlsConfig, lists: &'static mut Lists| {
        // SAFETY: the caller's promise.
        let ((settings, _), (buffer, _), mut retained) = unsafe {
            (
                lists.settings(config)?,
                config.buffers()?,
                retained(retained_memory)?,
            )
        };
        given(config.datagrams.then_some(()))?;
        let (now, slept) = (Instant::from_millis(now), Duration::from_millis(slept));
        let client = dtls::Client::resume(
            Provider::default(),
            settings,
            buffer,
            now,
            &mut retained,
            slept,
        );
        Ok(Client::Datagrams(
            client.map_err(|_| PQLINK_ERR_NOT_CONNECTED)?,
            dtls::Datagram::none(),
        ))
    };
    // SAFETY: the caller's promise.
    unsafe { make(tls, memory, size, config, client) }
}

/// Writes why the connection failed, cut to `size` bytes with a final zero, or gives PQLINK_NONE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_explain(
    tls: *mut Tls,
    text: *mut c_char,
    size: usize,
) -> Status {
    struct Text<'a>(core::slice::IterMut<'a, u8>);
    impl Write for Text<'_> {
        fn write_str(&mut self, part: &str) -> core::fmt::Result {
            part.bytes()
                .zip(&mut self.0)
                .for_each(|(byte, slot)| *slot = byte);
            Ok(())
        }
    }
    run(|| {
        // SAFETY: the caller's promise.
        let text = unsafe { memory::bytes_mut(text.cast(), size) }?;
        text.fill(0);
        let (_, room) = text.split_last_mut().ok_or(PQLINK_ERR_SIZE)?;
        // SAFETY: the caller's promise.
        let error = unsafe { state(tls) }?.error.ok_or(PQLINK_NONE)?;
        _ = write!(Text(room.iter_mut()), "{error}");
        Ok(())
    })
}

/// Erases the client and frees its memory for other uses. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pqlink_tls_wipe(tls: *mut Tls) {
    // SAFETY: the caller's promise.
    unsafe { memory::wipe(tls) }
}

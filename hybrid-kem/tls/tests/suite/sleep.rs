//! A DTLS session through deep sleep.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hybrid_kem_tls::dtls::{self, Retained};
use hybrid_kem_tls::provider::Group;
use hybrid_kem_tls::{
    Calendar, Config, Error, Instant, ResumeError, SendError, ServerName, SuspendError,
};

use crate::end::{Client, End, Everything, Memory, Peer, Transport::Dtls};
use crate::pki::{Algorithm, NAME, Pki, TODAY};
use crate::psk_config;
use crate::server::records::DATA;
use crate::server::{Script, Server};
use crate::session::connected;

const DAY: Duration = Duration::from_secs(86_400);

fn wake<'a>(
    config: Config<'a>,
    memory: &'a mut Memory,
    ram: &mut [u8; Retained::LEN],
    slept: Duration,
) -> Result<End<'a>, ResumeError> {
    let (all, mut retained) = (Everything::default(), Retained::uncached(ram));
    let client = dtls::Client::resume(
        all,
        config,
        &mut memory.buffer,
        Instant::ZERO,
        &mut retained,
        slept,
    );
    assert_eq!(*ram, [0; Retained::LEN]);
    client.map(|client| End::of(Client::Dtls(client.into())))
}

fn suspend(end: &mut End<'_>, ram: &mut [u8; Retained::LEN]) -> Result<(), SuspendError> {
    let now = end.now;
    end.dtls().suspend(now, &mut Retained::uncached(ram))
}

/// The server fails the test if a record number comes twice.
#[test]
fn a_session_goes_on_until_it_is_too_old() {
    let (mut memory, mut ram) = (Memory::new(), [0; Retained::LEN]);
    let (mut end, mut server) = connected(Dtls, &[9; 32], &mut memory);
    let mut heard = server.record(DATA, b"once");
    end.exchange(&heard);
    suspend(&mut end, &mut ram).unwrap();
    assert_eq!(
        end.dtls().seal(b"", &mut [0; 99]),
        Err(SendError::Failed(Error::Suspended))
    );
    assert!(end.exchange(&[]).is_empty());
    for _ in 0..7 {
        let mut end = wake(psk_config(), &mut memory, &mut ram, DAY).unwrap();
        end.exchange(&heard);
        assert_eq!((end.data.len(), end.stats().replays), (0, 1));
        end.update_keys();
        end.assert_echo(&mut server, b"awake");
        heard = server.record(DATA, b"once");
        end.exchange(&heard);
        // The client sleeps with two epochs of the server's, since the new one is not in use yet.
        let update = server.key_update(0);
        end.settle_after(&mut server, update);
        suspend(&mut end, &mut ram).unwrap();
    }
    assert_eq!(
        wake(psk_config(), &mut memory, &mut ram, DAY).err(),
        Some(ResumeError::TooOld)
    );
}

#[test]
fn a_snapshot_opens_once_whole_and_under_the_same_trust() {
    let (mut memory, mut ram) = (Memory::new(), [0; Retained::LEN]);
    suspend(&mut connected(Dtls, &[], &mut memory).0, &mut ram).unwrap();
    let mut refused = |config, mut ram| {
        wake(config, &mut memory, &mut ram, DAY).err() == Some(ResumeError::NoSnapshot)
    };
    for at in 0..Retained::LEN {
        let mut decayed = ram;
        decayed[at] ^= 1;
        assert!(refused(psk_config(), decayed));
    }
    assert!(refused(Config::psk(b"sensor", &[8; 32]).unwrap(), ram));
    assert!(refused(psk_config(), [0; Retained::LEN]));
    assert!(refused(
        psk_config().with_groups(&[Group::X25519MlKem768]),
        ram
    ));
    assert!(!refused(psk_config(), ram));
}

#[test]
fn a_session_whose_dates_were_ignored_does_not_pass_for_one_that_was_checked() {
    let (pki, mut memory, mut ram) = (
        Pki::new(Algorithm::P256, false),
        Memory::new(),
        [0; Retained::LEN],
    );
    let (anchors, name) = ([&pki.root[..]], ServerName::new(NAME).unwrap());
    let later = Config::chain(name, &anchors, Calendar::UnixTime(1_900_000_000)).unwrap();
    for (calendar, refusal) in [
        (TODAY, None),
        (Calendar::DangerIgnoreDates, Some(ResumeError::NoSnapshot)),
    ] {
        let mut end = End::new(
            Dtls,
            Config::chain(name, &anchors, calendar).unwrap(),
            &mut memory,
        );
        end.settle(&mut Server::new(Dtls, Script::chain(&pki)));
        suspend(&mut end, &mut ram).unwrap();
        assert_eq!(wake(later, &mut memory, &mut ram, DAY).err(), refusal);
    }
}

#[test]
fn only_an_idle_session_sleeps_and_the_cache_is_flushed() {
    static ERASURES: AtomicUsize = AtomicUsize::new(0);
    let (mut memory, mut ram) = (Memory::new(), [0; Retained::LEN]);
    let unready = suspend(&mut End::new(Dtls, psk_config(), &mut memory), &mut ram);
    assert_eq!(unready, Err(SuspendError::NotConnected));
    let (mut end, mut server) = connected(Dtls, &[], &mut memory);
    end.update_keys();
    let answer = server.exchange(&end.exchange(&[])[0]);
    assert_eq!(suspend(&mut end, &mut ram), Err(SuspendError::Busy));
    end.settle_after(&mut server, answer);
    suspend(&mut end, &mut ram).unwrap();

    let flush = |bytes: &[u8]| {
        _ = ERASURES.fetch_add(usize::from(bytes == [0; Retained::LEN]), Ordering::Relaxed)
    };
    let mut retained = Retained::with_flush(&mut ram, flush);
    dtls::Client::resume(
        Everything::default(),
        psk_config(),
        &mut [0; 64],
        Instant::ZERO,
        &mut retained,
        DAY,
    )
    .unwrap();
    assert_eq!(ERASURES.load(Ordering::Relaxed), 1);
}

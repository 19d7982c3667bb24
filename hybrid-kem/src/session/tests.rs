//! One session's choices and timers, each at its edge. The retry interval is 500 ms.

use super::epoch::MAX_FORGERIES;
use super::*;
use crate::Cipher;
use crate::exchange::Tick;
use crate::noise::Keys;
use crate::provider::ChaCha;
use crate::storage::RowIndex;
use crate::wire::Control;

const LIVE: u32 = 1;
const REPLACED: u32 = 2;
const HARD_AGE: u64 = 4 * 3_600_000;

fn at(millis: u64) -> Context {
    Context::at(millis)
}

fn epoch(number: u16) -> Epoch {
    let keys = Keys {
        send: [0; 32],
        receive: [0; 32],
        chain: [0; 32],
        h: [0; 32],
    };
    Epoch::new(number, Cipher::ChaCha, keys, &at(0))
}

/// A follower in epoch 5, which has 6 ready and has let 4 linger under `previous_sid` since time 0.
fn session(previous_sid: u32) -> Session<<ChaCha as CipherBackend>::Key> {
    let binding = Binding {
        suite: Suite::from_byte(0x11).unwrap(),
        key_set: KeySetId::default(),
        certified: None,
        initiator: true,
        leader: false,
        local_sid: LIVE,
        remote_sid: 0,
        mtu: 1200,
        path: Path::new(1200),
        address: Address::None,
    };
    let load = |number| Epochs::load(&mut ChaCha, &epoch(number)).unwrap();
    let mut session = Session::new(&binding, load(5), &at(0));
    let previous = load(4).retire(Some(previous_sid).filter(|&sid| sid != LIVE));
    session.epochs.set_next(Some(epoch(6)));
    session.epochs.set_previous(Some(previous));
    session.epochs.start_linger(Instant::ZERO);
    session
}

fn header(sid: u32, epoch: u16) -> Header {
    Header {
        control: false,
        messages: false,
        epoch,
        sid,
        counter: 1,
    }
}

#[test]
fn a_record_selects_only_a_living_epoch_of_its_own_session_id() {
    for previous_sid in [LIVE, REPLACED] {
        for now in [0, 4999, 5000, HARD_AGE - 1, HARD_AGE] {
            for (sid, number) in [LIVE, REPLACED]
                .into_iter()
                .flat_map(|sid| (3..8).map(move |number| (sid, number)))
            {
                let expected = match number {
                    4 if sid == previous_sid && now < 5000 => Ok(Which::Previous),
                    5 if sid == LIVE => Ok(Which::Current),
                    6 if sid == LIVE && now < HARD_AGE => Ok(Which::Next),
                    _ => Err(DropReason::UnknownEpoch),
                };
                let selected = session(previous_sid).select(&header(sid, number), 0, &at(now));
                assert!(selected == expected, "{previous_sid} {now} {sid} {number}");
            }
        }
    }
}

#[test]
fn the_last_allowed_forgery_ends_a_coming_epoch_too() {
    for (forgeries, lives) in [(MAX_FORGERIES - 1, true), (MAX_FORGERIES, false)] {
        let mut session = session(LIVE);
        session.epochs.get_mut(Which::Next).unwrap().forgeries = forgeries;
        assert_eq!(session.select(&header(LIVE, 6), 0, &at(0)).is_ok(), lives);
    }
}

#[test]
fn a_valid_record_reports_each_timer_that_it_changes() {
    for case in 0..8 {
        let [unanswered, first, probing] = [1, 2, 4].map(|bit| case & bit != 0);
        let mut session = session(LIVE);
        if unanswered {
            session.on_exchange_failed(&at(0));
        }
        if !first {
            session.current_mut().window.mark(0);
        }
        if probing {
            session.start(PendingKind::Probe, &at(0));
        }
        let changed = session.on_valid(Which::Current, &header(LIVE, 5), Address::None, &at(0));
        assert_eq!(changed, case != 0, "{case}");
        assert!(!session.is_unanswered() && session.is_idle());
    }
}

#[test]
fn a_peer_in_the_replaced_session_is_reminded_at_most_eight_times_an_interval() {
    let mut session = session(REPLACED);
    for (now, reminded) in [(62, false), (63, true), (125, false), (126, true)] {
        session.on_valid(
            Which::Previous,
            &header(REPLACED, 4),
            Address::None,
            &at(now),
        );
        let control = session.take_control(false, &mut at(now));
        assert_eq!(matches!(control, Some(Control::Ack(_))), reminded, "{now}");
    }
}

#[test]
fn a_piece_of_init_prolongs_a_request_and_no_other_exchange() {
    for (kind, prolonged) in [(PendingKind::Request, true), (PendingKind::Probe, false)] {
        let mut session = session(LIVE);
        session.start(kind, &at(0));
        session.on_init(6, &mut at(1));
        assert_eq!(
            session.tick(&at(30_000)).unwrap().0 == Tick::Wait,
            prolonged
        );
    }
}

#[test]
fn no_exchange_starts_beside_another_or_while_closing() {
    let busy: [fn(&mut Session<<ChaCha as CipherBackend>::Key>); 3] = [
        |session| session.start(PendingKind::Probe, &at(0)),
        |session| {
            session.binding.leader = true;
            session.rekey_began(RowIndex::new(0), 6, Instant::ZERO);
        },
        |session| session.closing = Some(DownReason::Closed),
    ];
    assert!(session(LIVE).start_exchange(true, &at(0)));
    for occupy in busy {
        let mut session = session(LIVE);
        occupy(&mut session);
        assert!(!session.start_exchange(true, &at(0)));
    }
}

#[test]
fn init_waits_for_the_previous_epoch_but_not_for_a_replaced_session() {
    for (previous_sid, earliest) in [(LIVE, 5000), (REPLACED, 0)] {
        let mut session = session(previous_sid);
        session.binding.leader = true;
        session.current_mut().window.mark(0);
        session.ask_for_rekey(Some(RekeyReason::Application));
        session.start_exchange(false, &at(0));
        assert_eq!(session.rekey.init_at(), Instant::from_millis(earliest));
    }
}

//! Every run of two real endpoints, within bounds. `docs/internals/assurance.md` has the method.

mod history;
mod node;
mod recovery;
mod search;
mod toy;

use node::{Setup, WHOLE};
use search::Start::{Cold, Restarted, Up};
use search::{Bounds, explore};

const LINK: Setup = Setup {
    suite: "psk-mlkem512-chacha",
    leader: 0,
    both_dial: false,
    private_root: true,
    mtu: WHOLE,
    buffers: 1,
};
const RESPONDER_LEADS: Setup = Setup { leader: 1, ..LINK };
const BOTH_DIAL: Setup = Setup {
    both_dial: true,
    ..LINK
};
/// Each message is two fragments.
const NARROW: Setup = Setup { mtu: 576, ..LINK };
const PINNED: Setup = Setup {
    suite: "pinned-mlkem512-chacha",
    private_root: false,
    ..LINK
};
const FLEET: Setup = Setup {
    suite: "fleet-mlkem512-chacha",
    private_root: false,
    buffers: 3,
    ..RESPONDER_LEADS
};

macro_rules! searches {
    ($($(#[$attribute:meta])? $name:ident: $setup:ident, $start:ident, $bounds:expr;)*) => {$(
        #[test]
        $(#[$attribute])?
        fn $name() {
            let [upsets, rekeys, records, repairs] = $bounds;
            let summary = explore($setup, $start, Bounds { upsets, rekeys, records, repairs });
            println!(
                "{}: {} states, runs of up to {} inputs, data within {:?}",
                stringify!($name), summary.states, summary.depth, summary.slowest_recovery
            );
            assert!(summary.states > 10, "the search has stopped short");
        }
    )*};
}

// The bounds are upsets, rekeys, records and repairs. `cargo xtask soak explore` runs the ignored ones.
searches! {
    cold_start: LINK, Cold, [1, 0, 0, 0];
    cold_start_pinned: PINNED, Cold, [1, 0, 0, 0];
    cold_start_fleet: FLEET, Cold, [1, 0, 0, 0];
    both_dial: BOTH_DIAL, Cold, [0, 1, 0, 0];
    rekey: LINK, Up, [1, 1, 0, 0];
    rekey_led_by_the_responder: RESPONDER_LEADS, Up, [1, 1, 0, 0];
    rekey_under_data: LINK, Up, [0, 1, 1, 0];
    restart: LINK, Restarted, [0, 0, 1, 2];
    missing: NARROW, Cold, [0, 0, 0, 2];
    missing_in_a_rekey: NARROW, Up, [0, 1, 0, 2];

    #[ignore] long_restart: LINK, Restarted, [1, 0, 0, 2];
    #[ignore] long_restart_pinned: PINNED, Restarted, [1, 0, 0, 2];
    #[ignore] long_repaired_cold_start: LINK, Cold, [1, 0, 0, 2];
    #[ignore] long_repaired_rekey: LINK, Up, [1, 1, 0, 1];
    #[ignore] long_cold_start: LINK, Cold, [2, 0, 0, 0];
    #[ignore] long_cold_start_pinned: PINNED, Cold, [2, 0, 0, 0];
    #[ignore] long_cold_start_fleet: FLEET, Cold, [2, 0, 0, 0];
    #[ignore] long_cold_start_and_rekey: LINK, Cold, [1, 1, 0, 0];
    #[ignore] long_both_dial: BOTH_DIAL, Cold, [1, 0, 0, 0];
    #[ignore] long_both_dial_again: BOTH_DIAL, Up, [1, 1, 0, 0];
    #[ignore] long_fragments: NARROW, Cold, [1, 0, 0, 0];
    #[ignore] long_rekey_in_fragments: NARROW, Up, [1, 1, 0, 0];
    #[ignore] long_rekey: LINK, Up, [2, 1, 0, 0];
    #[ignore] long_rekey_fleet: FLEET, Up, [1, 1, 0, 0];
    #[ignore] long_two_rekeys: LINK, Up, [1, 2, 0, 0];
    #[ignore] long_rekey_under_data: RESPONDER_LEADS, Up, [1, 1, 1, 0];
}

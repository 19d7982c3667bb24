//! Standard input comes out whole, or `connect` says that it did not.

use std::thread::sleep;
use std::time::Duration;

use rand_core::{Rng, SeedableRng};

use crate::paths::{Fate, Relay};
use crate::rig::{End, PSK, noise, site};

/// Drops and delays these percentages of the datagrams.
fn lossy(server: &str, drop: u32, delay: u32) -> Relay {
    let mut dice = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    Relay::start(server, move |_, _| match dice.next_u32() % 100 {
        roll if roll < drop => Fate::Drop,
        roll if roll < drop + delay => Fate::Delay,
        _ => Fate::Pass,
    })
}

fn acknowledged(error: &str) -> usize {
    let count = error.strip_suffix(" bytes were acknowledged").unwrap();
    count.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn both_directions_are_whole_through_loss_and_reordering() {
    let site = site();
    for (drop, delay, len) in [(1, 0, 2_000_000), (0, 10, 1_000_000), (20, 5, 50_000)] {
        let (up, down) = (noise(len), noise(len + 1));
        let (server, address) = End::listen(&site, PSK);
        let (mut server, relay) = (server.feed(&down), lossy(&address, drop, delay));
        let options = format!("{PSK} --timeout 100");
        let mut client = End::connect(&site, &relay.address, &options).feed(&up);
        let outputs = [server.collect(usize::MAX), client.collect(usize::MAX)];
        client.process.succeeds();
        // What was acknowledged has been written, so killing the server loses nothing.
        server.kill();
        assert!(
            outputs.map(|it| it.join().unwrap()) == [up, down],
            "{drop} {delay}"
        );
    }
}

#[test]
fn a_reader_that_pauses_for_longer_than_the_timeout_loses_nothing() {
    let (site, data) = (site(), noise(12_000_000));
    let (mut server, address) = End::listen(&site, PSK);
    let mut client = End::connect(&site, &address, &format!("{PSK} --timeout 9")).feed(&data);
    sleep(Duration::from_secs(12));
    assert!(client.process.child.try_wait().unwrap().is_none());
    server.expect_output(&data);
    client.process.succeeds();
}

#[test]
fn connect_writes_all_that_came_before_it_ends() {
    let site = site();
    for (kind, len) in [("", 6_000_000), ("--datagrams --max-kbps 2000", 150_000)] {
        let (_server, address) = End::listen(&site, &format!("{PSK} --echo"));
        let (data, options) = (noise(len), format!("{PSK} --wait 2 {kind}"));
        let mut client = End::connect(&site, &address, &options).feed(&data);
        sleep(Duration::from_secs(4));
        client.expect_output(&data);
        client.process.succeeds();
    }
}

#[test]
fn a_killed_listener_is_a_failure_that_counts_only_what_was_written() {
    let (site, data) = (site(), noise(5_000_000));
    let (mut server, address) = End::listen(&site, PSK);
    let mut client = End::connect(&site, &address, &format!("{PSK} --timeout 6")).feed(&data);
    server.expect_output(&data[..500_000]);
    server.kill();
    let rest = server.collect(usize::MAX).join().unwrap();
    let count = acknowledged(&client.fails(1, "silent for 6 s"));
    assert!(count <= 500_000 + rest.len() && data[500_000..].starts_with(&rest));
}

#[test]
fn a_restart_breaks_a_stream_but_not_a_run_of_lines() {
    let site = site();
    for lines in ["", "--lines"] {
        let (mut server, address) = End::listen(&site, &format!("{PSK} --echo"));
        let mut client = End::connect(&site, &address, &format!("{PSK} {lines}"));
        client.write(b"before\n");
        client.expect_output(b"before\n");
        server.kill();
        let (mut server, _) = End::listen_at(&site, &address, PSK);
        client.write(b"after\n");
        if lines.is_empty() {
            assert_eq!(
                acknowledged(&client.fails(1, "lost its place in mid-stream")),
                7
            );
        } else {
            server.expect_output(b"after\n");
            client.input = None;
            client.process.succeeds();
        }
    }
}

#[test]
fn connect_gives_up_on_a_peer_that_has_closed_or_vanished_while_its_input_was_idle() {
    let site = site();
    for closes in [true, false] {
        let (mut server, address) = End::listen(&site, PSK);
        let mut client = End::connect(&site, &address, &format!("{PSK} --timeout 6"));
        client.write(b"one");
        server.expect_output(b"one");
        if closes {
            server.output = None;
            client.write(b"two");
            server.process.succeeds();
        } else {
            server.kill();
        }
        let error = client.fails(
            1,
            if closes {
                "gone for 6 s"
            } else {
                "silent for 6 s"
            },
        );
        assert!(acknowledged(&error) <= 3);
    }
}

#[test]
fn connect_stays_for_what_the_peer_has_waiting_and_fails_if_nobody_reads_it() {
    let (site, data) = (site(), noise(3_000_000));
    for reads in [true, false] {
        let (server, address) = End::listen(&site, PSK);
        let _server = server.feed(&data);
        let mut client = End::connect(&site, &address, PSK).feed(b"");
        if reads {
            sleep(Duration::from_secs(3));
            client.expect_output(&data);
            client.process.succeeds();
        } else {
            client.output = None;
            client.fails(1, "cannot write to standard output");
        }
    }
}

#[test]
fn each_line_is_one_message_up_to_the_limit() {
    let site = site();
    let (mut server, address) = End::listen(&site, &format!("{PSK} --lines"));
    let text = format!("short\n\n{}\nunfinished", "x".repeat((1 << 20) - 1));
    let options = format!("{PSK} --lines");
    let mut client = End::connect(&site, &address, &options).feed(text.as_bytes());
    server.expect_output((text + "\n").as_bytes());
    client.process.succeeds();

    let text = format!("first\n{}\nlast\n", "x".repeat(1 << 20));
    let mut client = End::connect(&site, &address, &options).feed(text.as_bytes());
    assert_eq!(acknowledged(&client.fails(2, "limit of 1048576 bytes")), 6);
}

#[test]
fn the_echoes_that_one_run_left_behind_do_not_reach_the_next() {
    let (site, data) = (site(), noise(1_000_000));
    let (_server, address) = End::listen(&site, &format!("{PSK} --echo"));
    let mut first = End::connect(&site, &address, PSK).feed(&data);
    first.expect_output(&data[..1000]);
    sleep(Duration::from_secs(2));
    first.kill();
    let mut second = End::connect(&site, &address, PSK).feed(b"mine");
    let output = second.collect(usize::MAX);
    second.process.succeeds();
    assert!(output.join().unwrap() == b"mine");
}

//! The command on paths that are slow or narrow, or that change under it.

use std::sync::mpsc::channel;

use crate::paths::{Fate, Relay, is_fragment};
use crate::rig::{End, PSK, fleet, noise, site};

#[test]
fn a_path_that_drops_large_datagrams_carries_a_handshake_a_rekey_and_a_file() {
    let (site, data) = (site(), noise(50_000));
    site.write("often.toml", "max_age = '2s'\nstressed_age = '2s'\n");
    let options = |name| format!("{} --policy often.toml --retry-ms 100", fleet(name));
    let (mut server, address) = End::listen(&site, &options("server"));
    let relay = Relay::start(&address, |_, it| {
        if it.len() > 576 {
            Fate::Drop
        } else {
            Fate::Pass
        }
    });
    let mut client = End::connect(
        &site,
        &relay.address,
        &(options("device") + " --timeout 100"),
    );
    client.write(&data);
    server.expect_output(&data);
    client.process.expect("rekeyed");
}

#[test]
fn a_sender_of_plain_records_is_told_of_a_restart_and_dials_again() {
    let site = site();
    let (mut server, address) = End::listen(&site, PSK);
    let mut client = End::connect(&site, &address, &format!("{PSK} --datagrams"));
    client.write(b"before");
    server.expect_output(b"before");
    server.kill();
    let (mut server, _) = End::listen_at(&site, &address, PSK);
    let mut input = client.input.take().unwrap();
    std::thread::spawn(move || {
        while std::io::Write::write_all(&mut input, b"x").is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    });
    client
        .process
        .expect(&hybrid_kem::Event::SessionLost.to_string());
    server.expect_output(b"x");
}

#[test]
fn a_handshake_survives_a_change_of_address_in_its_middle() {
    let site = site();
    for (ours, theirs) in [(PSK.into(), PSK.into()), (fleet("device"), fleet("server"))] {
        let (mut server, address) = End::listen(&site, &theirs);
        let moves = |up, it: &[u8]| {
            if up && is_fragment(it) {
                Fate::Move
            } else {
                Fate::Pass
            }
        };
        let relay = Relay::start(&address, moves);
        let mut client = End::connect(&site, &relay.address, &ours).feed(b"moved");
        client.process.succeeds();
        server.expect_output(b"moved");
    }
}

#[test]
fn a_pinned_dialler_that_reboots_in_mid_handshake_gets_its_link() {
    let site = site();
    let pinned = |own, peer| format!("--root-file psk --key {own}.key --peer-key {peer}.key.pub");
    let (mut server, address) = End::listen(&site, &pinned("server", "device"));
    // The relay gives both boots one address, as a device has.
    let ((stalled, stall), (rebooted, reboot)) = (channel(), channel());
    let mut open = false;
    let relay = Relay::start(&address, move |up, datagram| {
        open |= reboot.try_recv().is_ok();
        if open || up || !is_fragment(datagram) {
            return Fate::Pass;
        }
        _ = stalled.send(());
        Fate::Drop
    });
    let mut client = End::connect(&site, &relay.address, &pinned("device", "server"));
    stall.recv_timeout(crate::site::PATIENCE).unwrap();
    client.kill();
    rebooted.send(()).unwrap();
    let mut client = End::connect(&site, &relay.address, &pinned("device", "server")).feed(b"back");
    client.process.succeeds();
    server.expect_output(b"back");
}

#[cfg(target_os = "linux")]
#[test]
fn a_fleet_suite_comes_up_at_9600_baud() {
    let ports = crate::paths::null_modem(9600);
    let (site, data) = (site(), noise(2000));
    let line = |end: usize| format!("--serial {} --baud 9600", ports[end]);
    let words = format!("listen {} {} {}", line(0), crate::SERVER, fleet("server"));
    let mut server = End::start(&site, &words);
    server.process.expect("listening on ");
    let mut client = End::connect(&site, &line(1), &fleet("device")).feed(&data);
    server.expect_output(&data);
    client.process.succeeds();
}

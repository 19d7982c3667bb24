//! Revocation lists are in force by default, and reloaded on request.

use crate::rig::{End, PSK, fleet, site};
use crate::{CLIENT, SERVER};

/// The start of each command that accepts the device under a fleet credential.
fn servers() -> [String; 2] {
    let (keys, id) = (fleet("server"), "--id 00000000000000a1");
    let entropy = keys.replace("--key", "--link-key");
    [
        format!("listen --bind 127.0.0.1:0 --echo {SERVER} {keys}"),
        format!("entropy serve --bind 127.0.0.1:0 --echo {id} {entropy}"),
    ]
}

#[cfg(unix)]
#[test]
fn servers_use_the_list_beside_the_issuer_and_reload_it_but_never_an_older_one() {
    for words in servers() {
        let site = site();
        let first = site.read("ca/revocations.bin");
        let server = site.start(&words);
        let mut device = End::connect(&site, &server.expect("listening on "), &fleet("device"));
        device.write(b"hello");
        device.expect_output(b"hello");

        site.ok("ca revoke ca --id 00000000000000b2");
        server.signal("HUP");
        server.expect("reloaded");
        server.expect("down: the peer's credential no longer holds");

        let fresh = site.start(&words);
        let _device = End::connect(&site, &fresh.expect("listening on "), &fleet("device"));
        fresh.expect("revoked");

        site.write("ca/revocations.bin", first);
        server.signal("HUP");
        server.expect("the earlier file stays in force: cannot use ca/revocations.bin");
    }
}

#[test]
fn an_acceptor_without_a_list_starts_only_if_told_to() {
    let site = site();
    std::fs::remove_file(site.path("ca/revocations.bin")).unwrap();
    for words in servers() {
        site.refuses(&words, "has no revocation list");
        let server = site.start(&format!("{words} --no-revocations"));
        let address = server.expect("listening on ");
        let mut device = End::connect(&site, &address, &fleet("device")).feed(b"hello");
        device.expect_output(b"hello");
    }
    site.write("ca/revocations.bin", "damaged");
    site.refuses(
        &format!("{} --no-revocations", servers()[0]),
        "ca/revocations.bin",
    );
}

#[test]
fn connect_refuses_a_revoked_server_by_default() {
    let site = site();
    let server = site.start(&servers()[0]);
    let address = server.expect("listening on ");
    site.ok("ca revoke ca --id 00000000000000a1");
    End::connect(&site, &address, &fleet("device"))
        .process
        .expect("revoked");
}

#[test]
fn a_policy_is_cut_short_only_by_the_hard_age_and_not_in_silence() {
    let (site, nobody) = (site(), crate::rig::socket());
    site.write("long.toml", "max_age = '6h'");
    let address = nobody.local_addr().unwrap();
    for (medium, warns) in [("ethernet", true), ("cellular", false)] {
        let options = format!("{PSK} --policy long.toml --medium {medium} --timeout 1");
        let log = site
            .start(&format!("connect {address} {CLIENT} {options}"))
            .finish()
            .1;
        assert_eq!(log.contains("max_age"), warns, "{log}");
    }
}

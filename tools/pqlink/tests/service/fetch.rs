//! The devices' client against the real server.

use std::collections::HashSet;
use std::process::Output;

use crate::site::{PQLINK, Site};
use crate::{DEVICE, PATIENT, SERVER, site, start};

fn fetch(site: &Site, words: &str) -> Output {
    let mut command = site.command(PQLINK, &format!("entropy fetch {words}"));
    command.output().unwrap()
}

fn assert_fails(output: &Output, message: &str) {
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.contains(message), "{error}");
    assert!(output.status.code() == Some(1) && output.stdout.is_empty());
}

#[test]
fn any_amount_arrives_over_any_mtu() {
    let site = site();
    let words = format!("entropy serve {SERVER} --bind 127.0.0.1:0 {PATIENT}");
    let (_server, address) = start(&site, &words);
    for (options, len) in [
        ("", 32),
        ("--bytes 1", 1),
        ("--bytes 5000", 5000),
        ("--bytes 500 --mtu 64", 500),
        ("--bytes 100 --per-request 40 --hex", 203),
    ] {
        let bytes = fetch(
            &site,
            &format!("{address} {DEVICE} --timeout 120 {options}"),
        )
        .stdout;
        assert_eq!(bytes.len(), len, "{options}");
        let pieces = HashSet::<_>::from_iter(bytes.windows(24));
        assert_eq!(pieces.len(), len.saturating_sub(23));
    }
}

#[test]
fn the_rate_limit_is_waited_out_and_a_dead_source_is_not() {
    let site = site();
    let serve = format!("entropy serve {SERVER} --bind 127.0.0.1:0 {PATIENT}");
    let (_server, address) = start(&site, &format!("{serve} --rate 2"));
    let words = format!("{address} {DEVICE} --timeout 120 --bytes 6 --per-request 1");
    assert_eq!(fetch(&site, &words).stdout.len(), 6);

    let (_server, address) = start(&site, &format!("{serve} --source /dev/zero"));
    let output = fetch(&site, &format!("{address} {DEVICE} --timeout 120"));
    assert_fails(&output, "source is unavailable");
}

#[test]
fn a_whole_fleet_is_served_except_the_revoked() {
    let site = Site::new();
    site.enrol("server", 0xa1, "--role gateway");
    (1..=3).for_each(|id| site.enrol(&format!("d{id}"), id, ""));
    site.ok("ca revoke ca --id 0000000000000003");
    let fleet = "--issuer ca/issuer.pub --root-file ca/fleet.root";
    let own = "--id 00000000000000a1 --link-key server.key --credential server.cred";
    let more = format!("--revocations ca/revocations.bin --bind 127.0.0.1:0 {PATIENT}");
    let (_server, address) = start(&site, &format!("entropy serve {own} {fleet} {more}"));
    let device = |id: u64, timeout: u32| {
        let own = format!("--id {id:016x} --key d{id}.key --credential d{id}.cred");
        let more = format!("--peer-id 00000000000000a1 --timeout {timeout}");
        fetch(&site, &format!("{address} {own} {fleet} {more}"))
    };
    assert_eq!([1, 2].map(|id| device(id, 120).stdout.len()), [32, 32]);
    assert_fails(&device(3, 1), "no link to the server");
}

#[test]
fn bad_usage_names_the_option() {
    let site = site();
    for (words, message) in [
        ("", "--https"),
        ("--https 127.0.0.1:0", "--cert"),
        ("--id 00000000000000a1", "give --psk-file"),
        ("--id 00000000000000a1 --psk-file psk", "need --peer-id"),
        ("--https 8443 --cert cert.pem --key key.pem", "HOST:PORT"),
    ] {
        site.refuses(&format!("entropy serve {words}"), message);
    }
    #[cfg(not(feature = "dtls"))]
    site.refuses(
        "entropy serve --dtls 127.0.0.1:0 --cert cert.pem --key key.pem",
        "--features dtls",
    );
}

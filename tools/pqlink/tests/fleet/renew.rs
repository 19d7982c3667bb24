//! `pqlink ca renew`.

use hybrid_kem::fleet::Credential;
use serde_json::Value;

use crate::site::{Site, issue};

const RENEW: &str = "ca renew ca --out renewed ";

/// The ids in the table that a run prints.
fn renewed(site: &Site, options: &str) -> Vec<u64> {
    let table = site.ok(&(RENEW.to_owned() + options));
    let ids = table
        .lines()
        .skip(1)
        .map(|row| row.split_whitespace().nth(1));
    Vec::from_iter(ids.map(|id| u64::from_str_radix(id.unwrap(), 16).unwrap()))
}

#[test]
fn only_what_is_valid_and_expires_soon_is_renewed() {
    let site = Site::new();
    site.enrol(
        "soon",
        1,
        "--days 10 --name Pump --recovery-id 0000000000000101",
    );
    site.enrol("later", 2, "--days 100");
    site.enrol("never", 3, "");
    site.enrol("stolen", 4, "--days 10");
    site.enrol("expired", 5, "--days 10");
    site.enrol("east", 0xff, "--days 10 --role gateway");
    site.enrol("west", 0xff, "--days 10 --role gateway");
    site.ok("ca revoke ca --id 0000000000000004 --public-key west.key.pub");
    let mut register: Value = serde_json::from_slice(&site.read("ca/register.json")).unwrap();
    register["credentials"][4]["not_after"] = 1.into();
    site.write("ca/register.json", register.to_string());

    site.refuses(RENEW, "--days or --not-after");
    assert_eq!(renewed(&site, "--days 365"), [1, 0xff]);
    let shown = site.ok("ca show renewed/0000000000000001.cred --ca ca");
    assert!(shown.contains("0000000000000101") && shown.contains("valid"));
    assert_eq!(site.ok("ca list ca").matches("Pump").count(), 2);
    let east = site.ok("ca show east.key.pub");
    let east = east.split_whitespace().last().unwrap();
    assert!(site.path(&format!("renewed/gateway-{east}.cred")).exists());

    assert_eq!(renewed(&site, "--days 365"), [0; 0]);
    assert_eq!(renewed(&site, "--days 365 --within 200"), [2]);
    assert_eq!(renewed(&site, "--days 365 --id 0000000000000005"), [5]);
    site.refuses(&format!("{RENEW} --id 0000000000000004"), "is revoked");
    assert_eq!(
        renewed(&site, "--days 365 --all --generation 1"),
        [1, 2, 3, 5, 0xff]
    );
    let bytes = site.read("renewed/0000000000000003.cred");
    assert_eq!(Credential::parse(&bytes).unwrap().claims().generation(), 1);
}

#[test]
fn a_renewal_that_was_recorded_but_not_written_is_made_again() {
    let site = Site::new();
    site.enrol("a", 1, "--days 10");
    assert_eq!(renewed(&site, "--days 365"), [1]);
    site.write("renewed/0000000000000001.cred", site.read("a.cred"));
    assert_eq!(renewed(&site, "--days 365"), [1]);
    assert_eq!(renewed(&site, "--days 365"), [0; 0]);
}

#[test]
fn a_key_that_is_being_left_or_was_cut_off_is_not_renewed() {
    let site = Site::new();
    site.enrol("old", 1, "--days 10");
    site.enrol("new", 1, "--days 365 --another-key");
    site.enrol("b", 2, "--days 10");
    site.ok(&(issue("b", 2) + "--days 365"));
    site.ok("ca revoke ca --serial 4");
    assert_eq!(renewed(&site, "--days 365"), [0; 0]);
}

#[test]
fn keys_that_the_folder_lacks_are_asked_for() {
    let site = Site::new();
    site.enrol("a", 1, "--days 10");
    site.enrol("b", 2, "--days 10");
    site.write("ca/register.keys", &site.read("ca/register.keys")[..700]);
    site.enrol("c", 3, "--days 10");
    site.refuses(
        &format!("{RENEW} --days 365"),
        "2 not renewed, the first of them 0000000000000001",
    );
    assert!(site.path("renewed/0000000000000003.cred").exists());
    site.write("line.CSV", "id,public_key\n0000000000000002,b.key.pub\n");
    assert_eq!(
        renewed(&site, "--days 365 --keys a.key.pub line.CSV"),
        [1, 2]
    );
}

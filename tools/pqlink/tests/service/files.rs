//! Certificates and keys as people save them.

use std::os::unix::fs::PermissionsExt;

use crate::client::Https;
use crate::site::Site;
use crate::{HTTPS, PATIENT, site, start};

fn texts(site: &Site) -> [String; 3] {
    ["cert.pem", "key.pem", "ca.pem"].map(|name| String::from_utf8(site.read(name)).unwrap())
}

fn assert_serves(site: &Site) {
    let (_server, address) = start(site, &format!("{HTTPS} {PATIENT} --timeout 120"));
    assert_eq!(Https::connect(site, &address).get("/health").status, 200);
}

#[test]
fn certificates_are_made_once_and_the_key_is_private() {
    let site = Site::new();
    site.refuses("entropy certs . --name a/b", "no host name");
    site.ok("entropy certs . --algorithm p256 --name localhost --name ::1");
    let mode = site
        .path("key.pem")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    site.refuses("entropy certs .", "never overwritten");
    assert_serves(&site);
}

#[test]
fn a_file_that_passed_through_an_editor_still_serves() {
    let site = site();
    let [cert, key, ca] = texts(&site);
    let utf16 = |text: &str| {
        let units = [0xfeff].into_iter().chain(text.encode_utf16());
        units.flat_map(u16::to_le_bytes).collect()
    };
    let both = [&*key, &cert, &ca].concat();
    type Edit<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let edits: [Edit<'_>; 7] = [
        &|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        &|text| text.replace('\n', "\r").into(),
        &|text| format!("\t{}", text.replace('\n', " \n    ")).into(),
        &|text| text.trim_end().into(),
        &|text| [b"Bag Attributes\n  name: caf\xe9\n", text.as_bytes()].concat(),
        &utf16,
        &|_| both.clone().into(),
    ];
    for edit in edits {
        site.write("cert.pem", edit(&cert));
        site.write("key.pem", edit(&key));
        assert_serves(&site);
    }
}

#[test]
fn an_unusable_file_is_named_with_its_fault() {
    let site = site();
    let [cert, key, ca] = texts(&site);
    let encrypted = key.replace("PRIVATE", "ENCRYPTED PRIVATE");
    let (reversed, one_line) = ([&*ca, &cert].concat(), key.replace('\n', " "));
    let damaged = key.replacen("\nM", "\n*", 1);
    for (cert, key, message) in [
        (&*key, &*cert, "cert.pem: it has no `-----BEGIN CERTIFICATE"),
        (&cert, &cert, "key.pem: it has no `-----BEGIN PRIVATE KEY"),
        (&cert, "\n", "key.pem is empty"),
        (&cert, &encrypted, "key.pem: it is encrypted"),
        (&cert[..200], &key, "cert.pem: it is cut short"),
        (&cert, &damaged, "key.pem: the base64"),
        (&cert, &one_line, "has lost its line breaks"),
        (&reversed, &key, "not the key of the first certificate"),
    ] {
        site.write("cert.pem", cert);
        site.write("key.pem", key);
        site.refuses(HTTPS, message);
    }
}

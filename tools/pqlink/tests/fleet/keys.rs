//! Key files in each form, and the mistakes that must neither lose nor show a secret.

use std::os::unix::fs::PermissionsExt;

use base64ct::{Base64, Encoding};

use crate::site::{PQLINK, Site, issue};

const LINK: &str = "--id 0000000000000001 --peer-id 0000000000000002";

fn text(site: &Site, name: &str) -> String {
    String::from_utf8(site.read(name)).unwrap()
}

fn digits(site: &Site, name: &str) -> String {
    text(site, name).split_whitespace().last().unwrap().into()
}

#[test]
fn no_output_replaces_a_file_of_another_kind_or_owner() {
    let site = Site::new();
    site.ok("ca init other");
    site.enrol("a", 1, "");
    site.enrol("b", 2, "");
    site.enrol("east", 0xff, "--role gateway");
    site.enrol("west", 0xff, "--role gateway");
    site.write("page.html", "<!DOCTYPE html>\n<title>Mine</title>");
    site.write(
        "traffic.csv",
        "time,bytes\n1700000000,5\n1700000060,7\n1700000120,9\n",
    );
    site.write("noise.bin", site.read("a.cred"));
    std::os::unix::fs::symlink("ca/issuer.key", site.path("link.html")).unwrap();
    let writers = [
        "policy replay traffic.csv --report",
        "entropy assess noise.bin --report",
        "entropy sts noise.bin --report",
        "keygen",
        "ca export a.cred --format c --out",
        "ca issue ca --id 0000000000000001 --public-key a.key.pub --out",
        "ca issue ca --id 00000000000000ff --role gateway --public-key west.key.pub --out",
    ];
    for file in [
        "ca/issuer.key",
        "link.html",
        "page.html",
        "traffic.csv",
        "b.cred",
        "east.cred",
    ] {
        let before = site.read(file);
        for writer in writers {
            site.refuses(&format!("{writer} {file}"), file);
            assert!(site.read(file) == before, "{writer} {file}");
        }
    }
    site.refuses(
        &issue("a", 1).replace("issue ca", "issue other"),
        "another issuer",
    );
    for _ in 0..2 {
        site.ok("policy replay traffic.csv --report report.html");
        site.ok(&(issue("east", 0xff) + "--role gateway"));
    }
}

#[test]
fn no_error_prints_a_secret() {
    let site = Site::new();
    site.ok("keygen psk");
    site.enrol("a", 1, "");
    site.ok("ca export psk --format c --out psk.h");
    let [psk, seed, issuer] = ["psk", "a.key", "ca/issuer.key"].map(|name| digits(&site, name));
    site.write(
        "value.toml",
        format!("max_age = \"{psk}\"\nid = \"{psk}\"\n"),
    );
    site.write("name.toml", format!("{psk} = 1\n"));
    site.write(
        "table.csv",
        format!("id,public_key,name\n0000000000000009,a.key.pub,{psk}\n"),
    );
    site.write("traffic.csv", "time,bytes\n1700000000,5\n1700000060,7\n");
    let base64 = Base64::encode_string(&hex::decode(&psk).unwrap());
    let der = format!("3054020100300b060960864801650304040104428040{seed}");
    let pem = Base64::encode_string(&hex::decode(der).unwrap());
    site.write(
        "a.pem",
        format!("-----BEGIN PRIVATE KEY-----\n{pem}\n-----END PRIVATE KEY-----\n"),
    );
    let (pasted, damaged) = (format!("keys/{psk}.key"), format!("{}!", &psk[..40]));
    let mistakes = [
        "psk",
        "a.key",
        "ca/issuer.key",
        "a.pem",
        "psk.h",
        "value.toml",
        "name.toml",
        "table.csv",
        &psk,
        &seed,
        &pasted,
        &damaged,
        &base64,
    ];
    for words in [
        "{}",
        "keygen --kem {} x",
        "keygen absent/{}",
        "gateway {}",
        "decode {}",
        "policy replay {}",
        "policy fit traffic.csv --policy {}",
        "entropy assess {}",
        "entropy sts {}",
        "ca list {}",
        "ca show {}",
        "ca enrol ca {} --out issued",
        "ca issue ca --id {} --public-key a.key.pub --out a.cred",
        "ca issue ca --id 0000000000000001 --public-key {} --out a.cred",
        &format!("connect {LINK} --psk-file {{}} --serial absent"),
        &format!("listen {LINK} --psk-file psk --policy {{}} --serial absent"),
    ] {
        for mistake in mistakes {
            let words = words.replace("{}", mistake);
            let output = site.command(PQLINK, &words).output().unwrap();
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
                .replace(", 0x", "");
            for secret in [&psk, &seed, &issuer, &base64, &pem] {
                let shown = (0..secret.len() - 12).any(|at| said.contains(&secret[at..at + 12]));
                assert!(!shown, "{words}: {said}");
            }
        }
    }
    site.refuses(&format!("keygen {psk}"), "looks like a key");
    site.refuses(
        &format!("{} --name={psk}", issue("a", 1)),
        "looks like a key",
    );
    site.refuses(
        "ca enrol ca table.csv --out issued",
        "the name looks like a key",
    );
}

#[test]
fn a_gateway_takes_mac_addresses_and_does_not_repeat_a_password() {
    let site = Site::empty();
    site.ok("keygen psk");
    site.write(
        "gateway.toml",
        "id = '020a.c4a1.b201'\nbind = '127.0.0.1:0'\n\
         [[peer]]\nid = '02:0A:C4:A1:B2:02'\nsuite = 'psk-mlkem512-chacha'\npsk_file = 'psk'\n\
         [mqtt]\nbroker = '127.0.0.1:1883'\nusername = 'u'\npassword_file = 'hunter2'\n",
    );
    let said = site
        .command(PQLINK, "gateway gateway.toml")
        .output()
        .unwrap()
        .stderr;
    let said = String::from_utf8_lossy(&said);
    assert!(
        said.contains("cannot read `password_file`") && !said.contains("hunter2"),
        "{said}"
    );
}

#[test]
fn blank_keys_are_refused() {
    let site = Site::new();
    site.enrol("a", 1, "");
    let seed = digits(&site, "a.key");
    for blank in ["00", "ff"].map(|byte| move |len| byte.repeat(len)) {
        for contents in [
            blank(32),
            format!("pqlink-secret-key 1 mlkem512 {}", blank(64)),
            format!("pqlink-secret-key 1 xwing {}{}", blank(32), &seed[64..]),
            format!("pqlink-public-key 1 mlkem512 {}", blank(800)),
            format!("pqlink-issuer-key 1 mldsa44 {}", blank(1312)),
        ] {
            site.write("blank", contents);
            site.refuses("ca export blank --format c --out x", "the key is blank");
        }
        site.write("b.key.pub", hex::decode(blank(1184)).unwrap());
        site.refuses(&issue("b", 2), "the key is blank");
        site.write(
            "ca/issuer.key",
            format!("pqlink-issuer-secret-key 1 mldsa44 {}", blank(32)),
        );
        site.refuses(&issue("a", 1), "the key is blank");
    }
}

#[test]
fn a_readable_signing_key_is_refused() {
    let site = Site::new();
    site.enrol("a", 1, "");
    for mode in [0o640, 0o604] {
        std::fs::set_permissions(site.path("ca/issuer.key"), PermissionsExt::from_mode(mode))
            .unwrap();
        site.refuses(&issue("a", 1), "chmod 600");
        site.refuses("ca revoke ca --serial 1", "chmod 600");
    }
}

#[test]
fn the_signing_key_takes_a_passphrase() {
    let site = Site::empty();
    site.write("first", "correct horse\r\n");
    site.write("first-again", "correct horse");
    site.write("second", "battery staple\n");
    site.ok("ca init ca --passphrase-file first");
    assert!(text(&site, "ca/issuer.key").starts_with("-----BEGIN AGE ENCRYPTED FILE-----"));
    site.ok("keygen --kem mlkem512 a.key");
    site.refuses(&issue("a", 1), "give --passphrase-file");
    site.refuses(
        &(issue("a", 1) + "--passphrase-file hunter2"),
        "the passphrase's file: No such",
    );
    site.ok("ca passphrase ca --passphrase-file first-again --new-passphrase-file second");
    site.refuses(
        &(issue("a", 1) + "--passphrase-file first"),
        "the passphrase is wrong",
    );
    site.ok(&(issue("a", 1) + "--passphrase-file second"));
    site.ok("ca list ca");
}

#[test]
fn a_key_is_the_same_in_every_form() {
    let site = Site::new();
    let shown = |file: &str| site.ok(&format!("ca show {file}"));
    for kem in ["mlkem512", "mlkem768", "mlkem1024"] {
        site.ok(&format!("keygen --kem {kem} {kem}"));
        site.ok(&format!("ca export {kem} --format pem --out {kem}.pem"));
        assert_eq!(shown(&format!("{kem}.pem")), shown(kem));

        let public = format!("{kem}.pub");
        let (pem, hex) = (
            site.ok(&format!("ca export {public} --format pem")),
            digits(&site, &public),
        );
        let body = String::from_iter(pem.lines().filter(|line| !line.starts_with('-')));
        let bytes = hex::decode(&hex).unwrap();
        for form in [
            format!("\u{feff}Unit 7\r\n{}and more", pem.replace('\n', "\r\n  ")).into_bytes(),
            pem.replace('\n', " ").into_bytes(),
            Base64::decode_vec(&body).unwrap(),
            body.into_bytes(),
            [b"# S\xfcd\n", hex.as_bytes()].concat(),
            String::from_iter(bytes.iter().map(|byte| format!("0x{byte:02X}, "))).into_bytes(),
            bytes,
        ] {
            site.write("form", form);
            assert_eq!(shown("form"), shown(&public));
        }
        site.write(
            "table.csv",
            format!("id,public_key\n{:012x},\"{pem}\"\n", hex.len()),
        );
        site.ok("ca enrol ca table.csv --out issued");
    }
    site.write(
        "issuer.pem",
        site.ok("ca export ca/issuer.pub --format pem"),
    );
    assert_eq!(shown("issuer.pem"), shown("ca/issuer.pub"));

    site.ok("keygen --kem xwing x");
    site.refuses("ca export x.pub --format pem", "no RFC");
    site.refuses("ca export mlkem512 --format pem", "give --out");
    let issue = "ca issue ca --id 0000000000000001 --out a.cred --public-key";
    site.refuses(&format!("{issue} mlkem512.pem"), "it is a secret key");
    site.refuses(
        &format!("{issue} issuer.pem"),
        "it is an issuer's public key",
    );
}

#[test]
#[ignore = "needs $PQLINK_DATA"]
fn conformance_the_ietf_example_keys_are_written_back_unchanged() {
    let site = Site::empty();
    let folder = std::fs::read_dir(test_data::path("pkix")).unwrap();
    let mut files = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
    files.retain(|file| file.extension().is_some_and(|it| it == "pub"));
    for file in &files {
        site.write("key", std::fs::read(file).unwrap());
        let name = file.file_name().unwrap().to_string_lossy();
        if name.starts_with("ML-KEM") || name.starts_with("ML-DSA-44") {
            assert_eq!(
                site.ok("ca export key --format pem").trim(),
                text(&site, "key").trim()
            );
        } else {
            site.refuses("ca show key", "which are ML-DSA-44");
        }
    }
    assert!(!files.is_empty());
}

use std::os::unix::fs::PermissionsExt;

use hybrid_kem::fleet::{Credential, RevocationList};
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::{Kem, NodeId, StaticKey};
use serde_json::Value;

use crate::site::{PQLINK, Site, issue};

fn column(site: &Site, name: &str) -> Vec<Value> {
    let rows: Vec<Value> = serde_json::from_str(&site.ok("ca list ca --json")).unwrap();
    rows.iter().map(|row| row[name].clone()).collect()
}

fn export(site: &Site, file: &str, format: &str) -> Vec<u8> {
    site.ok(&format!(
        "ca export {file} --format {format} --out {file}.{format}"
    ));
    site.read(&format!("{file}.{format}"))
}

#[test]
fn exports_are_what_the_library_takes() {
    let site = Site::new();
    site.enrol("a", 1, "--not-after 2999-12-31");
    let (provider, seed) = (
        &mut SoftwareFleet::default(),
        export(&site, "a.key", "bytes"),
    );
    let key = StaticKey::from_seed(provider, Kem::MlKem512, seed[..].try_into().unwrap()).unwrap();
    let (issuer, bytes) = (
        export(&site, "ca/issuer.pub", "bytes"),
        export(&site, "a.cred", "bytes"),
    );
    let credential = Credential::parse(&bytes).unwrap();
    credential
        .verify(provider, &issuer, key.public_key())
        .unwrap();
    assert_eq!(credential.claims().not_after(), Some(32_503_679_999));
    assert!(
        site.ok("ca show a.cred --ca ca")
            .contains("2999-12-31T23:59:59Z")
    );

    export(&site, "a.key", "c");
    export(&site, "a.key", "rust");
    let mode = site
        .path("a.key.c")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o077, 0);
    site.write("main.c", "#include <stdio.h>\n#include \"a.key.c\"\nint main(void) { fwrite(KEY_SEED, sizeof KEY_SEED, 1, stdout); }");
    site.write("main.rs", "include!(\"a.key.rust\");\nfn main() { std::io::Write::write_all(&mut std::io::stdout(), &KEY_SEED).unwrap() }");
    for (compiler, words) in [
        ("cc", "-Wall -Werror main.c -o out"),
        ("rustc", "-Dwarnings main.rs -o out"),
    ] {
        assert!(site.command(compiler, words).status().unwrap().success());
        let output = site
            .command(site.path("out").to_str().unwrap(), "")
            .output()
            .unwrap();
        assert_eq!(output.stdout, seed);
    }
    site.refuses("ca export a.key --format c", "give --out");
    site.refuses(
        "ca export ca/issuer.key --format c --out x",
        "belongs on no device",
    );
    assert!(!site.ok("ca show a.key").contains(&hex::encode(&seed[..8])));
}

#[test]
fn revoking_a_device_denies_all_its_serials_and_its_recovery_id() {
    let site = Site::new();
    site.enrol("a", 1, "--recovery-id 0000000000000101");
    site.enrol("b", 2, "");
    site.ok(&issue("a", 1));
    let first_list = site.read("ca/revocations.bin");
    site.refuses(
        "ca revoke ca --id 0000000000000001 --serial 9",
        "nothing was revoked",
    );
    for _ in 0..2 {
        site.ok("ca revoke ca --id 0000000000000001");
    }
    let bytes = site.read("ca/revocations.bin");
    let list = RevocationList::parse(&bytes).unwrap();
    assert_eq!(
        (list.version(), Vec::from_iter(list.serials())),
        (2, vec![1, 3])
    );
    assert_eq!(Vec::from_iter(list.ids()), [1, 0x101].map(NodeId::from));

    site.refuses(&issue("a", 1), "this key was revoked");
    site.refuses(&issue("b", 3), "has the same key");
    site.refuses(
        &issue("b", 2).replace("b.cred", "b.key"),
        "is not a credential",
    );
    site.refuses("ca revoke ca --below-generation 1", "nothing was revoked");
    site.ok(&(issue("b", 2) + "--generation 1"));
    site.ok("ca revoke ca --below-generation 1");
    assert_eq!(
        column(&site, "status"),
        ["revoked", "withdrawn", "revoked", "valid"]
    );

    site.write("ca/revocations.bin", first_list);
    site.refuses("ca revoke ca --serial 4", "version 3 has been signed");
    site.refuses("ca init ca", "never overwritten");
}

#[test]
fn only_gateways_share_an_id_unless_the_operator_says_so() {
    let site = Site::new();
    site.enrol("east", 0xff, "--role gateway");
    site.enrol("west", 0xff, "--role gateway");
    site.enrol("a", 1, "");
    site.ok("keygen --kem mlkem512 b.key");
    site.refuses(&issue("b", 0xff), "has another key");
    site.refuses(&issue("b", 1), "has another key, under serial 3");
    site.ok(&(issue("b", 1) + "--another-key"));
    site.ok(&issue("b", 1));
    site.ok("ca revoke ca --id 0000000000000001");
    site.enrol("c", 1, "");
}

#[test]
fn a_linked_list_is_replaced_at_its_target() {
    let site = Site::new();
    site.enrol("a", 1, "");
    let [link, target] = ["ca/revocations.bin", "served.bin"].map(|name| site.path(name));
    std::fs::rename(&link, &target).unwrap();
    std::os::unix::fs::symlink(target, link).unwrap();
    site.ok("ca revoke ca --serial 1");
    let list = site.read("served.bin");
    assert!(RevocationList::parse(&list).unwrap().serials().eq([1]));
}

#[test]
fn a_batch_is_enrolled_whole_or_not_at_all() {
    let site = Site::new();
    site.ok("keygen --kem xwing a.key");
    site.ok("keygen --kem mlkem512 b.key");
    let key = hex::encode(export(&site, "b.key.pub", "bytes"));
    let enrol = "ca enrol ca devices.csv --out issued";
    for (cell, message) in [
        (
            format!("ffff{}", &key[4..]),
            "line 3: it is not a valid mlkem512 public key",
        ),
        (key[2..].into(), "line 3: it holds 799 bytes"),
        ("a.key.pub.bytes".into(), "line 3: cannot read"),
        ("a.key".into(), "it is a secret key"),
        (
            "a.key.pub".into(),
            "line 3: 0000000000000001 has the same key",
        ),
    ] {
        let table = format!("id,public_key\n0000000000000001,a.key.pub\n0000000000000002,{cell}");
        site.write("devices.csv", table);
        site.refuses(enrol, message);
    }
    assert!(column(&site, "id").is_empty());
    site.write(
        "devices.csv",
        format!("id;public key\n0000000000000001;a.key.pub\n02-00-00-00-00-02;{key}"),
    );
    site.ok(enrol);
    assert_eq!(column(&site, "kem"), ["xwing", "mlkem512"]);
    assert!(Credential::parse(&site.read("issued/0000020000000002.cred")).is_ok());
}

#[test]
fn writers_at_the_same_time_get_different_serials() {
    let site = Site::new();
    site.enrol("a", 1, "");
    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| site.ok(&issue("a", 1)));
        }
    });
    assert_eq!(column(&site, "serial"), [1, 2, 3, 4, 5, 6]);
}

/// A limit on the size of files stops each write part of the way: by a signal that kills the
/// process, or, with that ignored, by an error as from a full disk.
#[test]
fn a_kill_or_a_full_disk_leaves_every_file_whole() {
    let site = Site::new();
    site.enrol("a", 1, "");
    let (credential, list) = (site.read("a.cred"), site.read("ca/revocations.bin"));
    for limit in [
        "ulimit -f 0",
        "ulimit -f 2",
        "trap '' XFSZ; ulimit -f 0",
        "trap '' XFSZ; ulimit -f 2",
    ] {
        for words in ["ca init other", &issue("a", 1), "ca revoke ca --serial 1"] {
            let script = format!("ulimit -c 0; {limit}; exec \"$0\" {words}");
            let output = site
                .command("sh", "-c")
                .args([&script, PQLINK])
                .output()
                .unwrap();
            assert!(!output.status.success(), "{script}");
        }
        assert!(!site.path("other").exists());
        assert!(site.read("a.cred") == credential && site.read("ca/revocations.bin") == list);
    }
    // A renewal that got as far as the register has spent its serial.
    site.ok(&issue("a", 1));
    assert_eq!(column(&site, "serial"), [1, 2, 3, 4]);
}

//! An issuer whose folder is put back from an older backup.

use hybrid_kem::fleet::{Credential, RevocationError, RevocationList};

use crate::site::{PQLINK, Site, issue};

const REVOKE: &str = "ca revoke ca --id 0000000000000001";

fn shell(site: &Site, script: &str) {
    assert!(
        site.command("sh", "-ec")
            .arg(script)
            .status()
            .unwrap()
            .success()
    );
}

fn serial(site: &Site, name: &str) -> u32 {
    Credential::parse(&site.read(name))
        .unwrap()
        .claims()
        .serial()
}

/// What a node of any release decides from the folder's list.
fn gets_in(site: &Site, name: &str) -> bool {
    let (list, credential) = (site.read("ca/revocations.bin"), site.read(name));
    let list = RevocationList::parse(&list).unwrap();
    let claims = Credential::parse(&credential).unwrap().claims();
    claims.generation() >= list.min_generation()
        && !list.denies_serial(claims.serial())
        && !list.denies_id(claims.id())
}

fn succeeds(site: &Site, earlier: &str) -> Result<(), RevocationError> {
    let [new, old] = ["ca/revocations.bin", earlier].map(|name| site.read(name));
    RevocationList::parse(&new)
        .unwrap()
        .check_succeeds(&RevocationList::parse(&old).unwrap())
}

/// Devices `a` and `b`, and a folder that `restore` has made forget `hidden.cred`, a renewal of `a`.
fn restored(restore: &str) -> Site {
    let site = Site::new();
    site.enrol("a", 1, "");
    site.enrol("b", 2, "");
    shell(&site, "cp -Rp ca backup");
    site.ok(&issue("a", 1).replace("a.cred", "hidden.cred"));
    shell(&site, restore);
    site
}

const SWAP: &str = "rm -r ca; mv backup ca";

#[test]
fn a_hidden_serial_is_kept_out_and_not_given_again() {
    for restore in [SWAP, "cp -p backup/* ca", "cp backup/register.json ca"] {
        let site = restored(restore);
        let said = site.command(PQLINK, REVOKE).output().unwrap().stderr;
        assert!(
            !gets_in(&site, "hidden.cred") && gets_in(&site, "b.cred"),
            "{restore}"
        );
        assert!(String::from_utf8_lossy(&said).contains("--merge"));
        site.enrol("c", 3, "");
        assert!(serial(&site, "c.cred") > serial(&site, "hidden.cred"));
        site.enrol("d", 4, "");
        assert_eq!(serial(&site, "d.cred"), serial(&site, "c.cred") + 1);
    }
}

#[test]
fn revoking_a_devices_key_covers_its_hidden_serial() {
    let site = restored(SWAP);
    site.ok("ca revoke ca --public-key a.key.pub");
    assert!(!gets_in(&site, "hidden.cred"));
}

#[test]
fn after_a_restore_an_id_comes_back_only_with_a_new_generation() {
    let site = restored(SWAP);
    site.ok(REVOKE);
    shell(&site, "cp ca/revocations.bin barred.bin");
    site.ok("keygen --kem mlkem512 new.key");
    site.refuses(&issue("new", 1), "--generation 1");
    site.ok(&(issue("new", 1) + "--generation 1"));
    assert!(!gets_in(&site, "hidden.cred"));
    site.ok(&issue("b", 2));
    site.ok("ca revoke ca --below-generation 1");
    let admitted = ["new.cred", "b.cred", "hidden.cred", "a.cred"].map(|it| gets_in(&site, it));
    assert_eq!(admitted, [true, true, false, false]);
    assert_eq!(succeeds(&site, "barred.bin"), Ok(()));
}

#[test]
fn otherwise_an_id_comes_back_at_once_unless_it_is_denied_for_good() {
    for (change, option) in [
        ("true", ""),
        ("cp -Rp ca new; rm -r ca; mv new ca", "--register-complete"),
    ] {
        let site = Site::new();
        site.enrol("a", 1, "");
        site.ok(REVOKE);
        shell(
            &site,
            &format!("cp ca/revocations.bin barred.bin; {change}"),
        );
        site.enrol("new", 1, option);
        assert!(gets_in(&site, "new.cred") && !gets_in(&site, "a.cred"));
        assert_eq!(
            (serial(&site, "new.cred"), succeeds(&site, "barred.bin")),
            (2, Ok(()))
        );

        site.ok("ca revoke ca --deny-id 0000000000000001");
        site.ok(REVOKE);
        site.ok("keygen --kem mlkem512 third.key");
        site.refuses(&issue("third", 1), "denied for good");
    }
}

#[test]
fn a_forgetful_list_is_refused_until_the_lost_one_is_merged() {
    let site = restored("true");
    site.ok("ca revoke ca --id 0000000000000002 --deny-id 0000000000000009");
    shell(&site, &format!("cp ca/revocations.bin fleet.bin; {SWAP}"));
    site.ok(REVOKE);
    assert_eq!(succeeds(&site, "fleet.bin"), Err(RevocationError::NotNewer));
    site.ok("ca revoke ca --deny-id 0000000000000008");
    assert_eq!(succeeds(&site, "fleet.bin"), Err(RevocationError::Readmits));
    shell(&site, "cp ca/revocations.bin forked.bin");
    site.ok("ca revoke ca --merge fleet.bin");
    assert_eq!(
        ["fleet.bin", "forked.bin"].map(|it| succeeds(&site, it)),
        [Ok(()); 2]
    );

    site.ok("ca init other");
    site.refuses("ca revoke ca --merge other/revocations.bin", "not trusted");
}

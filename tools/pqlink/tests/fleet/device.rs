//! `connect --state`, `update` and `provision`, with the real gateway.

use std::process::Stdio;

use crate::gateway::{FLEET, Gateway, head, site, socket};
use crate::site::{PQLINK, Running, Site};

const DEVICE: &str = "--id 0000000000000001 --peer-id 00000000000000ff --key device.key --root-file ca/fleet.root \
    --credential device.cred --issuer issuer.pub --state state --product pump --update-key vendor.pub --lines";

fn start(updates: &str) -> Gateway {
    let (site, service) = (site(), socket());
    site.ok("update keygen vendor");
    // Away from the issuer's list, which the device is to get from its gateway.
    site.write("issuer.pub", site.read("ca/issuer.pub"));
    for folder in ["credentials", "updates"] {
        std::fs::create_dir(site.path(folder)).unwrap();
    }
    let fleet = FLEET.replace("[[fleet]]", "credentials = 'credentials'\n[[fleet]]");
    let config =
        head(service.local_addr().unwrap()) + &fleet + "[updates]\nfolder = 'updates'\n" + updates;
    site.write("gateway.toml", config);
    Gateway::launch(site, service)
}

fn connect(gateway: &Gateway) -> Running {
    let mut command = gateway
        .site
        .command(PQLINK, &format!("connect {} {DEVICE}", gateway.address));
    Running::spawn(command.stdin(Stdio::piped()))
}

fn sign(site: &Site, version: u8, options: &str) -> Vec<u8> {
    let image = vec![version; 150_001];
    site.write("image", &image);
    site.ok(&format!(
        "update sign image --product pump --version {version} --out updates/{version} {options}"
    ));
    image
}

fn reload(gateway: &Gateway) {
    gateway.process.signal("HUP");
    gateway.process.expect("reloaded");
}

#[test]
fn a_running_device_gets_lists_renewals_and_updates_and_keeps_them() {
    let gateway = start("");
    let (site, device) = (&gateway.site, connect(&gateway));
    device.expect("revocation list 1 is in force");
    site.refuses(
        &format!("connect {} {DEVICE}", gateway.address),
        "another process is using it",
    );

    site.ok("ca renew ca --id 0000000000000001 --out credentials");
    reload(&gateway);
    device.expect("renewed to credential 3");
    site.ok("ca revoke ca --serial 2");
    let image = sign(site, 2, "--key vendor");
    site.write("updates/half-copied", &site.read("updates/2")[..9000]);
    reload(&gateway);
    device.expect("update 2 is installed");
    assert!(site.read("state/image.bin") == image && !site.path("state/image.part").exists());

    // The options still name the credential that is now revoked.
    drop(device);
    let _device = connect(&gateway);
    assert!(gateway.process.expect(" up ").contains("serial=3"));
}

#[test]
fn a_refused_update_gives_way_to_the_earlier_one_that_brings_its_key() {
    let gateway = start("");
    let site = &gateway.site;
    site.ok("update keygen next --algorithm mldsa87");
    site.ok("update sign --key vendor --product pump --version 2 --out updates/2 --add-update-key next.pub --retire-update-key vendor.pub");
    let image = sign(site, 3, "--key next");
    reload(&gateway);
    let device = connect(&gateway);
    device.expect("refused update 3: it is signed by a key that is not trusted");
    device.expect("update 3 is installed");
    assert_eq!(site.read("state/image.bin"), image);
}

#[test]
fn an_update_goes_only_to_its_audience() {
    let gateway = start("ids = ['0000000000000001']\n");
    let site = &gateway.site;
    let images = [2, 3].map(|version| sign(site, version, "--key vendor"));
    let config = String::from_utf8(site.read("gateway.toml")).unwrap();
    site.write(
        "gateway.toml",
        format!("{config}[[updates.rollout]]\nfile = '3'\npercent = 0"),
    );
    reload(&gateway);
    let device = connect(&gateway);
    device.expect("update 2 is installed");
    assert_eq!(site.read("state/image.bin"), images[0]);
    site.write(
        "gateway.toml",
        format!("{config}[[updates.rollout]]\nfile = '3'\npercent = 100"),
    );
    reload(&gateway);
    device.expect("update 3 is installed");
    site.write(
        "gateway.toml",
        format!("{config}[[updates.rollout]]\nfile = 'typo'\npercent = 1"),
    );
    site.refuses("gateway gateway.toml --check", "there is no updates/typo");
}

#[test]
fn verify_names_what_is_wrong_and_sign_replaces_nothing_else() {
    let site = Site::new();
    std::fs::create_dir(site.path("updates")).unwrap();
    for name in ["vendor", "other"] {
        site.ok(&format!("update keygen {name}"));
    }
    sign(&site, 2, "--key vendor");
    assert!(
        site.ok("update verify updates/2 --key vendor.pub")
            .contains("version      2")
    );
    let good = site.read("updates/2");
    let changed = |at: usize| [&good[..at], &[!good[at]], &good[at + 1..]].concat();
    for (file, key, message) in [
        (good.clone(), "other.pub", "not trusted"),
        (changed(2000), "vendor.pub", "its signature is wrong"),
        (changed(9000), "vendor.pub", "not the one that was signed"),
        (good[..9000].into(), "vendor.pub", "150001 were signed"),
        (site.read("image"), "vendor.pub", "not an update"),
    ] {
        site.write("file", file);
        let (status, log) = site
            .start(&format!("update verify file --key {key}"))
            .finish();
        assert!(status == Some(1) && log.contains(message), "{log}");
    }
    for (words, message) in [
        (
            "image --key vendor --out vendor",
            "is not an update, so it is not replaced",
        ),
        (
            "image --key ca/issuer.key --out new",
            "an issuer's secret key",
        ),
        (
            "vendor --key vendor --out new",
            "a secret key, not an image",
        ),
        (
            "updates/2 --key vendor --out new",
            "already a signed update",
        ),
    ] {
        site.refuses(
            &format!("update sign --product pump --version 3 {words}"),
            message,
        );
    }
    site.refuses(
        "ca export vendor --format bytes --out new",
        "belongs on no device",
    );
}

#[test]
fn a_store_image_is_a_provisioned_device() {
    let site = Site::new();
    site.ok("update keygen vendor");
    let words = "provision --id 0000000000000007 --image store.bin";
    site.refuses(words, "--update-key");
    site.ok(&format!("{words} --update-key vendor.pub"));
    let flash = hybrid_kem_device::HeapFlash(site.read("store.bin").into());
    let store = hybrid_kem_device::Store::open(flash).unwrap();
    assert_eq!(
        (store.id(), store.update_keys().count()),
        (Some(7.into()), 1)
    );
    site.refuses(
        "provision --id 0000000000000007 --image again.bin --no-updates",
        "has another key",
    );
    assert!(
        site.ok("ca renew ca --all --out renewed")
            .contains("0000000000000007")
    );
}

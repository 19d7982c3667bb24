//! Files as the first release wrote them, which every later release must open and use.
//!
//! A failure here is mended in the code, never in a fixture. `docs/reference/compatibility.md` is the promise.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hybrid_kem::fleet::{Claims, Credential, CredentialError, IssuerKey, Role};
use hybrid_kem::provider::SoftwareFleet;
use hybrid_kem::sim::{Network, address};
use hybrid_kem::{
    Cipher, Config, DropReason, Event, Failure, Kem, KeySet, Link, NodeId, Pattern, Peer, Retained,
    Root, StaticKey, Suite,
};
use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;
use serde_json::Value;
use sha2::{Digest, Sha256};
use trng_pool::{Pool, Seed};

use crate::gateway::{Gateway, socket};
use crate::site::{Site, issue};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1");
/// The hash of `SHA256SUMS`, so that no fixture changes or goes unless this line does too.
const FROZEN: &str = "97f8e5339454db79d2585623388d0fccf715d281274df3cb312d160ae8f86abb";

const GATEWAY: u64 = 0xff;
const SECOND: Duration = Duration::from_secs(1);

type Node = Link<'static, SoftwareFleet>;

/// A copy of the fixtures, private to its owner as git cannot keep them.
fn site() -> Site {
    let sums = fs::read_to_string(Path::new(FOLDER).join("SHA256SUMS")).unwrap();
    assert_eq!(hex::encode(Sha256::digest(&sums)), FROZEN);
    let site = Site::empty();
    for line in sums.lines() {
        let (sum, name) = line.split_once("  ").unwrap();
        let bytes = fs::read(Path::new(FOLDER).join(name)).unwrap();
        assert_eq!(
            hex::encode(Sha256::digest(&bytes)),
            sum,
            "{name} was changed"
        );
        fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
        site.write(name, bytes);
        fs::set_permissions(site.path(name), PermissionsExt::from_mode(0o600)).unwrap();
    }
    site
}

/// A key as a device has it in flash: the hex digits that end its file, and nothing else.
fn flashed(site: &Site, name: &str) -> Vec<u8> {
    let text = String::from_utf8(site.read(name)).unwrap();
    hex::decode(text.split_whitespace().last().unwrap()).unwrap()
}

fn root(site: &Site, name: &str) -> [u8; 32] {
    flashed(site, name).try_into().unwrap()
}

fn static_key(site: &Site, name: &str, kem: Kem) -> StaticKey<SoftwareFleet> {
    let seed = flashed(site, &format!("{name}.key")).try_into().unwrap();
    StaticKey::from_seed(&mut SoftwareFleet::default(), kem, &seed).unwrap()
}

fn node(own: u64, keys: KeySet<'static, SoftwareFleet>, device: u64) -> Node {
    let peer = match own {
        GATEWAY => Peer::accept(device.into()),
        _ => Peer::dial(GATEWAY.into(), address(1)),
    };
    let mut link = Node::default();
    link.configure(Config::new(own.into()), peer, [keys])
        .unwrap();
    link
}

fn network(nodes: [Node; 2]) -> Network<Node> {
    let mut net = Network::new(0);
    for (side, node) in (0..).zip(nodes) {
        net.add(address(side), node);
    }
    net
}

/// A device with this key and credential, and the gateway. Both have the folder's latest list.
fn fleet(site: &Site, name: &str, credential: &str, device: u64) -> Network<Node> {
    let suite = Suite::new(Pattern::Fleet, Kem::MlKem512, Cipher::ChaCha);
    let root = Root::shared(&root(site, "ca/fleet.root")).unwrap();
    let ends = [
        (device, name, credential),
        (GATEWAY, "gateway", "gateway.cred"),
    ];
    network(ends.map(|(own, name, credential)| {
        let key = Arc::new(static_key(site, name, Kem::MlKem512));
        let keys = KeySet::fleet(suite, &root, key, site.read(credential), None);
        let mut link = node(own, keys.unwrap(), device);
        link.trust_issuer(flashed(site, "ca/issuer.pub")).unwrap();
        link.load_revocations(site.read("ca/revocations.bin"))
            .unwrap();
        link
    }))
}

fn psk(site: &Site) -> Network<Node> {
    let suite = Suite::new(Pattern::Psk, Kem::MlKem768, Cipher::AesGcm);
    let keys = KeySet::psk(suite, &Root::private(&root(site, "psk")).unwrap()).unwrap();
    network([2, GATEWAY].map(|own| node(own, keys.clone(), 2)))
}

/// Why the gateway refuses the device, if it does.
fn admission(mut net: Network<Node>) -> Result<(), CredentialError> {
    net.run_for(SECOND);
    match net.take_events(1)[..] {
        [(_, Event::Up(_))] => Ok(()),
        [(_, Event::HandshakeFailed(Failure::Credential(why))), ..] => Err(why),
        ref other => panic!("{other:?}"),
    }
}

#[test]
fn keys_of_every_kem_match_their_public_keys_and_credentials() {
    let site = site();
    let export = |name: &str| {
        site.ok(&format!("ca export {name} --format bytes --out {name}.bin"));
        let bytes = site.read(&format!("{name}.bin"));
        assert_eq!(bytes, flashed(&site, name), "{name}");
        bytes
    };
    let [issuer, ..] = ["ca/issuer.pub", "ca/fleet.root", "psk"].map(export);
    for (name, kem, id, not_after) in [
        ("device", Kem::MlKem512, 1, Some(32_503_679_999)),
        ("mlkem768", Kem::MlKem768, 5, None),
        ("mlkem1024", Kem::MlKem1024, 0x0200_0000_0006, None),
        ("xwing", Kem::XWing, 7, None),
    ] {
        let [_, public] = ["key", "key.pub"].map(|kind| export(&format!("{name}.{kind}")));
        assert_eq!(static_key(&site, name, kem).public_key(), public);
        let bytes = site.read(&format!("{name}.cred"));
        let credential = Credential::parse(&bytes).unwrap();
        credential
            .verify(&mut SoftwareFleet::default(), &issuer, &public)
            .unwrap();
        let claims = credential.claims();
        assert_eq!(
            (claims.id(), claims.kem(), claims.not_after()),
            (id.into(), kem, not_after)
        );
    }
}

#[test]
fn the_revocation_list_denies_by_serial_generation_and_id() {
    let site = site();
    assert_eq!(admission(fleet(&site, "device", "device.cred", 1)), Ok(()));
    assert_eq!(
        admission(fleet(&site, "stolen", "stolen.cred", 4)),
        Err(CredentialError::Revoked)
    );
    assert_eq!(
        admission(fleet(&site, "device", "withdrawn.cred", 1)),
        Err(CredentialError::OldGeneration)
    );
    // No serial is listed for this id, which has a credential only for the sake of this test.
    let seed = flashed(&site, "ca/issuer.key").try_into().unwrap();
    let claims = Claims::new(0x104.into(), Kem::MlKem512, Role::INITIATOR, 99).with_generation(1);
    let (key, mut rng) = (
        flashed(&site, "stolen.key.pub"),
        ChaCha8Rng::seed_from_u64(0),
    );
    site.write(
        "recovery.cred",
        IssuerKey::from_seed(&seed)
            .issue(&claims, &key, &mut rng)
            .unwrap(),
    );
    assert_eq!(
        admission(fleet(&site, "stolen", "recovery.cred", 0x104)),
        Err(CredentialError::Revoked)
    );
}

#[test]
fn the_issuer_goes_on_where_it_stopped_and_old_nodes_believe_it() {
    let site = site();
    site.enrol("new", 8, "");
    assert_eq!(admission(fleet(&site, "new", "new.cred", 8)), Ok(()));
    site.refuses(&issue("stolen", 4), "this key was revoked");
    site.refuses(&issue("device", 9), "has the same key");

    // Only the register knows the device's serials and its recovery id.
    site.ok("ca revoke ca --id 0000000000000001");
    assert_eq!(
        admission(fleet(&site, "device", "device.cred", 1)),
        Err(CredentialError::Revoked)
    );
    let list = site.read("ca/revocations.bin");
    let list = hybrid_kem::fleet::RevocationList::parse(&list).unwrap();
    assert_eq!((list.version(), list.min_generation()), (4, 1));
    assert_eq!(Vec::from_iter(list.serials()), [1, 3, 4]);
    assert_eq!(Vec::from_iter(list.ids()), [1, 2, 0x104].map(NodeId::from));

    site.ok("ca enrol ca devices.csv --out renewed");
    let rows: Vec<Value> = serde_json::from_str(&site.ok("ca list ca --json")).unwrap();
    assert_eq!(rows.len(), 11);
    for (old, new) in rows[4..7].iter().zip(&rows[8..]) {
        let mut renewed = old.clone();
        renewed["serial"] = new["serial"].clone();
        assert!(new["serial"].as_u64() > rows[7]["serial"].as_u64());
        assert_eq!(*new, renewed);
    }
    assert_eq!(rows[8]["name"], "Pump, east");
}

#[test]
fn the_gateway_configuration_serves_a_device_of_each_pattern() {
    let (site, service) = (site(), socket());
    site.ok("gateway gateway-mqtt.toml --check");
    let text = String::from_utf8(site.read("gateway.toml")).unwrap();
    let ours = service.local_addr().unwrap().to_string();
    site.write("gateway.toml", text.replace("127.0.0.1:9000", &ours));
    let gateway = Gateway::launch(site, service);
    let devices = [1, 2, 3].map(|id| gateway.dial(id));
    for device in &devices {
        gateway.converse(device);
    }
    gateway.assert_metrics(&["sessions 3"]);
}

#[test]
fn the_policy_settings_rotate_a_calm_link_at_their_age() {
    let site = site();
    let rows = (0..=300).map(|minute| format!("{},1000\n", 1_700_000_000 + 60 * minute));
    site.write(
        "calm.csv",
        format!("time,bytes\n{}", String::from_iter(rows)),
    );
    for (settings, seconds) in [("policy.toml", 45.0 * 60.0), ("gateway.toml", 50.0 * 60.0)] {
        let report = site.ok(&format!(
            "policy replay calm.csv --json --policy {settings}"
        ));
        let report: Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["rotations"][0]["seconds"].as_f64(), Some(seconds));
    }
}

/// In the fleet pair, the device has changed keys and the gateway has yet to. In the psk pair both
/// have, and the old epoch lingers. Each node has had its `.heard` record, and seals `.next` next.
#[test]
fn snapshots_resume_with_their_keys_counters_and_windows() {
    let site = site();
    let pairs = [
        ("fleet", fleet(&site, "device", "device.cred", 1)),
        ("psk", psk(&site)),
    ];
    for (pair, mut net) in pairs {
        let file = |side: usize, kind| {
            site.read(&format!(
                "sleep/{pair}-{}.{kind}",
                ["device", "gateway"][side]
            ))
        };
        for side in 0..2 {
            let mut memory = file(side, "retained").try_into().unwrap();
            net.with_node(side, |link, now| {
                link.resume(now, &mut Retained::new(&mut memory), SECOND)
                    .unwrap();
                let heard = link
                    .handle_datagram(now, address(9), &mut file(side, "heard"))
                    .err();
                assert_eq!(heard, Some(DropReason::Replayed));
                let mut record = [0; 64];
                let len = link.seal(now, b"awake", &mut record).unwrap().len;
                assert_eq!(record[..len], file(side, "next"));
            });
        }
        for (from, to) in [(1, 0), (0, 1)] {
            net.inject(
                address(from as u32),
                address(to as u32),
                &file(from, "next"),
            );
            net.run_for(SECOND);
            assert_eq!(
                net.take_data(to),
                [(net.node(to).peer(), b"awake".to_vec())]
            );
        }
        // A rekey needs the chaining key and the transcript hash, which no record does.
        net.with_node(1, |link, now| link.rekey(now)).unwrap();
        net.run_for(30 * SECOND);
        for side in 0..2 {
            assert_eq!(net.node(side).session().unwrap().epoch, 2);
            assert_eq!(net.node(side).stats().sessions, 0);
        }
    }
}

#[test]
fn the_stored_seed_starts_a_pool_and_is_replaced() {
    let mut flash = site().read("pool.seed");
    let draws = [0, 1].map(|_| {
        let (mut pool, mut bytes) = (Pool::new(()), [0; 32]);
        let seed = Seed::from_bytes(&flash).unwrap();
        pool.restore_trusted_seed(seed, |next| {
            flash = next.as_bytes().to_vec();
            Ok::<_, ()>(())
        })
        .unwrap();
        pool.fill(&mut bytes).unwrap();
        bytes
    });
    assert_ne!(draws[0], draws[1]);
}

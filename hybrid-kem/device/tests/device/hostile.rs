//! What a device does with a gateway that has been stolen.

use std::time::Duration;

use hybrid_kem::NodeId;
use hybrid_kem::messages::ChannelId;
use hybrid_kem_device::manifest::Manifest;
use hybrid_kem_device::wire::Downlink;
use hybrid_kem_device::{Error, Event};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::chip::{DFU, STORE};
use crate::fleet::{DEVICE, credential, image, issuer, list, rng, update, vendor};
use crate::gateway::Gateway;
use crate::world::World;

const DAY: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn refusals(world: &World) -> Vec<Error> {
    let error = |event: &Event| match event {
        Event::Refused(refused) => Some(refused.error),
        _ => None,
    };
    world.events.iter().filter_map(error).collect()
}

fn damaged(bytes: &[u8], at: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at] ^= 1;
    bytes
}

/// Whatever has gone before, an honest gateway can then update the device.
fn assert_recovers(world: &mut World) {
    *world.gateway() = Gateway::new(&[1], 99);
    world.gateway().update = Some(update(&vendor(1), 9, &image(9, true, 3000), &[]));
    world.sleep(DAY);
    world.run_until(|it| it.events.contains(&Event::UpdateInstalled(9)));
}

#[test]
fn each_forged_old_or_foreign_document_is_refused_by_name() {
    let (mut world, [ours, theirs]) = (World::new(0), [1, 2].map(issuer));
    let (key, image) = (world.public_key(), image(2, true, 100));
    let manifest = |vendor: u8, product, version, image: &[u8]| {
        self::vendor(vendor)
            .sign(product, version, image, &[], &mut rng())
            .unwrap()
    };
    let (good, renewal) = (
        manifest(1, "pump", 2, &image),
        credential(&ours, DEVICE, 3, &key),
    );
    world.gateway().list = Some(list(&ours, 2, &[40]));
    world.settle();
    let other_key = crate::world::open(&crate::chip::Chip::new(&[], 0)).map(|mut store| {
        let provider = &mut hybrid_kem_device::FleetSensor::default();
        store
            .set_key(provider, hybrid_kem::Kem::MlKem512, &[6; 64])
            .unwrap();
        store.public_key().unwrap().1.to_vec()
    });
    for (downlink, error) in [
        (
            Downlink::Manifest(&damaged(&good, 3000)),
            Error::BadSignature,
        ),
        (Downlink::Manifest(&good[..3000]), Error::Malformed),
        (
            Downlink::Manifest(&manifest(2, "pump", 2, &image)),
            Error::UntrustedKey,
        ),
        (
            Downlink::Manifest(&manifest(1, "valve", 2, &image)),
            Error::WrongProduct,
        ),
        (
            Downlink::Manifest(&manifest(1, "pump", 1, &image)),
            Error::NotNewer,
        ),
        (
            Downlink::Manifest(&manifest(1, "pump", 2, &[0; 1 << 20])),
            Error::TooLarge,
        ),
        (
            Downlink::List(&damaged(&list(&ours, 3, &[40]), 100)),
            Error::BadSignature,
        ),
        (
            Downlink::List(&list(&theirs, 3, &[40])),
            Error::UntrustedKey,
        ),
        (Downlink::List(&list(&ours, 1, &[])), Error::NotNewer),
        (Downlink::List(&list(&ours, 3, &[])), Error::Readmits),
        (
            Downlink::List(&list(&ours, 3, &Vec::from_iter(40..9000))),
            Error::NoRoom,
        ),
        (
            Downlink::Credential(&damaged(&renewal, 100)),
            Error::BadSignature,
        ),
        (
            Downlink::Credential(&credential(&theirs, DEVICE, 3, &key)),
            Error::UntrustedKey,
        ),
        (
            Downlink::Credential(&credential(&ours, DEVICE, 2, &key)),
            Error::NotNewer,
        ),
        (
            Downlink::Credential(&credential(&ours, NodeId::from(2), 3, &key)),
            Error::WrongHolder,
        ),
        (
            Downlink::Credential(&credential(&ours, DEVICE, 3, &other_key.unwrap())),
            Error::BadSignature,
        ),
        (
            Downlink::Credential(&credential(&ours, DEVICE, 40, &key)),
            Error::Revoked,
        ),
    ] {
        world.events.clear();
        world.sleep(Duration::from_secs(1800));
        world.settle();
        world.gateway().send(downlink);
        world.settle();
        assert_eq!(
            (refusals(&world), world.events.len()),
            (vec![error], 1),
            "{downlink:?}"
        );
    }
    assert_eq!(world.chip.wear(DFU), 0);
    assert_recovers(&mut world);
}

#[test]
fn an_altered_or_truncated_image_is_never_started_and_wears_the_slot_slowly() {
    let file = update(&vendor(1), 2, &image(2, true, 20_000), &[]);
    for served in [
        damaged(&file, file.len() - 1),
        file[..file.len() - 3200].into(),
    ] {
        let mut world = World::new(0);
        world.gateway().update = Some(served);
        for _ in 0..3 * 24 {
            world.gateway().send(Downlink::Ask);
            world.run_for(Duration::from_secs(20), |_| false);
            world.sleep(DAY / 24);
        }
        // Three passes at once, and then three a day.
        assert!(
            world.version() == 1 && (1..=12).contains(&world.chip.wear(DFU)),
            "{}",
            world.chip.wear(DFU)
        );
        assert_recovers(&mut world);
    }
}

#[test]
fn a_flood_of_junk_and_commands_wears_the_store_slowly() {
    let (mut world, mut rng) = (World::new(0), ChaCha8Rng::seed_from_u64(1));
    let [second, third] =
        [2, 3].map(|version| update(&vendor(1), version, &image(version, true, 5000), &[]));
    let manifests = [&second, &third].map(|it| Manifest::split(it).unwrap().0.as_bytes());
    let forged = damaged(&list(&issuer(1), 2, &[]), 100);
    let end = world.now() + DAY / 4;
    while world.now() < end {
        let mut junk = vec![0; rng.next_u32() as usize % 3000];
        rng.fill_bytes(&mut junk);
        junk.iter_mut()
            .take(1)
            .for_each(|kind| *kind = 0x80 + *kind % 7);
        if world.gateway().unsettled() < 100 {
            let mut gateway = world.gateway();
            for channel in [ChannelId::MANAGEMENT, ChannelId::UPDATES] {
                gateway.send_on(channel, &junk);
            }
            gateway.send(Downlink::List(&forged));
            gateway.send(Downlink::Manifest(manifests[rng.next_u32() as usize % 2]));
            (0..10).for_each(|_| gateway.send_on(ChannelId::APPLICATION, b"command"));
        }
        world.run_for(Duration::from_secs(10), |_| false);
    }
    // The burst, and then one in ten seconds.
    assert!(
        (3000..=1024 + 6 * 360 + 1).contains(&world.commands.len()),
        "{}",
        world.commands.len()
    );
    assert!(world.chip.wear(STORE) < 30, "{}", world.chip.wear(STORE));
    assert_recovers(&mut world);
}

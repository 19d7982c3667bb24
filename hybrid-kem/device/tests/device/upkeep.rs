//! What a device does with an honest gateway.

use std::time::Duration;

use hybrid_kem::Kem;
use hybrid_kem::messages::ChannelId;
use hybrid_kem_device::manifest::Change;
use hybrid_kem_device::wire::{Downlink, Stage};
use hybrid_kem_device::{Error, Event};
use trng_pool::{Claim, Pool, Source};

use crate::chip::{ACTIVE, Chip, STORE};
use crate::fleet::{DEVICE, GATEWAY_SERIAL, credential, image, issuer, list, update, vendor};
use crate::gateway::Gateway;
use crate::hostile::refusals;
use crate::world::{PROVISIONED, World, open};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_list_that_revokes_the_gateway_ends_the_session_and_outlives_a_reset() {
    let mut world = World::new(0);
    world.gateway().list = Some(list(&issuer(1), 2, &[GATEWAY_SERIAL]));
    world.run_until(|it| it.events == [Event::ListUpdated(2)]);
    assert!(world.device().link_mut().session().is_none());
    world.reset();
    world.run_for(HOUR / 10, |_| false);
    assert_eq!(world.device().link_mut().stats().sessions, 0);
}

#[test]
fn a_renewal_that_no_gateway_takes_leaves_the_old_credential_in_use_until_one_does() {
    let mut world = World::new(0);
    world.gateway().credential = Some(credential(&issuer(1), DEVICE, 3, &world.public_key()));
    world
        .gateway()
        .endpoint
        .load_revocations(list(&issuer(1), 1, &[3]))
        .unwrap();
    world.run_until(|it| it.events == [Event::CredentialReceived(3)]);
    world.run_for(HOUR / 10, |_| false);
    assert_eq!(world.device().link_mut().stats().sessions, 2);
    for _ in 0..3 {
        assert_eq!((world.gateway().serial(), world.events.len()), (Some(2), 1));
        world.reset();
        world.settle();
    }
    *world.gateway() = Gateway::new(&[1], 1);
    world.sleep(7 * HOUR);
    world.run_until(|it| it.events.contains(&Event::CredentialRenewed(3)));
    assert_eq!(world.gateway().serial(), Some(3));
}

#[test]
fn an_update_goes_on_through_sleeps_and_fetches_nothing_twice() {
    let (mut world, image) = (World::new(0), image(2, true, 100_001));
    world.settle();
    world.gateway().update = Some(update(&vendor(1), 2, &image, &[]));
    world.gateway().send(Downlink::Ask);
    let before = world.path.bytes.get();
    let mut sleeps = 0;
    while world.version() == 1 {
        let start = world.path.bytes.get();
        // Shorter than the manifest, and with datagrams in flight.
        world.run_until(|it| it.path.bytes.get() > start + 2500 || it.version() == 2);
        if world.version() == 1 {
            world.sleep(Duration::from_secs(5));
            sleeps += 1;
        }
    }
    assert!(sleeps > 20 && world.gateway().fetched.is_sorted_by(|a, b| a < b));
    let sent = world.path.bytes.get() - before;
    // A sleep costs no more than what was in flight, which is the three records of the inbox.
    assert!(
        sent < image.len() + sleeps * 3600,
        "{sent} bytes, {sleeps} sleeps"
    );
    world.settle();
    assert_eq!(
        world.events,
        [Event::UpdateStarted(2), Event::UpdateInstalled(2)]
    );
    world.reset();
    world.settle();
    assert!(world.chip.read(ACTIVE).starts_with(&image));
    assert!(
        world.gateway().stages.contains(&Stage::Ready)
            && world.gateway().stages.ends_with(&[Stage::Installed])
    );
}

#[test]
fn a_download_goes_on_from_its_checkpoint_after_a_power_cut() {
    let mut world = World::new(0);
    world.gateway().update = Some(update(&vendor(1), 2, &image(2, true, 60_000), &[]));
    world.run_until(|it| it.gateway().fetched.len() == 3);
    world.reset();
    world.run_until(|it| it.version() == 2);
    assert_eq!(world.gateway().fetched, [0, 16_384, 32_768, 32_768, 49_152]);
}

#[test]
fn an_image_that_does_not_bring_the_link_up_is_rolled_back_for_good() {
    let mut world = World::new(0);
    let broken = update(&vendor(1), 2, &image(2, false, 5000), &[]);
    world.gateway().update = Some(broken.clone());
    world.run_until(|it| it.version() == 2);
    world.run_until(|it| it.events.contains(&Event::UpdateRolledBack(2)));
    world.settle();
    assert_eq!(
        (world.version(), world.gateway().stages.last()),
        (1, Some(&Stage::RolledBack))
    );
    world.reset();
    world.settle();
    world
        .gateway()
        .send(Downlink::Manifest(&broken[..broken.len() - 5000]));
    world.settle();
    assert_eq!(refusals(&world), [Error::RolledBack]);

    world.gateway().update = Some(update(&vendor(1), 3, &image(3, true, 5000), &[]));
    world.gateway().send(Downlink::Ask);
    world.run_until(|it| it.events.contains(&Event::UpdateInstalled(3)));
}

#[test]
fn updates_move_a_device_to_another_issuer_and_another_vendor_key() {
    let mut world = World::new(0);
    let ([old_issuer, new_issuer], [old_vendor, new_vendor]) =
        ([1, 2].map(issuer), [1, 2].map(vendor));
    *world.gateway() = Gateway::new(&[1, 2], 0);
    let offer = |world: &mut World, vendor, version, changes: &[Change<'_>]| {
        world.gateway().update = Some(update(vendor, version, &[], changes));
        world.gateway().send(Downlink::Ask);
        world.settle();
    };
    let retire_issuer = [Change::RetireIssuer(old_issuer.id())];
    offer(&mut world, &old_vendor, 2, &retire_issuer);
    offer(
        &mut world,
        &old_vendor,
        2,
        &[Change::RetireUpdateKey(old_vendor.id())],
    );
    world.gateway().credential = Some(credential(&new_issuer, DEVICE, 7, &world.public_key()));
    offer(
        &mut world,
        &old_vendor,
        2,
        &[Change::AddIssuer(new_issuer.public_key())],
    );
    world.run_until(|it| it.events.contains(&Event::CredentialRenewed(7)));
    offer(&mut world, &old_vendor, 3, &retire_issuer);
    let swap = [
        Change::RetireUpdateKey(old_vendor.id()),
        Change::AddUpdateKey(new_vendor.public_key()),
    ];
    offer(&mut world, &old_vendor, 4, &swap);
    offer(&mut world, &old_vendor, 5, &retire_issuer);
    let mut refused = refusals(&world);
    refused.dedup();
    assert_eq!(refused, [Error::LockOut, Error::UntrustedKey]);

    world.reset();
    world.gateway().update = Some(update(&new_vendor, 5, &image(5, true, 100), &[]));
    world.run_until(|it| it.events.contains(&Event::UpdateInstalled(5)));
    assert_eq!(
        Vec::from_iter(world.device().link_mut().endpoint().issuers()),
        [new_issuer.id()]
    );
}

#[test]
fn a_command_to_reboot_runs_once() {
    let mut world = World::new(0);
    world.settle();
    for command in [&b"reboot"[..], b"open", b"reboot"] {
        world.gateway().send_on(ChannelId::APPLICATION, command);
    }
    world.settle();
    assert_eq!(world.commands, [&b"reboot"[..], b"open", b"reboot"]);
}

#[test]
fn no_two_boots_draw_the_same_bytes_from_one_noise_source() {
    let chip = Chip::new(&PROVISIONED, 0);
    let drawn = (0..400).map(|_| {
        let mut noise = crate::fleet::rng();
        let read = move |bytes: &mut [u8]| {
            rand_core::Rng::fill_bytes(&mut noise, bytes);
            Ok(bytes.len())
        };
        let mut pool = Pool::start_lean(Source::from_fn(read, Claim::whitened(4000))).unwrap();
        open(&chip).unwrap().seed(&mut pool).unwrap();
        let mut bytes = [0; 16];
        pool.fill(&mut bytes).unwrap();
        bytes
    });
    assert_eq!(std::collections::HashSet::<_>::from_iter(drawn).len(), 400);
    assert!(chip.wear(STORE) > 0 && open(&chip).unwrap().public_key().unwrap().0 == Kem::MlKem512);
}

#[test]
fn a_list_that_has_decayed_in_flash_stops_a_cold_boot() {
    let mut world = World::new(0);
    let list = list(&issuer(1), 1, &[]);
    let at = PROVISIONED
        .windows(list.len())
        .position(|it| it == list)
        .unwrap();
    world.chip.flip(at + 20);
    assert_eq!(world.boot().err(), Some(Error::Damaged));
}

/// `cargo xtask figures device` reads what this prints.
#[test]
fn an_update_at_a_tenth_lost_costs_little_more_than_its_size() {
    let image = image(2, true, 200 * 1024);
    let file = update(&vendor(1), 2, &image, &[]);
    let ratios = (0..20).map(|seed| {
        let mut world = World::new(seed);
        world.settle();
        world.path.loss_percent.set(10);
        world.path.bytes.set(0);
        world.gateway().update = Some(file.clone());
        world.gateway().send(Downlink::Ask);
        world.run_until(|it| it.gateway().stages.contains(&Stage::Ready) || it.version() == 2);
        world.path.bytes.get() as f64 / image.len() as f64
    });
    let mean = ratios.sum::<f64>() / 20.0;
    println!("\n{{\"update_bytes_ratio\": {mean}}}");
    assert!((1.1..1.35).contains(&mean), "{mean}");
}

#[test]
fn a_decayed_first_record_brings_back_no_older_list() {
    let mut world = World::new(0);
    for version in 2..5 {
        world.gateway().list = Some(list(&issuer(1), version, &Vec::from_iter(100..400)));
        world.gateway().send(Downlink::Ask);
        world.run_until(|it| it.events.contains(&Event::ListUpdated(version)));
    }
    assert!(
        world.chip.read(STORE)[STORE.end / 2] != 0xff,
        "the store never changed half"
    );
    for at in [0, 40, STORE.end / 2, STORE.end / 2 + 40] {
        world.reset();
        world.chip.flip(at);
        let endpoint = world.device().link_mut().endpoint();
        assert_eq!(
            endpoint.revocations(issuer(1).id()).unwrap().version(),
            4,
            "{at}"
        );
        world.chip.flip(at);
    }
}

#[test]
fn a_renewal_cannot_cancel_its_issuers_retirement() {
    let (mut world, leaked) = (World::new(0), issuer(2));
    world.gateway().update = Some(update(
        &vendor(1),
        2,
        &[],
        &[Change::AddIssuer(leaked.public_key())],
    ));
    world.run_until(|it| it.events.contains(&Event::UpdateInstalled(2)));
    let retirement = [Change::RetireIssuer(leaked.id())];
    world.gateway().update = Some(update(&vendor(1), 3, &image(3, true, 60_000), &retirement));
    world.gateway().send(Downlink::Ask);
    world.run_until(|it| it.events.contains(&Event::UpdateStarted(3)));
    let renewal = credential(&leaked, DEVICE, 7, &world.public_key());
    world.gateway().send(Downlink::Credential(&renewal));
    world.run_until(|it| it.events.contains(&Event::UpdateInstalled(3)));
    assert_eq!(refusals(&world), [Error::Revoked]);
    assert_eq!(world.device().link_mut().endpoint().issuers().count(), 1);
}

#[test]
fn an_image_that_says_another_version_than_it_was_signed_with_is_rolled_back() {
    let mut world = World::new(0);
    world.gateway().update = Some(update(&vendor(1), 3, &image(2, true, 5000), &[]));
    world.run_until(|it| it.events.contains(&Event::UpdateRolledBack(3)));
    assert_eq!(world.version(), 1);
}

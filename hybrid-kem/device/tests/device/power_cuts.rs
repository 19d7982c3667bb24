//! The power fails during each write and each erasure in turn.

use hybrid_kem::Kem;
use hybrid_kem::messages::ChannelId;
use hybrid_kem_device::provision::{
    MAX_REPLY_LEN, MAX_REQUEST_LEN, Provisioner, Reply, Request, WRITE_LEN,
};
use hybrid_kem_device::wire::Stage;
use hybrid_kem_device::{Error, FleetSensor};

use crate::chip::{ACTIVE, Chip, STORE};
use crate::fleet::{DEVICE, bundle, credential, image, issuer, list, rng, update, vendor};
use crate::world::{PROVISIONED, World, blank, open};

/// Runs `story` without a cut, and then with one at each operation that it took.
fn at_every_cut(contents: &[u8], story: impl Fn(&mut World)) -> World {
    let run = |cut: u32| {
        let mut world = World::on(Chip::new(contents, cut.into()), 0);
        world.chip.cut_at.set(cut);
        story(&mut world);
        assert!(
            cut == u32::MAX || world.chip.operations.get() > cut,
            "cut {cut} was never reached"
        );
        world
    };
    let whole = run(u32::MAX);
    (0..whole.chip.operations.get()).for_each(|cut| _ = run(cut));
    whole
}

/// The production line's side. It stops at the first refusal.
fn provision(world: &World, bundle: impl Fn(&[u8]) -> Vec<u8>) -> Result<(), Error> {
    let (mut store, provider) = (open(&world.chip)?, &mut FleetSensor::default());
    let mut device = Provisioner::start(&mut store, provider, (DEVICE, Kem::MlKem512), &mut rng())?;
    let mut ask = |request: Request<'_>| {
        let (datagram, reply) = (&mut [0; MAX_REQUEST_LEN], &mut [0; MAX_REPLY_LEN]);
        let reply = device.answer(
            &mut store,
            provider,
            request.encode(datagram).unwrap(),
            reply,
        );
        match Reply::parse(reply.unwrap()).unwrap() {
            Reply::Refused(error) => Err(error),
            Reply::Identity { public_key, .. } => Ok(public_key.to_vec()),
            _ => Ok(Vec::new()),
        }
    };
    let bundle = bundle(&ask(Request::Identify)?);
    for (offset, bytes) in (0..).step_by(WRITE_LEN).zip(bundle.chunks(WRITE_LEN)) {
        // The line repeats a request whose reply it has missed.
        for _ in 0..2 {
            ask(Request::Write {
                total: bundle.len() as u32,
                offset,
                bytes,
            })?;
        }
    }
    ask(Request::Install).map(drop)
}

#[test]
fn while_provisioning() {
    let made = std::cell::OnceCell::new();
    at_every_cut(&blank(), |world| {
        let bundle = |key: &[u8]| made.get_or_init(|| bundle(key)).clone();
        if provision(world, bundle).is_err() {
            assert!(world.chip.is_dead());
            world.chip.cut_at.set(u32::MAX);
            assert!(matches!(
                provision(world, bundle),
                Ok(()) | Err(Error::AlreadyProvisioned)
            ));
        }
        assert_eq!(provision(world, bundle), Err(Error::AlreadyProvisioned));
        world.settle();
    });
}

#[test]
fn a_bundle_for_another_key_leaves_the_device_waiting() {
    let (world, other) = (
        World::on(Chip::new(&blank(), 0), 0),
        World::new(0).public_key(),
    );
    assert_eq!(
        provision(&world, |_| bundle(&other)),
        Err(Error::BadSignature)
    );
    assert_eq!(provision(&world, bundle), Ok(()));
}

#[test]
fn while_taking_a_list_and_a_renewal() {
    let renewal = credential(&issuer(1), DEVICE, 3, &World::new(0).public_key());
    let list = list(&issuer(1), 2, &Vec::from_iter(100..1500));
    let whole = at_every_cut(&PROVISIONED, |world| {
        (world.gateway().list, world.gateway().credential) =
            (Some(list.clone()), Some(renewal.clone()));
        world.run_until(|it| it.is_idle && it.gateway().serial() == Some(3));
        world.reset();
        world.settle();
        assert_eq!(
            world
                .device()
                .store()
                .credential()
                .unwrap()
                .claims()
                .serial(),
            3
        );
        let endpoint = world.device().link_mut().endpoint();
        assert_eq!(
            endpoint
                .revocations(endpoint.issuers().next().unwrap())
                .unwrap()
                .version(),
            2
        );
    });
    assert!(whole.chip.wear(STORE) > 0, "the store never changed half");
}

/// The bootloader's swap is among the operations. A cut during the trial rolls the image back, as a
/// crash would, and a higher version then installs.
#[test]
fn while_updating() {
    let images = [image(2, true, 17_000), image(3, true, 100)];
    let [second, third] =
        [2, 3].map(|version| update(&vendor(1), version, &images[usize::from(version) - 2], &[]));
    let rollbacks = std::cell::Cell::new(0);
    let whole = at_every_cut(&PROVISIONED, |world| {
        let has_ended = |it: &World| {
            matches!(
                it.gateway().stages.last(),
                Some(Stage::Installed | Stage::RolledBack)
            )
        };
        world.gateway().update = Some(second.clone());
        world.run_until(has_ended);
        world.reset();
        world.settle();
        if world.version() == 1 {
            rollbacks.update(|count| count + 1);
            world.gateway().update = Some(third.clone());
            world.reset();
            world.run_until(|it| it.gateway().stages.last() == Some(&Stage::Installed));
        }
        assert!(
            world
                .chip
                .read(ACTIVE)
                .starts_with(&images[usize::from(world.version()) - 2])
        );
    });
    assert!(
        whole.version() == 2 && rollbacks.get() <= 4,
        "{}",
        rollbacks.get()
    );
}

#[test]
fn while_readings_wait_in_flash_and_commands_come() {
    let reading = |number: u8| vec![number; 20 + 5 * usize::from(number)];
    // Nearly full, so that the store changes half with readings in it.
    let mut full = World::new(0);
    full.gateway().list = Some(list(&issuer(1), 2, &Vec::from_iter(100..1800)));
    full.settle();
    let whole = at_every_cut(&full.chip.read(0..ACTIVE.end), |world| {
        world.has_outbox = true;
        let mut sent = Vec::new();
        for number in 0..30 {
            // One that was refused may have been stored all the same.
            if world.device().send(&reading(number)).is_ok() {
                sent.push(reading(number));
            }
            if number % 10 == 9 {
                world.gateway().send_on(ChannelId::APPLICATION, &[number]);
                world.run_until(|it| it.gateway().readings.last().map(|it| &it.1) >= sent.last());
                world.settle();
            }
        }
        let readings = Vec::from_iter(world.gateway().readings.iter().map(|it| it.1.clone()));
        assert!(
            readings.is_sorted_by(|a, b| a < b),
            "one came twice, or out of order"
        );
        assert!(sent.len() >= 29 && sent.iter().all(|it| readings.contains(it)));
        assert!(world.commands.is_sorted_by(|a, b| a < b) && world.commands.len() >= 2);
    });
    assert!(whole.chip.wear(STORE) > 0, "the store never changed half");
}

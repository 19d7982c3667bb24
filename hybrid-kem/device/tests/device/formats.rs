//! The manifest against outside implementations, and version 1 of each stored format.

use aws_lc_rs::signature::{ML_DSA_44, ML_DSA_65, ML_DSA_87, UnparsedPublicKey};
use coset::cbor::Value;
use coset::{CoseSign1, TaggedCborSerializable};
use hybrid_kem::provider::Dsa;
use hybrid_kem_device::manifest::{Change, Manifest, UpdateKey};
use hybrid_kem_device::wire::Stage;
use hybrid_kem_device::{Error, HeapFlash, Store};

use crate::chip::{Chip, STORE};
use crate::fleet::{DEVICE, issuer, rng, vendor};
use crate::world::{World, blank};

const STORE_V1: &[u8] = include_bytes!("../fixtures/store-v1.bin");
const UPDATE_V1: &[u8] = include_bytes!("../fixtures/update-v1.bin");

#[test]
fn coset_and_aws_lc_verify_our_manifests() {
    let issuer = issuer(1);
    for (dsa, number, algorithm) in [
        (Dsa::MlDsa44, -48, &ML_DSA_44),
        (Dsa::MlDsa65, -49, &ML_DSA_65),
        (Dsa::MlDsa87, -50, &ML_DSA_87),
    ] {
        let (key, changes) = (
            UpdateKey::from_seed(dsa, &[1; 32]).unwrap(),
            [Change::AddIssuer(issuer.public_key())],
        );
        let manifest = key
            .sign("pump", 70_000, b"image", &changes, &mut rng())
            .unwrap();
        let mut cose = CoseSign1::from_tagged_slice(&manifest).unwrap();
        let public = UnparsedPublicKey::new(algorithm, key.public_key());
        cose.verify_signature(&[], |signature, signed| public.verify(signed, signature))
            .unwrap();
        let protected: Value =
            coset::cbor::from_reader(cose.protected.original_data.as_deref().unwrap()).unwrap();
        assert_eq!(protected.as_map().unwrap()[0], (1.into(), number.into()));
        let payload: Value = coset::cbor::from_reader(cose.payload.as_deref().unwrap()).unwrap();
        assert_eq!(
            payload.as_array().unwrap()[1..4],
            ["pump".into(), 70_000.into(), 5.into()]
        );
        cose.payload.as_mut().unwrap()[20] ^= 1;
        assert!(
            cose.verify_signature(&[], |signature, signed| public.verify(signed, signature))
                .is_err()
        );
    }
}

#[test]
fn no_byte_of_a_manifest_can_change() {
    let (key, manifest) = (vendor(1), Manifest::split(UPDATE_V1).unwrap().0.as_bytes());
    let verify = |bytes: &[u8]| Manifest::parse(bytes)?.verify(key.public_key());
    assert_eq!(verify(manifest), Ok(()));
    for at in (0..200).chain((200..manifest.len()).step_by(37)) {
        let mut changed = manifest.to_vec();
        changed[at] ^= 1 << (at % 8);
        assert!(
            verify(&changed).is_err() && verify(&manifest[..at]) == Err(Error::Malformed),
            "{at}"
        );
    }
}

/// The store has a renewal on trial, a mark, two readings, and the start of this update.
#[test]
fn a_version_1_store_opens_whole_and_finishes_a_version_1_update() {
    let mut world = World::on(Chip::new(&[STORE_V1, &blank()[STORE.end..]].concat(), 0), 0);
    world.has_outbox = true;
    let store = world.device().store();
    assert_eq!(
        (store.id(), store.waiting(), store.mark().map(|it| it.next)),
        (Some(DEVICE), 2, Some(1))
    );
    world.gateway().update = Some(UPDATE_V1.into());
    world.run_until(|it| it.gateway().stages.last() == Some(&Stage::Installed));
    world.settle();
    let readings = Vec::from_iter(world.gateway().readings.iter().map(|it| it.1.clone()));
    assert_eq!(readings, [b"one", b"two"]);
    assert_eq!((world.version(), world.gateway().serial()), (2, Some(3)));
    assert_eq!(world.gateway().stages[0], Stage::Downloading);
}

#[test]
fn a_store_from_later_firmware_is_left_alone() {
    let mut later = HeapFlash(STORE_V1.to_vec().into());
    let start = [0, STORE.end / 2]
        .into_iter()
        .find(|&at| later.0[at] == b'V')
        .unwrap();
    let record = &mut later.0[start..start + 192];
    record[1] = 2;
    let sum = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(&record[..188]);
    record[188..].copy_from_slice(&sum.to_be_bytes());
    assert_eq!(Store::open(later).err(), Some(Error::UnknownFormat));
}

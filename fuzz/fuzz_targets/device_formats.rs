//! What a device and its gateway say, update files, and provisioning. Every input is read as each.
#![no_main]

use std::sync::LazyLock;

use hybrid_kem::Kem;
use hybrid_kem_device::manifest::{MAX_CHANGES, Manifest};
use hybrid_kem_device::provision::{MAX_REPLY_LEN, Reply, Request};
use hybrid_kem_device::wire::{Downlink, Uplink};
use hybrid_kem_device::{FleetSensor, HeapFlash, Store};

const STORE: &[u8] = include_bytes!("../../hybrid-kem/device/tests/fixtures/store-v1.bin");
const UPDATE: &[u8] = include_bytes!("../../hybrid-kem/device/tests/fixtures/update-v1.bin");

static VENDOR: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let store = Store::open(HeapFlash(STORE.to_vec().into())).unwrap();
    store.update_keys().next().unwrap().into()
});

/// A store that has a key, and waits for its bundle.
static KEYED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut flash = HeapFlash::erased(40 << 10);
    let mut store = Store::open(&mut flash).unwrap();
    store
        .set_key(&mut FleetSensor::default(), Kem::MlKem512, &[9; 64])
        .unwrap();
    flash.0.to_vec()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(uplink) = Uplink::parse(bytes) {
        assert_eq!(Uplink::parse(&uplink.encode()), Ok(uplink));
    }
    if let Ok(downlink) = Downlink::parse(bytes) {
        assert_eq!(Downlink::parse(&downlink.to_vec()), Ok(downlink));
    }
    if let Ok((manifest, _)) = Manifest::split(bytes) {
        assert!(manifest.changes().count() <= MAX_CHANGES);
        let is_signed = UPDATE.starts_with(manifest.as_bytes());
        assert_eq!(manifest.verify(&VENDOR).is_ok(), is_signed);
    }

    let mut datagram = [b"pqp\x01", bytes].concat();
    let sum = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(&datagram);
    datagram.extend(sum.to_be_bytes());
    let out = &mut vec![0; datagram.len().max(MAX_REPLY_LEN)];
    if let Some(request) = Request::parse(&datagram) {
        assert_eq!(Request::parse(request.encode(out).unwrap()), Some(request));
    }
    if let Some(reply) = Reply::parse(&datagram) {
        assert_eq!(Reply::parse(reply.encode(out).unwrap()), Some(reply));
    }

    // No issuer has signed this key.
    let mut store = Store::open(HeapFlash(KEYED.clone().into())).unwrap();
    assert!(store.provision(&mut FleetSensor::default(), bytes).is_err() && store.id().is_none());
});

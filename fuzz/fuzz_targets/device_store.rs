//! A device's store with any bytes changed, with or without right checksums on its state records.
#![no_main]

use hybrid_kem_device::{FleetSensor, HeapFlash, Store};

const STORE: &[u8] = include_bytes!("../../hybrid-kem/device/tests/fixtures/store-v1.bin");
const STATE_LEN: usize = 192;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&mends, edits)) = bytes.split_first() else {
        return;
    };
    let mut flash = HeapFlash(STORE.to_vec().into());
    for &[high, low, byte] in edits.as_chunks().0 {
        // Half of the edits land in the log, which is a small part of the flash.
        let reach = if high < 128 { 4096 } else { STORE.len() };
        flash.0[usize::from(u16::from_be_bytes([high, low])) % reach] = byte;
    }
    let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    let is_state = |&at: &usize| {
        let (body, sum) = STORE[at..at + STATE_LEN].split_last_chunk().unwrap();
        body[0] == b'V' && crc.checksum(body).to_be_bytes() == *sum
    };
    for at in (0..4096)
        .step_by(32)
        .filter(is_state)
        .filter(|_| mends % 2 == 1)
    {
        let (body, sum) = flash.0[at..at + STATE_LEN].split_last_chunk_mut().unwrap();
        *sum = crc.checksum(body).to_be_bytes();
    }

    let Ok(mut store) = Store::open(&mut flash) else {
        return;
    };
    let provider = &mut FleetSensor::default();
    let contents = |store: &Store<&mut HeapFlash>| {
        let keys = Vec::from_iter(store.update_keys().map(<[u8]>::to_vec));
        (
            store.id(),
            store.public_key().map(|it| it.1.to_vec()),
            store.mark(),
            keys,
        )
    };
    _ = (store.key(provider), store.waiting());
    assert!(
        store.offer_list(provider, bytes).is_err()
            && store.offer_credential(provider, bytes).is_err()
    );
    // What the store believes after a write is what it finds after a reset.
    if store
        .set_key(provider, hybrid_kem::Kem::MlKem512, &[9; 64])
        .is_ok()
    {
        let before = contents(&store);
        assert_eq!(contents(&Store::open(&mut flash).unwrap()), before);
    }
});

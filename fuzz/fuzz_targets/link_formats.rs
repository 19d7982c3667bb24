//! The link's parsers: packets, credentials, revocation lists, snapshots and names.

#![no_main]

use hybrid_kem::fleet::{CREDENTIAL_LEN, Credential, RevocationList};
use hybrid_kem::provider::{Algorithms, ChaCha, Psk, small};
use hybrid_kem::wire::Packet;
use hybrid_kem::{Address, Config, Instant, KeySet, Link, NodeId, Peer, Retained, Root, Suite};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match Packet::parse(input) {
        Ok(Packet::Hello(_) | Packet::Cookie(_)) => assert_eq!(input.len(), 48),
        Ok(Packet::Open(_)) => assert_eq!(input.len(), 56),
        Ok(Packet::Fragment(fragment)) => assert_eq!(input.len(), 24 + fragment.data.len()),
        Ok(Packet::Query(_)) => assert_eq!(input.len(), 50),
        Ok(Packet::Answer(_)) => assert_eq!(input.len(), 29),
        Ok(Packet::Missing(it)) => assert_eq!(input.len(), 24 + it.lacking.bitmap.len()),
        Ok(_) => assert!(input.len() >= 28 && input[1] == 0),
        Err(_) => {}
    }
    if let Ok(credential) = Credential::parse(input) {
        assert_eq!(input.len(), CREDENTIAL_LEN);
        assert_eq!(credential.claims().id().to_bytes(), input[4..12]);
    }
    if let Ok(list) = RevocationList::parse(input) {
        assert_eq!(
            input.len(),
            RevocationList::encoded_len(list.serials().len(), list.ids().len())
        );
        assert!(list.serials().all(|serial| list.denies_serial(serial)));
        assert!(list.ids().all(|id| list.denies_id(id)));
    }
    if let Ok(text) = std::str::from_utf8(input) {
        let names = [
            text.parse::<Suite>().map(|it| it.to_string()),
            text.parse::<NodeId>().map(|it| it.to_string()),
        ];
        assert!(
            names
                .iter()
                .flatten()
                .all(|name| name.eq_ignore_ascii_case(text))
        );
    }

    // Under a root that no seed was made with, no bytes may draw a reply or give a session.
    let mut link = Link::<Algorithms<small::MlKem512, ChaCha, Psk>>::default();
    let keys = KeySet::psk(
        "psk-mlkem512-chacha".parse().unwrap(),
        &Root::private(&[1; 32]).unwrap(),
    );
    link.configure(
        Config::new(2.into()),
        Peer::accept(1.into()),
        [keys.unwrap()],
    )
    .unwrap();
    assert!(
        link.handle_datagram(Instant::ZERO, Address::None, &mut input.to_vec())
            .is_err()
    );
    let mut memory = std::array::from_fn(|at| input.get(at).copied().unwrap_or(0));
    assert!(
        link.resume(
            Instant::ZERO,
            &mut Retained::new(&mut memory),
            Default::default()
        )
        .is_err()
    );
    assert!(memory == [0; Retained::LEN] && !link.endpoint_mut().has_transmit());
});

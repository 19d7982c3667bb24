//! Credentials, issuers and revocation.

use hybrid_kem::fleet::{
    Claims, Credential, CredentialError, IssueError, RevocationError, RevocationList, Role,
};
use hybrid_kem::{DownReason, Event, Failure, Kem, KeySet};

use crate::harness::*;
use crate::spy::{SUBSTITUTE, Watched};

const KEM: Kem = Kem::MlKem512;

fn present(pair: &mut Pair, side: usize, credential: Vec<u8>, responder_issuer: usize) {
    let setup = pair.setup;
    let key = static_key(KEM, setup.ids[side]);
    let keys = KeySet::fleet(
        setup.suite,
        &setup.root(),
        key,
        credential,
        Some(ISSUERS[responder_issuer].id()),
    );
    pair.with_node(side, |link, _| setup.configure(link, side, [keys.unwrap()]));
}

#[test]
fn each_node_makes_every_check_on_the_others_credential() {
    for (side, id) in Setup::new(FLEET).ids.into_iter().enumerate() {
        let good = claims(KEM, id).with_generation(5);
        let wrong_role = Claims::new(id, KEM, [Role::RESPONDER, Role::INITIATOR][side], 1);
        let mut tampered = issue(0, good, id);
        tampered[23] ^= 0x40;
        let mut cases = vec![
            (issue(0, good.with_not_after(1000), id), None),
            (
                issue(0, good.with_not_after(999), id),
                Some(CredentialError::Expired),
            ),
            (issue(0, wrong_role, id), Some(CredentialError::WrongRole)),
            (
                issue(0, claims(KEM, 9.into()), id),
                Some(CredentialError::WrongId),
            ),
            (
                issue(0, good, 9.into()),
                Some(CredentialError::BadSignature),
            ),
            (tampered, Some(CredentialError::BadSignature)),
            (
                issue(0, good.with_generation(4), id),
                Some(CredentialError::OldGeneration),
            ),
            (
                issue(
                    0,
                    Claims::new(id, KEM, Role::BOTH, 77).with_generation(5),
                    id,
                ),
                Some(CredentialError::Revoked),
            ),
        ];
        // A responder from another issuer has another gate, so it is never reached.
        cases.extend(
            (side == 0).then(|| (issue(1, good, id), Some(CredentialError::UntrustedIssuer))),
        );
        let list = revocations(0, 1, 5, &[76, 77, 78], &[]);
        for (credential, refusal) in cases {
            let mut pair = Setup::new(FLEET).start(0);
            // No honest node would be configured with these.
            SUBSTITUTE.set(Some([issue(0, claims(KEM, id), id), credential]));
            pair.with_node(1 - side, |link, now| {
                link.endpoint_mut().set_unix_time(now, 1000);
                link.load_revocations(list.clone()).unwrap();
            });
            pair.run_for(millis(500));
            let expected = refusal.map_or(Event::Up(pair.setup.suite), |it| {
                Event::HandshakeFailed(Failure::Credential(it))
            });
            assert_eq!(pair.events(1 - side), [expected], "node {side}");
        }
    }
}

#[test]
fn expiry_needs_trusted_time() {
    for setup in Setup::new(FLEET).either_leader() {
        let mut pair = setup.start(0);
        present(
            &mut pair,
            0,
            issue(
                0,
                claims(KEM, setup.ids[0]).with_not_after(1000),
                setup.ids[0],
            ),
            0,
        );
        assert!(pair.talks_within(2));
        pair.with_node(1, |link, now| link.endpoint_mut().set_unix_time(now, 990));
        pair.run_for(secs(12));
        assert_eq!(
            pair.events(1)[1],
            Event::Down(DownReason::Credential(CredentialError::Expired))
        );
    }
}

#[test]
fn a_renewed_credential_keeps_the_session_and_serves_the_next() {
    let mut pair = Setup::new(FLEET).connect(0);
    present(
        &mut pair,
        0,
        issue(0, Claims::new(1.into(), KEM, Role::INITIATOR, 50), 1.into()),
        0,
    );
    assert!(pair.talks() && pair.events(0).is_empty());
    pair.with_node(1, |link, _| {
        link.load_revocations(revocations(0, 1, 0, &[1], &[]))
    })
    .unwrap();
    assert!(pair.talks_within(50));
    assert_eq!(
        pair.node(1).session().unwrap().credential.unwrap().serial(),
        50
    );
}

/// The C library's callers free the earlier copies once `configure` has succeeded.
#[test]
fn configuring_at_any_step_of_a_cold_start_releases_the_earlier_keys() {
    use std::sync::Arc;
    let setup = Setup::new(FLEET);
    for side in 0..2 {
        let id = setup.ids[side];
        for steps in 0..100 {
            let key = static_key(KEM, id);
            let credential = Arc::<[u8]>::from(issue(0, claims(KEM, id), id));
            let (root, mut pair) = (setup.root(), setup.start(0));
            let keys = KeySet::fleet(setup.suite, &root, key.clone(), credential.clone(), None);
            pair.with_node(side, |link, _| setup.configure(link, side, [keys.unwrap()]));
            let mut left = steps;
            pair.run_until(secs(1), |net| {
                left -= 1;
                left < 0 || epochs(net) == [Some(0); 2]
            });
            let was_up = pair.epochs() == [Some(0); 2];

            present(&mut pair, side, credential.to_vec(), 0);
            let holders = (Arc::strong_count(&key), Arc::strong_count(&credential));
            assert_eq!(holders, (1, 1), "side {side} after {steps} steps");
            pair.run_for(secs(1));
            assert_eq!(pair.events(side), [Event::Up(setup.suite)]);
            if was_up {
                break;
            }
        }
    }
}

#[test]
fn issuers_overlap_and_distrusting_one_ends_its_sessions() {
    let setup = Setup::new(FLEET);
    let mut pair = setup.start(0);
    present(&mut pair, 0, issue(0, claims(KEM, 1.into()), 1.into()), 1);
    pair.with_node(0, |link, _| link.trust_issuer(ISSUERS[1].public_key()))
        .unwrap();
    let renewed = KeySet::fleet(
        setup.suite,
        &setup.root(),
        static_key(KEM, 2.into()),
        issue(1, claims(KEM, 2.into()), 2.into()),
        None,
    );
    pair.with_node(1, |link, _| {
        setup.configure(link, 1, [setup.keys(1), renewed.unwrap()])
    });
    assert!(pair.talks_within(2));
    pair.with_node(0, |link, _| {
        link.endpoint_mut().distrust_issuer(ISSUERS[0].id())
    });
    assert!(pair.talks());
    pair.with_node(0, |link, _| {
        link.endpoint_mut().distrust_issuer(ISSUERS[1].id())
    });
    pair.run_for(millis(1));
    assert_eq!(
        pair.events(0).last(),
        Some(&Event::Down(DownReason::Credential(
            CredentialError::UntrustedIssuer
        )))
    );
}

/// A device that keeps lists in two flash slots erases the other one after each success.
#[test]
fn an_issuer_that_is_trusted_again_is_listed_once() {
    let mut link = Setup::new(FLEET).node(0);
    link.trust_issuer(ISSUERS[0].public_key()).unwrap();
    assert!(link.endpoint().issuers().eq([ISSUERS[0].id()]));
}

#[test]
fn a_list_that_is_loaded_again_releases_the_earlier_copy() {
    let mut link = Setup::new(FLEET).node(0);
    let list = revocations(0, 5, 0, &[7], &[]);
    let earlier = std::sync::Arc::<[u8]>::from(list.clone());
    link.load_revocations(earlier.clone()).unwrap();
    link.load_revocations(list).unwrap();
    assert_eq!(std::sync::Arc::strong_count(&earlier), 1);
}

#[test]
fn only_a_newer_list_from_a_trusted_issuer_is_loaded() {
    let mut link = Setup::new(FLEET).node(0);
    let current = revocations(0, 5, 0, &[7], &[9.into()]);
    assert_eq!(link.load_revocations(current.clone()), Ok(()));
    assert_eq!(link.load_revocations(current.clone()), Ok(()));
    assert_eq!(
        link.load_revocations(revocations(0, 4, 0, &[], &[])),
        Err(RevocationError::NotNewer)
    );
    assert_eq!(
        link.load_revocations(revocations(0, 5, 0, &[], &[])),
        Err(RevocationError::NotNewer)
    );
    assert_eq!(
        link.load_revocations(revocations(1, 6, 0, &[], &[])),
        Err(RevocationError::UntrustedIssuer)
    );
    let next = revocations(0, 6, 0, &[7, 8], &[9.into()]);
    let mut forged = next.clone();
    forged[100] ^= 1;
    assert_eq!(
        link.load_revocations(forged),
        Err(RevocationError::BadSignature)
    );
    for at in (0..45).chain([100, next.len() - 1]) {
        let mut changed = next.clone();
        changed[at] ^= 1;
        assert!(link.load_revocations(changed).is_err(), "byte {at}");
        assert!(link.load_revocations(next[..at].to_vec()).is_err());
    }
    assert_eq!(
        link.endpoint_mut()
            .revocations(ISSUERS[0].id())
            .unwrap()
            .version(),
        5
    );
    assert_eq!(link.load_revocations(next.clone()), Ok(()));
    let list = RevocationList::parse(&next).unwrap();
    assert!(list.serials().eq([7, 8]) && list.ids().eq([9.into()]));
}

#[test]
fn a_credential_has_the_documented_layout_and_a_pure_ml_dsa_signature() {
    let claims = Claims::new(0x0102.into(), KEM, Role::RESPONDER, 3)
        .with_generation(4)
        .with_not_after(5);
    let (bytes, key) = (issue(0, claims, 1.into()), public_key(KEM, 1.into()));
    let header = format!(
        "010100020000000000000102{}00000003000000040000000000000005",
        ISSUERS[0].id()
    );
    assert_eq!((hex::encode(&bytes[..36]), bytes.len()), (header, 2456));
    let verified = hybrid_kem_small::MlDsa44::verify(
        ISSUERS[0].public_key(),
        b"pqlink1 cred",
        &[&bytes[..36], &key],
        &bytes[36..],
    );
    assert_eq!(verified, Ok(()));
    let credential = Credential::parse(&bytes).unwrap();
    assert_eq!(credential.claims(), claims);
    assert_eq!(
        credential.verify(&mut Watched::default(), ISSUERS[1].public_key(), &key),
        Err(CredentialError::WrongIssuer)
    );
}

#[test]
fn an_issuer_refuses_a_malformed_key_and_an_unsorted_list() {
    let mut key = public_key(KEM, 1.into());
    key[..2].fill(0xff);
    assert_eq!(
        ISSUERS[0].issue(&claims(KEM, 1.into()), &key, &mut rng(0)),
        Err(IssueError::BadPublicKey)
    );
    assert_eq!(
        ISSUERS[0].revoke(1, 0, &[2, 1], &[], &mut [0; 3000], &mut rng(0)),
        Err(IssueError::NotAscending)
    );
    assert_eq!(
        ISSUERS[0].revoke(1, 0, &[], &[], &mut [0; 2448], &mut rng(0)),
        Err(IssueError::BufferTooSmall)
    );
}

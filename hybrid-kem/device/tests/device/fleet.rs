//! An issuer and a vendor, and what they sign.

use hybrid_kem::fleet::{Claims, IssuerKey, RevocationList, Role};
use hybrid_kem::provider::Dsa;
use hybrid_kem::{Kem, NodeId};
use hybrid_kem_device::manifest::{Change, UpdateKey};
use hybrid_kem_device::provision::Bundle;
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

pub(crate) const DEVICE: NodeId = NodeId::new([0, 0, 0, 0, 0, 0, 0, 1]);
pub(crate) const GATEWAY: NodeId = NodeId::new([0, 0, 0, 0, 0, 0, 0, 0xff]);
pub(crate) const GATEWAY_SERIAL: u32 = 1;
pub(crate) const ROOT: [u8; 32] = [9; 32];
pub(crate) const PRODUCT: &str = "pump";

pub(crate) fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(0)
}

pub(crate) fn issuer(number: u8) -> IssuerKey {
    IssuerKey::from_seed(&[number; 32])
}

pub(crate) fn vendor(number: u8) -> UpdateKey {
    UpdateKey::from_seed(Dsa::MlDsa65, &[number; 32]).unwrap()
}

pub(crate) fn credential(issuer: &IssuerKey, id: NodeId, serial: u32, key: &[u8]) -> Vec<u8> {
    let role = if id == GATEWAY {
        Role::RESPONDER
    } else {
        Role::INITIATOR
    };
    let claims = Claims::new(id, Kem::MlKem512, role, serial);
    issuer.issue(&claims, key, &mut rng()).unwrap().into()
}

pub(crate) fn list(issuer: &IssuerKey, version: u64, serials: &[u32]) -> Vec<u8> {
    let mut list = vec![0; RevocationList::encoded_len(serials.len(), 0)];
    issuer
        .revoke(version, 0, serials, &[], &mut list, &mut rng())
        .unwrap();
    list
}

/// With serial 2, from issuer 1 and vendor 1.
pub(crate) fn bundle(key: &[u8]) -> Vec<u8> {
    let (issuer, vendor) = (issuer(1), vendor(1));
    let (credential, list) = (credential(&issuer, DEVICE, 2, key), list(&issuer, 1, &[]));
    let bundle = Bundle::encode(
        &ROOT,
        &credential,
        &[issuer.public_key()],
        &[&list],
        &[vendor.public_key()],
    );
    bundle.unwrap().to_vec()
}

/// The test's firmware is its version, whether it works, and filling.
pub(crate) fn image(version: u8, works: bool, len: usize) -> Vec<u8> {
    let mut image = vec![0; len];
    ChaCha8Rng::seed_from_u64(version.into()).fill_bytes(&mut image);
    image[..2].copy_from_slice(&[version, works.into()]);
    image
}

pub(crate) fn update(
    vendor: &UpdateKey,
    version: u8,
    image: &[u8],
    changes: &[Change<'_>],
) -> Vec<u8> {
    let manifest = vendor.sign(PRODUCT, version.into(), image, changes, &mut rng());
    [&manifest.unwrap(), image].concat()
}

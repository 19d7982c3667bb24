//! Keys and certificates, sound or not, encoded here byte by byte.

use hybrid_kem_tls::provider::{MlDsaSigner, P256Signer, Signer};
use hybrid_kem_tls::{Calendar, Config, ServerName};

pub(crate) const NAME: &str = "device.example.com";
/// 2030-01-01, inside the default validity.
pub(crate) const TODAY: Calendar = Calendar::UnixTime(1_893_456_000);

pub(crate) fn chain_config<'a>(anchors: &'a [&'a [u8]]) -> Config<'a> {
    Config::chain(ServerName::new(NAME).unwrap(), anchors, TODAY).unwrap()
}

pub(crate) fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let value = parts.concat();
    let length = match value.len() {
        len @ ..0x80 => vec![len as u8],
        len @ ..0x100 => vec![0x81, len as u8],
        len => vec![0x82, (len >> 8) as u8, len as u8],
    };
    [&[tag][..], &length, &value].concat()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Algorithm {
    MlDsa44,
    MlDsa65,
    MlDsa87,
    P256,
}

impl Algorithm {
    pub(crate) const ALL: [Self; 4] = [Self::MlDsa44, Self::MlDsa65, Self::MlDsa87, Self::P256];

    pub(crate) fn key(self, seed: u8) -> Key {
        Key(self, [seed; 32])
    }

    fn signature_id(self) -> Vec<u8> {
        let oid = match self {
            Self::P256 => vec![0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2],
            _ => vec![0x60, 0x86, 0x48, 1, 0x65, 3, 4, 3, 17 + self as u8],
        };
        der(0x30, &[&der(6, &[&oid])])
    }

    fn key_id(self) -> Vec<u8> {
        let public_key = der(6, &[&[0x2a, 0x86, 0x48, 0xce, 0x3d, 2, 1]]);
        match self {
            Self::P256 => der(
                0x30,
                &[
                    &public_key,
                    &der(6, &[&[0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7]]),
                ],
            ),
            _ => self.signature_id(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Key(pub(crate) Algorithm, pub(crate) [u8; 32]);

impl Key {
    pub(crate) fn signer(&self) -> Box<dyn Signer> {
        match self.0 {
            Algorithm::MlDsa44 => Box::new(MlDsaSigner::ml_dsa_44(&self.1)),
            Algorithm::MlDsa65 => Box::new(MlDsaSigner::ml_dsa_65(&self.1)),
            Algorithm::MlDsa87 => Box::new(MlDsaSigner::ml_dsa_87(&self.1)),
            Algorithm::P256 => Box::new(P256Signer::new(&self.1).unwrap()),
        }
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        let mut signer = self.signer();
        let mut signature = vec![0; signer.max_len()];
        let len = signer.sign(message, &mut signature).unwrap();
        signature[..len].to_vec()
    }

    fn public(&self) -> Vec<u8> {
        fn ml_dsa<P: ml_dsa::MlDsaParams>(seed: &[u8; 32]) -> Vec<u8> {
            let key = ml_dsa::ExpandedSigningKey::<P>::from_seed(seed.into());
            key.verifying_key().encode().to_vec()
        }
        match self.0 {
            Algorithm::MlDsa44 => ml_dsa::<ml_dsa::MlDsa44>(&self.1),
            Algorithm::MlDsa65 => ml_dsa::<ml_dsa::MlDsa65>(&self.1),
            Algorithm::MlDsa87 => ml_dsa::<ml_dsa::MlDsa87>(&self.1),
            Algorithm::P256 => {
                let key = p256::ecdsa::SigningKey::from_slice(&self.1).unwrap();
                key.verifying_key().to_sec1_point(false).as_bytes().to_vec()
            }
        }
    }

    pub(crate) fn info(&self) -> Vec<u8> {
        der(0x30, &[&self.0.key_id(), &der(3, &[&[0], &self.public()])])
    }

    pub(crate) fn pkcs8(&self) -> Vec<u8> {
        let inner = match self.0 {
            Algorithm::P256 => {
                let public = der(0xa1, &[&der(3, &[&[0], &self.public()])]);
                der(0x30, &[&[2, 1, 1], &der(4, &[&self.1]), &public])
            }
            _ => der(0x80, &[&self.1]),
        };
        der(0x30, &[&[2, 1, 0], &self.0.key_id(), &der(4, &[&inner])])
    }
}

/// The last arcs of extensions under 2.5.29.
pub(crate) const KEY_USAGE: u8 = 15;
pub(crate) const ALT_NAMES: u8 = 17;
pub(crate) const CONSTRAINTS: u8 = 19;
pub(crate) const PURPOSES: u8 = 37;

/// A certificate before it is signed.
#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) key: Key,
    pub(crate) subject: Vec<u8>,
    pub(crate) validity: [&'static str; 2],
    /// With none, the certificate is of version 1.
    pub(crate) extensions: Vec<(u8, bool, Vec<u8>)>,
}

impl Draft {
    fn new(common_name: &str, key: Key) -> Self {
        let attribute = der(
            0x30,
            &[&[6, 3, 0x55, 4, 3], &der(0x0c, &[common_name.as_bytes()])],
        );
        Self {
            key,
            subject: der(0x30, &[&der(0x31, &[&attribute])]),
            validity: ["200101000000Z", "21200101000000Z"],
            extensions: Vec::new(),
        }
    }

    pub(crate) fn authority(name: &str, key: Key) -> Self {
        Self::new(name, key)
            .with(CONSTRAINTS, true, der(0x30, &[&[1, 1, 0xff]]))
            .with(KEY_USAGE, true, der(3, &[&[2, 0x04]]))
    }

    /// For [`NAME`] and 127.0.0.1, as a server or a client.
    pub(crate) fn leaf(key: Key) -> Self {
        let names = [der(0x82, &[NAME.as_bytes()]), der(0x87, &[&[127, 0, 0, 1]])];
        Self::new(NAME, key)
            .with(ALT_NAMES, false, der(0x30, &[&names.concat()]))
            .with(KEY_USAGE, true, der(3, &[&[7, 0x80]]))
            .with_purposes(&[1, 2])
    }

    pub(crate) fn without(mut self, arc: u8) -> Self {
        self.extensions.retain(|extension| extension.0 != arc);
        self
    }

    pub(crate) fn with(self, arc: u8, critical: bool, value: Vec<u8>) -> Self {
        let mut draft = self.without(arc);
        draft.extensions.push((arc, critical, value));
        draft
    }

    /// 1 is for servers, and 2 for clients.
    pub(crate) fn with_purposes(self, arcs: &[u8]) -> Self {
        let oids = arcs
            .iter()
            .flat_map(|&arc| [6, 8, 0x2b, 6, 1, 5, 5, 7, 3, arc]);
        self.with(PURPOSES, false, der(0x30, &[&Vec::from_iter(oids)]))
    }

    pub(crate) fn signed_by(&self, issuer: &Self) -> Vec<u8> {
        let algorithm = issuer.key.0.signature_id();
        let time = |text: &str| {
            der(
                if text.len() == 13 { 0x17 } else { 0x18 },
                &[text.as_bytes()],
            )
        };
        let extensions = self.extensions.iter().flat_map(|(arc, critical, value)| {
            let critical: &[u8] = if *critical { &[1, 1, 0xff] } else { &[] };
            der(
                0x30,
                &[&[6, 3, 0x55, 0x1d, *arc], critical, &der(4, &[value])],
            )
        });
        let (version, extensions) = match Vec::from_iter(extensions) {
            list if list.is_empty() => (vec![], vec![]),
            list => (der(0xa0, &[&[2, 1, 2]]), der(0xa3, &[&der(0x30, &[&list])])),
        };
        let validity = der(0x30, &[&self.validity.map(time).concat()]);
        let (serial, key) = ([2, 2, 1, self.key.1[0]], self.key.info());
        let signed = der(
            0x30,
            &[
                &version,
                &serial,
                &algorithm,
                &issuer.subject,
                &validity,
                &self.subject,
                &key,
                &extensions,
            ],
        );
        der(
            0x30,
            &[
                &signed,
                &algorithm,
                &der(3, &[&[0], &issuer.key.sign(&signed)]),
            ],
        )
    }
}

/// A leaf under an intermediate under a root, or straight under the root.
#[derive(Clone)]
pub(crate) struct Pki {
    pub(crate) root: Vec<u8>,
    pub(crate) chain: Vec<Vec<u8>>,
    pub(crate) key: Key,
}

impl Pki {
    pub(crate) fn new(algorithm: Algorithm, intermediate: bool) -> Self {
        let root = Draft::authority("root", algorithm.key(1));
        let middle = Draft::authority("middle", algorithm.key(2));
        let leaf = Draft::leaf(algorithm.key(3));
        Self {
            root: root.signed_by(&root),
            chain: match intermediate {
                true => vec![leaf.signed_by(&middle), middle.signed_by(&root)],
                false => vec![leaf.signed_by(&root)],
            },
            key: leaf.key,
        }
    }
}

use core::fmt;

use zeroize::Zeroizing;

use super::map::command;
use super::{Core, Key, ParameterSet};
use crate::{Error, Registers};

/// One operation, for [`MlKem::submit`](super::MlKem::submit). Seeds and `m` must be fresh bytes
/// from a cryptographic generator.
#[non_exhaustive]
pub enum Request<'a, R: Registers> {
    /// `ML-KEM.KeyGen_internal` (algorithm 16) on the seed `d | z`. The output is the
    /// encapsulation key, and the reply a [`Key`].
    Generate(ParameterSet, &'a [u8; 64]),
    /// As `Generate`, but the output is the whole decapsulation key, which the caller must wipe.
    /// This is the only way that one leaves the core.
    GenerateAndExport(ParameterSet, &'a [u8; 64]),
    /// Checks an expanded decapsulation key (section 7.3). There is no output, and the reply is a
    /// [`Key`].
    Load(ParameterSet, &'a [u8]),
    /// Checks an encapsulation key (section 7.2), and runs `ML-KEM.Encaps_internal` (algorithm 17)
    /// on it and `m`. The output is the ciphertext, and the reply a [`SharedSecret`].
    Encapsulate(ParameterSet, &'a [u8], &'a [u8; 32]),
    /// `ML-KEM.Decaps_internal` (algorithm 18) on a ciphertext. There is no output, and the reply
    /// is a [`SharedSecret`].
    Decapsulate(&'a Key<'a, R>, &'a [u8]),
}

/// What a [`Request`] yields besides its output bytes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Reply<'c, R: Registers> {
    /// The key that was generated or loaded.
    Key(Key<'c, R>),
    /// The result of an encapsulation or decapsulation.
    Secret(SharedSecret),
}

/// For callers that know which request they made.
impl<'c, R: Registers> Reply<'c, R> {
    pub(super) fn key(self) -> Key<'c, R> {
        match self {
            Self::Key(key) => key,
            Self::Secret(_) => unreachable!("the request decides the kind of reply"),
        }
    }

    pub(super) fn secret(self) -> SharedSecret {
        match self {
            Self::Secret(secret) => secret,
            Self::Key(_) => unreachable!("the request decides the kind of reply"),
        }
    }
}

/// A shared secret, wiped when dropped.
pub struct SharedSecret(Zeroizing<[u8; SECRET_LEN]>);

const SECRET_LEN: usize = 32;

impl SharedSecret {
    /// The secret's bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Debug for SharedSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedSecret(..)")
    }
}

/// A request that has been checked, and has its slot if it needs one.
pub(super) struct Job<'c, R: Registers> {
    pub(super) command: u32,
    pub(super) output_len: usize,
    /// The reply's bytes after the output: the secret, or a loaded key's `H(ek)`.
    trailer_len: usize,
    new_key: Option<Key<'c, R>>,
}

impl<'c, R: Registers> Job<'c, R> {
    /// Also returns the packet for the core, in two parts.
    pub(super) fn new<'a>(
        core: &'c Core<R>,
        request: Request<'a, R>,
    ) -> Result<(Self, [&'a [u8]; 2]), Error> {
        let sized = |bytes: &'a [u8], len| match bytes.len() == len {
            true => Ok(bytes),
            false => Err(Error::Length),
        };
        let (op, set, packet, output_len): (_, _, [&[u8]; 2], _) = match request {
            Request::Generate(set, seed) => (
                command::KEY_GEN,
                set,
                [seed, &[]],
                set.encapsulation_key_len(),
            ),
            Request::GenerateAndExport(set, seed) => {
                let op = command::KEY_GEN | command::EXPORT;
                (op, set, [seed, &[]], set.expanded_key_len())
            }
            Request::Load(set, key) => {
                let key = sized(key, set.expanded_key_len())?;
                (command::LOAD, set, [key, &[]], 0)
            }
            Request::Encapsulate(set, key, m) => {
                let key = sized(key, set.encapsulation_key_len())?;
                (command::ENCAPS, set, [key, m], set.ciphertext_len())
            }
            Request::Decapsulate(key, _) if !core::ptr::eq(key.core, core) => {
                return Err(Error::Config);
            }
            Request::Decapsulate(key, ciphertext) => {
                let ciphertext = sized(ciphertext, key.set.ciphertext_len())?;
                let op = command::DECAPS | key.slot << command::SLOT_SHIFT;
                (op, key.set, [ciphertext, &[]], 0)
            }
        };
        let (new_key, trailer_len) = match request {
            Request::Generate(..) | Request::GenerateAndExport(..) => (Some(core.claim(set)?), 0),
            Request::Load(..) => (Some(core.claim(set)?), SECRET_LEN),
            Request::Encapsulate(..) | Request::Decapsulate(..) => (None, SECRET_LEN),
        };
        let slot = new_key.as_ref().map_or(0, |key| key.slot);
        let job = Self {
            command: op | (set as u32) << command::K_SHIFT | slot << command::SLOT_SHIFT,
            output_len,
            trailer_len,
            new_key,
        };
        Ok((job, packet))
    }

    /// Takes the core's packet apart. `output` has the length `output_len`.
    pub(super) fn reply(
        &mut self,
        packet: &[u8],
        output: &mut [u8],
    ) -> Result<Reply<'c, R>, Error> {
        if packet.len() != self.output_len + self.trailer_len {
            return Err(Error::Device);
        }
        let (bytes, trailer) = packet.split_at(self.output_len);
        output.copy_from_slice(bytes);
        Ok(match self.new_key.take() {
            Some(key) => Reply::Key(key),
            None => {
                let mut secret = Zeroizing::new([0; SECRET_LEN]);
                secret.copy_from_slice(trailer);
                Reply::Secret(SharedSecret(secret))
            }
        })
    }
}

impl<R: Registers> fmt::Debug for Request<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Seeds, keys and `m` are secret.
        let (name, set) = match self {
            Self::Generate(set, _) => ("Generate", set),
            Self::GenerateAndExport(set, _) => ("GenerateAndExport", set),
            Self::Load(set, _) => ("Load", set),
            Self::Encapsulate(set, ..) => ("Encapsulate", set),
            Self::Decapsulate(key, _) => ("Decapsulate", &key.set),
        };
        f.debug_tuple(name).field(set).finish_non_exhaustive()
    }
}

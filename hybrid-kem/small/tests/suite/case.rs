//! A call and its expected result, in a form that the host and the emulated firmware both run.
//!
//! A case is an operation byte, a rank byte, and five fields that each follow a little-endian
//! 16-bit length: four inputs, then the expected result. A result is the outputs in order, or the
//! one byte of [`refusal`].

use hybrid_kem_small::{
    ChaCha20Poly1305, Error, MlDsa, MlKem, sha3_256, sha256_compress, shake256,
};

/// The operations, with their inputs.
pub(crate) mod op {
    /// seed
    pub(crate) const GENERATE: u8 = 0;
    /// seed
    pub(crate) const GENERATE_EXPANDED: u8 = 1;
    /// key, random
    pub(crate) const ENCAPSULATE: u8 = 2;
    /// seed, key, ciphertext
    pub(crate) const DECAPSULATE: u8 = 3;
    /// expanded key, ciphertext
    pub(crate) const DECAPSULATE_EXPANDED: u8 = 4;
    /// key
    pub(crate) const CHECK_KEY: u8 = 5;
    /// expanded key
    pub(crate) const CHECK_EXPANDED: u8 = 6;
    /// key, context, message, signature
    pub(crate) const VERIFY: u8 = 7;
    /// key, nothing, message, signature
    pub(crate) const VERIFY_INTERNAL: u8 = 8;
    /// four parts
    pub(crate) const SHA3_256: u8 = 9;
    /// four parts
    pub(crate) const SHAKE256: u8 = 10;
    /// state, block
    pub(crate) const SHA256: u8 = 11;
    /// key, nonce, associated data, plaintext
    pub(crate) const SEAL: u8 = 12;
    /// key, nonce, associated data, ciphertext and tag
    pub(crate) const OPEN: u8 = 13;
}

pub(crate) fn refusal(error: Error) -> [u8; 1] {
    [error as u8]
}

/// Whether the crate gives the case's expected result.
pub(crate) fn passes(case: &[u8]) -> bool {
    let (&[op, rank], mut rest) = case.split_first_chunk().unwrap();
    let [a, b, c, d, expected] = core::array::from_fn(|_| {
        let (len, tail) = rest.split_first_chunk().unwrap();
        let field;
        (field, rest) = tail.split_at(u16::from_le_bytes(*len).into());
        field
    });
    // Outputs start at an odd address, as a field of a datagram might.
    let out = &mut [0xee; 1 + 1568 + 3168][1..];
    let result = match (op, rank) {
        (op::VERIFY | op::VERIFY_INTERNAL, 4) => dsa::<4, 4>(op, [a, b, c, d]),
        (op::VERIFY | op::VERIFY_INTERNAL, 6) => dsa::<6, 5>(op, [a, b, c, d]),
        (op::VERIFY | op::VERIFY_INTERNAL, 8) => dsa::<8, 7>(op, [a, b, c, d]),
        (op::SHA3_256, _) => {
            sha3_256(&[a, b, c, d], out.first_chunk_mut().unwrap());
            Ok(32)
        }
        (op::SHAKE256, _) => {
            shake256(&[a, b, c, d], &mut out[..expected.len()]);
            Ok(expected.len())
        }
        (op::SHA256, _) => {
            let mut state = core::array::from_fn(|i| u32::from_be_bytes(a.as_chunks().0[i]));
            sha256_compress(&mut state, b.try_into().unwrap());
            out[..32].copy_from_slice(state.map(u32::to_be_bytes).as_flattened());
            Ok(32)
        }
        (op::SEAL | op::OPEN, _) => aead(op, [a, b, c, d], out),
        (_, 2) => kem::<2>(op, [a, b, c], out),
        (_, 3) => kem::<3>(op, [a, b, c], out),
        (_, 4) => kem::<4>(op, [a, b, c], out),
        _ => panic!("unknown rank"),
    };
    let written = result.unwrap_or(0);
    let untouched = out[written..].iter().all(|&byte| byte == 0xee);
    untouched
        && match result {
            Ok(len) => out[..len] == *expected,
            Err(error) => refusal(error) == expected,
        }
}

/// Verifies both fast and lean. One of the two is given the message whole and the other piece by
/// piece, and the message's length chooses which.
fn dsa<const K: usize, const L: usize>(op: u8, inputs: [&[u8]; 4]) -> Result<usize, Error> {
    let [key, context, message, signature] = inputs;
    let (head, tail) = message.split_at(message.len() / 3);
    let parts = &[head, &[], tail];
    let begun = match op {
        op::VERIFY => MlDsa::<K, L>::begin(key, context),
        _ => MlDsa::<K, L>::begin_internal(key),
    };
    let fed = begun.map(|mut verification| {
        (message.chunks(1 + message.len() % 150)).for_each(|piece| verification.update(piece));
        verification
    });
    let (fast, lean) = match (op, message.len() % 2) {
        (op::VERIFY, 0) => (
            fed.and_then(|it| it.finish(signature)),
            MlDsa::<K, L>::verify_lean(key, context, parts, signature),
        ),
        (op::VERIFY, _) => (
            MlDsa::<K, L>::verify(key, context, parts, signature),
            fed.and_then(|it| it.finish_lean(signature)),
        ),
        _ => (
            MlDsa::<K, L>::verify_internal(key, parts, signature),
            fed.and_then(|it| it.finish_lean(signature)),
        ),
    };
    assert_eq!(fast, lean);
    fast.map(|()| 0)
}

/// Returns the number of bytes written.
fn aead(op: u8, [key, nonce, aad, input]: [&[u8]; 4], out: &mut [u8]) -> Result<usize, Error> {
    let (key, nonce) = (key.try_into().unwrap(), nonce.try_into().unwrap());
    if op == op::SEAL {
        let (data, rest) = out.split_at_mut(input.len());
        data.copy_from_slice(input);
        rest[..16].copy_from_slice(&ChaCha20Poly1305::seal(key, nonce, aad, data)?);
        return Ok(input.len() + 16);
    }
    let (ciphertext, tag) = input.split_last_chunk().unwrap();
    let data = &mut out[..ciphertext.len()];
    data.copy_from_slice(ciphertext);
    ChaCha20Poly1305::open(key, nonce, aad, data, tag).inspect_err(|_| {
        assert_eq!(data, ciphertext);
        data.fill(0xee);
    })?;
    Ok(data.len())
}

/// Returns the number of bytes written.
fn kem<const K: usize>(op: u8, [a, b, c]: [&[u8]; 3], out: &mut [u8]) -> Result<usize, Error> {
    let key_len = MlKem::<K>::ENCAPSULATION_KEY_LEN;
    let expanded_len = MlKem::<K>::EXPANDED_KEY_LEN;
    let ciphertext_len = MlKem::<K>::CIPHERTEXT_LEN;
    let seed = || a.try_into().unwrap();
    match op {
        op::GENERATE => MlKem::<K>::generate(seed(), &mut out[..key_len]).map(|()| key_len),
        op::GENERATE_EXPANDED => {
            let (key, rest) = out.split_at_mut(key_len);
            MlKem::<K>::generate_expanded(seed(), key, &mut rest[..expanded_len])?;
            Ok(key_len + expanded_len)
        }
        op::ENCAPSULATE => {
            let (secret, rest) = out.split_first_chunk_mut().unwrap();
            let random = b.try_into().unwrap();
            MlKem::<K>::encapsulate(a, random, &mut rest[..ciphertext_len], secret)?;
            Ok(32 + ciphertext_len)
        }
        op::DECAPSULATE => {
            MlKem::<K>::decapsulate(seed(), b, c, out.first_chunk_mut().unwrap()).map(|()| 32)
        }
        op::DECAPSULATE_EXPANDED => {
            MlKem::<K>::decapsulate_expanded(a, b, out.first_chunk_mut().unwrap()).map(|()| 32)
        }
        op::CHECK_KEY => MlKem::<K>::check_encapsulation_key(a).map(|()| 0),
        op::CHECK_EXPANDED => MlKem::<K>::check_expanded_key(a).map(|()| 0),
        _ => panic!("unknown operation"),
    }
}

//! AEAD_CHACHA20_POLY1305 (RFC 8439, section 2.8), in loops that stay loops.

mod chacha;
mod poly1305;

use subtle::ConstantTimeEq;

use self::chacha::ChaCha20;
use self::poly1305::Poly1305;
use crate::error::{Error, require};
use crate::secret::{declassify, wiping_frames};

/// ChaCha20-Poly1305 in about a kilobyte of code. Calls wipe their own memory.
///
/// ```
/// use hybrid_kem_small::ChaCha20Poly1305;
///
/// # let (key, nonce) = ([1; 32], [2; 12]);
/// let mut data = *b"21.5 C";
/// let tag = ChaCha20Poly1305::seal(&key, &nonce, b"header", &mut data)?;
/// ChaCha20Poly1305::open(&key, &nonce, b"header", &mut data, &tag)?;
/// assert_eq!(&data, b"21.5 C");
/// # Ok::<(), hybrid_kem_small::Error>(())
/// ```
#[derive(Debug)]
pub enum ChaCha20Poly1305 {}

impl ChaCha20Poly1305 {
    /// Encrypts `data` in place and returns the tag. Never use a nonce twice under one key.
    ///
    /// # Errors
    /// [`Error::Length`] for more than the 2³² − 1 blocks that the counter allows.
    pub fn seal(
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], Error> {
        let mut tag = [0; 16];
        run(key, nonce, aad, data, Tag::Write(&mut tag))?;
        Ok(tag)
    }

    /// Checks the tag, and only then decrypts `data` in place.
    ///
    /// # Errors
    /// [`Error::Tag`], or as for [`seal`](Self::seal).
    pub fn open(
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), Error> {
        run(key, nonce, aad, data, Tag::Expect(tag))
    }
}

/// The start of the ChaCha20 block whose counter and nonce are `sample`. DTLS 1.3 hides record
/// numbers with it (RFC 9147, section 4.2.3).
#[doc(hidden)]
pub fn chacha20_mask(key: &[u8; 32], sample: &[u8; 16]) -> [u8; 4] {
    let [a, b, c, d, nonce @ ..] = sample;
    let mut mask = [0; 4];
    wiping_frames(|| {
        let mut cipher = ChaCha20::new(key, nonce);
        cipher.seek(u32::from_le_bytes([*a, *b, *c, *d]));
        cipher.apply(&mut mask);
    });
    mask
}

/// Whether to seal or to open.
enum Tag<'a> {
    Write(&'a mut [u8; 16]),
    Expect(&'a [u8; 16]),
}

#[inline(never)]
fn run(
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    data: &mut [u8],
    tag: Tag,
) -> Result<(), Error> {
    require(data.len() as u64 <= 64 * u64::from(u32::MAX), Error::Length)?;
    wiping_frames(|| {
        let mut cipher = ChaCha20::new(key, nonce);
        // Section 2.6: block 0 gives the one-time key.
        let mut one_time = [0; 32];
        cipher.apply(&mut one_time);
        if let Tag::Write(_) = tag {
            cipher.apply(data);
        }
        let mut mac = Poly1305::new(&one_time);
        mac.absorb_padded(aad);
        mac.absorb_padded(data);
        let lengths = (data.len() as u128) << 64 | aad.len() as u128;
        mac.absorb_padded(&lengths.to_le_bytes());
        let computed = mac.finish();
        match tag {
            Tag::Write(tag) => *tag = computed,
            Tag::Expect(tag) => {
                // The verdict is public, though the tag that would have passed is not.
                let mut authentic = [computed.ct_eq(tag).unwrap_u8()];
                declassify(&mut authentic);
                require(authentic == [1], Error::Tag)?;
                cipher.apply(data);
            }
        }
        Ok(())
    })
}

/// Fills `words` from little-endian `bytes`, as far as both go.
#[inline(never)]
fn read_words(words: &mut [u32], mut bytes: &[u8]) {
    for word in words {
        if let &[a, b, c, d, ref rest @ ..] = bytes {
            (*word, bytes) = (u32::from_le_bytes([a, b, c, d]), rest);
        }
    }
}

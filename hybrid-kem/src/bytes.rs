//! Big-endian fields, read and written without a panic.

pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Option<&'a [u8; N]> {
        let array;
        (array, self.0) = self.0.split_first_chunk()?;
        Some(array)
    }

    #[inline]
    pub(crate) fn u8(&mut self) -> Option<u8> {
        Some(u8::from_be_bytes(*self.array()?))
    }

    #[inline]
    pub(crate) fn u16(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(*self.array()?))
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(*self.array()?))
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> Option<u64> {
        Some(u64::from_be_bytes(*self.array()?))
    }
}

/// Copies `part` to `out[at..]` and returns its length, or 0 if it does not fit.
pub(crate) fn put(out: &mut [u8], at: usize, part: &[u8]) -> usize {
    match out.get_mut(at..).and_then(|it| it.get_mut(..part.len())) {
        Some(room) => {
            room.copy_from_slice(part);
            part.len()
        }
        None => 0,
    }
}

/// Writes the parts one after another and returns their length. Callers size `out` beforehand;
/// what does not fit is left out.
pub(crate) fn write(out: &mut [u8], parts: &[&[u8]]) -> usize {
    parts.iter().fold(0, |len, part| len + put(out, len, part))
}

/// One step of [`join`]. Returns where the next field begins.
#[inline]
pub(crate) fn set<const LEN: usize, const N: usize>(
    out: &mut [u8; LEN],
    at: usize,
    field: [u8; N],
) -> usize {
    if let Some(room) = out.get_mut(at..).and_then(<[u8]>::first_chunk_mut) {
        *room = field;
    }
    at + N
}

/// The arrays as one array, which they must fill.
macro_rules! join {
    ($($field:expr),+ $(,)?) => {{
        let (mut out, mut len) = ([0; _], 0);
        $(len = $crate::bytes::set(&mut out, len, $field);)+
        debug_assert_eq!(len, out.len());
        out
    }};
}
pub(crate) use join;

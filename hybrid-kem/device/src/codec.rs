//! Big-endian fields, and the checksum of every stored format.

use crc::{CRC_32_ISO_HDLC, Crc};

/// IEEE 802.3's. It guards against torn writes and noise, never against an attacker.
pub(crate) static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

pub(crate) fn checksum(bytes: &[u8]) -> [u8; 4] {
    CRC.checksum(bytes).to_be_bytes()
}

/// The bytes before a checksum, if it is theirs.
pub(crate) fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (body, sum) = bytes.split_last_chunk()?;
    (checksum(body) == *sum).then_some(body)
}

pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub(crate) fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub(crate) fn flag(&mut self) -> Option<bool> {
        self.u8().filter(|&byte| byte <= 1).map(|byte| byte == 1)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }
}

/// Appends fields to a buffer that its caller has sized for them.
pub(crate) trait Put {
    fn put(&mut self, fields: &[&[u8]]);
}

impl<L: heapless::LenType> Put for heapless::VecView<u8, L> {
    fn put(&mut self, fields: &[&[u8]]) {
        for field in fields {
            let fits = self.extend_from_slice(field).is_ok();
            debug_assert!(fits, "a buffer is too small for its format");
        }
    }
}

impl<const N: usize> Put for heapless::Vec<u8, N> {
    fn put(&mut self, fields: &[&[u8]]) {
        self.as_mut_view().put(fields);
    }
}

/// Walks a record of fixed layout. One function that names the fields then both saves and loads them.
pub(crate) struct Fields<'a> {
    rest: &'a mut [u8],
    is_loading: bool,
}

impl Fields<'_> {
    /// Writes the fields, and a checksum at the record's end.
    pub(crate) fn save(record: &mut [u8], walk: impl FnOnce(&mut Fields<'_>)) {
        if let Some((rest, sum)) = record.split_last_chunk_mut() {
            walk(&mut Fields {
                rest,
                is_loading: false,
            });
            *sum = checksum(rest);
        }
    }

    /// Reads the fields, unless the checksum is wrong.
    pub(crate) fn load(record: &mut [u8], walk: impl FnOnce(&mut Fields<'_>)) -> bool {
        let is_sound = checked(record).is_some();
        if is_sound {
            walk(&mut Fields {
                rest: record,
                is_loading: true,
            });
        }
        is_sound
    }

    pub(crate) fn bytes(&mut self, field: &mut [u8]) {
        match self.rest.split_off_mut(..field.len()) {
            Some(stored) if self.is_loading => field.copy_from_slice(stored),
            Some(stored) => stored.copy_from_slice(field),
            None => debug_assert!(false, "a record is too short for its fields"),
        }
    }

    pub(crate) fn u8(&mut self, field: &mut u8) {
        self.bytes(core::slice::from_mut(field));
    }

    pub(crate) fn flag(&mut self, field: &mut bool) {
        let mut byte = u8::from(*field);
        self.u8(&mut byte);
        *field = byte != 0;
    }

    pub(crate) fn u32(&mut self, field: &mut u32) {
        let mut bytes = field.to_be_bytes();
        self.bytes(&mut bytes);
        *field = u32::from_be_bytes(bytes);
    }

    pub(crate) fn u64(&mut self, field: &mut u64) {
        let mut bytes = field.to_be_bytes();
        self.bytes(&mut bytes);
        *field = u64::from_be_bytes(bytes);
    }
}

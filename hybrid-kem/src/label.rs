//! Variants' names in snake case, worked out at compile time.

/// `label!(BadTag)` is `"bad_tag"`.
macro_rules! label {
    ($variant:ident) => {{
        const NAME: &[u8] = stringify!($variant).as_bytes();
        const BYTES: [u8; $crate::label::snake_case::<0>(NAME).1] =
            $crate::label::snake_case(NAME).0;
        const LABEL: &str = match core::str::from_utf8(&BYTES) {
            Ok(label) => label,
            Err(_) => panic!("a variant's name is not ASCII"),
        };
        LABEL
    }};
}
pub(crate) use label;

/// As much of the label as fits, and its whole length.
pub(crate) const fn snake_case<const N: usize>(name: &[u8]) -> ([u8; N], usize) {
    let (mut label, mut len, mut at) = ([b'_'; N], 0, 0);
    while at < name.len() {
        len += (at > 0 && name[at].is_ascii_uppercase()) as usize;
        if len < N {
            label[len] = name[at].to_ascii_lowercase();
        }
        (len, at) = (len + 1, at + 1);
    }
    (label, len)
}

#[cfg(test)]
mod tests {
    use crate::{DownReason, DropReason};

    #[test]
    fn words_are_joined_by_underscores() {
        assert_eq!(DownReason::Closed.name(), "closed");
        assert_eq!(DownReason::ClosedByPeer.name(), "closed_by_peer");
        assert_eq!(DropReason::BadMtu.name(), "bad_mtu");
    }
}

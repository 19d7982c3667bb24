//! Key files: whatever is read is written back to the same key, and `pqlink ca`, which takes a file
//! of any kind, sees the same key in it.

#![no_main]

#[allow(dead_code)]
#[path = "../../tools/pqlink/src/keyfile.rs"]
mod keyfile;

#[allow(dead_code)]
#[path = "../../tools/pqlink/src/ca"]
mod ca {
    mod item;
    mod store {
        pub(super) const ISSUER_SEED: &str = "pqlink-issuer-secret-key";
    }

    /// The file's bytes, as `ca export` would write them.
    pub(crate) fn export(path: &std::path::Path) -> Option<Vec<u8>> {
        if let Ok((kem, key)) = item::read_public_key(path) {
            assert!(kem.is_valid_public_key(&key));
        }
        item::read(path).ok().map(|(_, bytes)| bytes.to_vec())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path();
    std::fs::write(path, input).unwrap();
    let exported = ca::export(path);
    match (keyfile::read_root(path), keyfile::read_public_key(path)) {
        (Ok(root), Err(_)) => {
            assert!(exported.is_none_or(|bytes| bytes == *root));
            std::fs::write(path, keyfile::encode(None, &*root)).unwrap();
            assert_eq!(keyfile::read_root(path).unwrap(), root);
        }
        (Err(_), Ok((kem, key))) => {
            assert!(exported.is_none_or(|bytes| bytes == key));
            std::fs::write(
                path,
                keyfile::encode(Some((keyfile::PUBLIC_KEY, &kem.to_string())), &key),
            )
            .unwrap();
            assert_eq!(keyfile::read_public_key(path).unwrap(), (kem, key));
        }
        (root, public) => assert!(root.is_err() && public.is_err()),
    }
});

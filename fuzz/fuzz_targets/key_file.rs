//! Key files: whatever is read is written back to the same key.

#![no_main]

#[allow(dead_code)]
#[path = "../../tools/pqlink/src/keyfile.rs"]
mod keyfile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path();
    std::fs::write(path, input).unwrap();
    match (keyfile::read_root(path), keyfile::read_public_key(path)) {
        (Ok(root), Err(_)) => {
            std::fs::write(path, keyfile::encode(None, &*root)).unwrap();
            assert_eq!(keyfile::read_root(path).unwrap(), root);
        }
        (Err(_), Ok((kem, key))) => {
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

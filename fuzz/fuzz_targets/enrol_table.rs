//! Any text is refused, or gives rows with distinct ids and printable names, which read back the
//! same from a clean file.
#![no_main]

#[path = "../../tools/pqlink/src/ca/batch.rs"]
mod batch;
#[allow(dead_code)]
#[path = "../../tools/gateway/src/spelled.rs"]
mod spelled;

use std::collections::HashSet;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(rows) = batch::parse(&String::from_utf8_lossy(data)) else {
        return;
    };
    let (mut ids, mut clean) = (HashSet::new(), String::from("id,role,public_key\n"));
    for row in &rows {
        assert!(ids.insert(row.id) && row.recovery_id.is_none_or(|id| ids.insert(id)));
        assert!(!row.public_key.is_empty() && !row.name.contains(char::is_control));
        assert!((2..=data.len()).contains(&row.line));
        clean += &format!("{},{},key\n", row.id, row.role);
    }
    let fields = |rows: &[batch::Row]| Vec::from_iter(rows.iter().map(|row| (row.id, row.role)));
    assert_eq!(fields(&batch::parse(&clean).unwrap()), fields(&rows));
});

//! Verilates the core.

fn main() {
    pl_verilate::core("pq_gcm", &["common", "gcm"]);
}

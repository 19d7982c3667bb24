//! Verilates the core.

fn main() {
    pl_verilate::core("pq_trng", &["common", "trng", "ring/model"]);
}

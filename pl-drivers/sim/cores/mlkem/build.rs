//! Verilates the core, inside the wrapper that lets tests copy its state.

fn main() {
    pl_verilate::core(
        "pq_mlkem_probed",
        &["common", "mlkem", "../sim/cores/mlkem/rtl"],
    );
}

//! Compiles Verilator's run-time library, once for all the cores.

fn main() {
    pl_verilate::runtime();
}

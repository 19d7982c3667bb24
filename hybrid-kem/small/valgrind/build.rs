fn main() {
    println!("cargo::rerun-if-changed=src/marks.c");
    cc::Build::new()
        .file("src/marks.c")
        .warnings_into_errors(true)
        .compile("marks");
}

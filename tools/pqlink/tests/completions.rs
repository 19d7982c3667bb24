//! `pqlink completions`. `cargo xtask check completions` tries the script in bash itself.

use std::process::{Command, Output};

fn completions(shell: &str) -> Output {
    let mut pqlink = Command::new(env!("CARGO_BIN_EXE_pqlink"));
    pqlink.args(["completions", shell]).output().unwrap()
}

#[test]
fn each_shell_learns_the_nested_commands_and_their_options() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let output = completions(shell);
        assert!(output.status.success() && output.stderr.is_empty());
        let script = String::from_utf8(output.stdout).unwrap();
        for word in ["gateway", "revoke", "replay", "psk-file"] {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
    }
}

#[test]
fn an_unknown_shell_is_bad_usage_and_the_known_ones_are_named() {
    let output = completions("csh");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    assert!(String::from_utf8_lossy(&output.stderr).contains("zsh"));
}

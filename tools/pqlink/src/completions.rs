//! `pqlink completions`: a shell's completion script, from the definitions that parse the command.

use std::io::Write;

use clap_complete::Shell;

#[derive(clap::Args)]
#[command(after_help = "\
To install it:
  pqlink completions bash > ~/.local/share/bash-completion/completions/pqlink
  pqlink completions zsh > ~/.zfunc/_pqlink    # any folder in $fpath
  pqlink completions fish > ~/.config/fish/completions/pqlink.fish")]
pub(crate) struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub(crate) fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    // The generator panics if it cannot write, so it is not given the pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "pqlink", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

//! `halvik completions`.

use clap::Args;
use clap_complete::Shell;
use halvik::Result;

use crate::print;

#[derive(Args)]
#[command(after_help = "Examples:
  halvik completions bash > ~/.local/share/bash-completion/completions/halvik
  halvik completions zsh > ~/.zfunc/_halvik
  halvik completions fish > ~/.config/fish/completions/halvik.fish")]
pub struct Flags {
    /// The shell
    #[arg(value_enum)]
    shell: Shell,
}

pub fn run(flags: &Flags, mut grammar: clap::Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut grammar, "halvik", &mut script);
    print::line(String::from_utf8_lossy(&script).trim_end())
}

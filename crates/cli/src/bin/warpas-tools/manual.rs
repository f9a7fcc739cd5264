//! `warpas-tools manual`: completions and manual pages, from the tables that parse the options.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use warpas_cli::table::{Class, OPTIONS, Takes};

/// Where each shell looks, and what it calls the file of a program.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "{}"),
    (Shell::Zsh, "zsh/site-functions", "_{}"),
    (Shell::Fish, "fish/vendor_completions.d", "{}.fish"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder that gets `man` and the shells' folders, such as ~/.local/share
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: &Args, tools: Command) -> Result<ExitCode> {
    let write = |mut command: Command| {
        let (name, pages) = (command.get_name().to_owned(), args.folder.join("man/man1"));
        for (shell, folder, file) in COMPLETIONS {
            let (mut text, folder) = (Vec::new(), args.folder.join(folder));
            clap_complete::generate(shell, &mut command, &name, &mut text);
            std::fs::create_dir_all(&folder)?;
            std::fs::write(folder.join(file.replace("{}", &name)), text)?;
        }
        std::fs::create_dir_all(&pages)?;
        clap_mangen::generate_to(command, pages)
    };
    [assembler(), tools]
        .into_iter()
        .try_for_each(write)
        .with_context(|| format!("cannot write in {}", args.folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// clap cannot parse ptxas's long options with one dash, but it can describe them.
fn assembler() -> Command {
    let options =
        OPTIONS.iter().filter(|spec| matches!(spec.class, Class::Acts | Class::Extra)).map(|spec| {
            let also =
                if spec.short == spec.long { String::new() } else { format!(" (also -{})", spec.short) };
            let option = Arg::new(spec.long).long(spec.long).help(format!("{}{also}", spec.help));
            match spec.takes {
                Takes::Nothing => option.action(ArgAction::SetTrue),
                Takes::Value("TARGET") => {
                    option.value_parser(Vec::from_iter(warpas::Target::ALL.iter().map(|it| it.name())))
                }
                Takes::Value(name @ "FILE") | Takes::List(name @ "FILE") => {
                    option.value_name(name).value_hint(ValueHint::FilePath)
                }
                Takes::Value(name) | Takes::List(name) => option.value_name(name),
            }
        });
    Command::new("warpas")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Assembles PTX into a cubin, with the options of ptxas")
        .disable_help_flag(true)
        .disable_version_flag(true)
        .args(options)
        .arg(
            Arg::new("PTX")
                .num_args(0..)
                .value_hint(ValueHint::FilePath)
                .help("The input; - is standard input"),
        )
}

//! `hipsan instrument`: runs the passes on LLVM IR, through LLVM's `opt`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::console;
use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::passes::{self, Pass};
use crate::process::joined;

pub(crate) const EXAMPLES: &str = "\
Example:
  hipsan instrument kernel.ll --passes trap,bounds -o -";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// LLVM IR, as text or bitcode; `-` reads stdin
    input: PathBuf,
    /// Where to write: text for `-` and `.ll`, else bitcode
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The passes to run; naming `lds` moves LDS to the device heap [default: all, with LDS in place]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    passes: Vec<Pass>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let input = args.input.display();
    if args.input.as_os_str() != "-" {
        fs::File::open(&args.input).with_context(|| format!("cannot read {input}"))?;
    }
    let to_stdout = args.output.as_os_str() == "-";
    let as_text = to_stdout
        || args
            .output
            .extension()
            .is_some_and(|extension| extension == "ll");

    // The result is held back until opt has succeeded, so that a failure writes nothing.
    let mut opt = Command::new(Llvm::find()?.opt()?);
    opt.arg(joined("-load-pass-plugin=", Library::Plugin.find()?))
        .arg(format!("-passes={}", pipeline(&args.passes)))
        .args(as_text.then_some("-S"))
        .args(["-o", "-", "--"])
        .arg(&args.input);
    let result = opt
        .stdin(Stdio::inherit())
        .stderr(Stdio::inherit())
        .output();
    let result = result.context("cannot run opt")?;
    ensure!(result.status.success(), "cannot instrument {input}");

    if to_stdout {
        return console::print(result.stdout);
    }
    fs::write(&args.output, result.stdout)
        .with_context(|| format!("cannot write {}", args.output.display()))
}

fn pipeline(named: &[Pass]) -> String {
    let selected = if named.is_empty() { &Pass::ALL } else { named };
    let heap = if named.contains(&Pass::Lds) {
        ";heap"
    } else {
        ""
    };
    format!("hipsan<{}{heap}>", passes::join(selected, ";"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lds_moves_to_the_heap_only_when_named() {
        assert_eq!(pipeline(&[]), "hipsan<trap;globals;lds;stack;bounds>");
        assert_eq!(pipeline(&[Pass::Trap, Pass::Bounds]), "hipsan<trap;bounds>");
        assert_eq!(pipeline(&[Pass::Lds]), "hipsan<lds;heap>");
    }
}

//! `hipsan symbolize`: source locations for addresses in a code object or fat binary.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hipsan_host::symbolize::Symbolizer;
use hipsan_host::{Frame, fatbin};

use crate::arch::Arch;

pub(crate) const EXAMPLES: &str = "\
Example:
  hipsan symbolize --arch gfx942 ./app 0x1900 0x1a2c";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A code object, an offload bundle, or a program or library that holds them
    object: PathBuf,
    /// Addresses within the code object, in hexadecimal
    #[arg(required = true, value_name = "PC", value_parser = parse_address)]
    addresses: Vec<u64>,
    /// Look only at the code for this architecture
    #[arg(long)]
    arch: Option<Arch>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let path = args.object.display();
    let unreadable = || format!("cannot read {path}");
    let metadata = fs::metadata(&args.object).with_context(unreadable)?;
    ensure!(metadata.is_file(), "{path} is not a regular file");
    let file = fs::read(&args.object).with_context(unreadable)?;
    let mut objects = Vec::new();
    for (index, object) in fatbin::code_objects(&file)
        .with_context(unreadable)?
        .iter()
        .enumerate()
    {
        if args
            .arch
            .as_ref()
            .is_none_or(|arch| arch.processor() == object.arch)
        {
            let label = format!("code object {index}, {}", object.arch);
            objects.push((
                label,
                Symbolizer::new(object.bytes).with_context(unreadable)?,
            ));
        }
    }
    let wanted = args
        .arch
        .as_ref()
        .map_or("AMD GPUs".to_owned(), Arch::to_string);
    ensure!(!objects.is_empty(), "{path} holds no code for {wanted}");

    let mut out = io::stdout().lock();
    let mut unknown = Vec::new();
    for &address in &args.addresses {
        // Each translation unit has its own code object, and an address may be code in several.
        let mut found = false;
        for (label, symbolizer) in &objects {
            let frames = symbolizer.frames(address);
            if frames
                .iter()
                .all(|frame| frame.function.is_none() && frame.file.is_none())
            {
                continue;
            }
            found = true;
            match objects.len() {
                1 => writeln!(out, "{address:#x}")?,
                _ => writeln!(out, "{address:#x} ({label})")?,
            }
            for (depth, frame) in frames.iter().enumerate() {
                writeln!(
                    out,
                    "    #{depth} {}",
                    describe(frame).replace(char::is_control, "?")
                )?;
            }
        }
        if !found {
            unknown.push(format!("{address:#x}"));
        }
    }
    ensure!(
        unknown.is_empty(),
        "{path} has no code at {}; subtract the code object's load address first",
        unknown.join(", ")
    );
    Ok(())
}

fn describe(frame: &Frame) -> String {
    let function = frame.function.as_deref().unwrap_or("??");
    match (&frame.file, frame.line, frame.column) {
        (Some(file), Some(line), Some(column)) => format!("{function} {file}:{line}:{column}"),
        (Some(file), Some(line), None) => format!("{function} {file}:{line}"),
        (Some(file), None, _) => format!("{function} {file}"),
        (None, ..) => function.to_owned(),
    }
}

fn parse_address(text: &str) -> Result<u64, &'static str> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    u64::from_str_radix(digits, 16).map_err(|_| "expected a hexadecimal address such as 0x1a2c")
}

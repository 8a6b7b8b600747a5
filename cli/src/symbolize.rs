//! `hipsan symbolize`: source locations for addresses in a code object or fat binary.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hipsan_host::symbolize::Symbolizer;
use hipsan_host::{Frame, MappedFile, escape, fatbin};

use crate::arch::Arch;
use crate::console;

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

/// A program has one for each source file and architecture.
struct CodeObject {
    label: String,
    symbolizer: Symbolizer,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let path = args.object.display();
    let objects = code_objects(args).with_context(|| format!("cannot read {path}"))?;
    let wanted = args
        .arch
        .as_ref()
        .map_or("AMD GPUs".to_owned(), Arch::to_string);
    ensure!(!objects.is_empty(), "{path} holds no code for {wanted}");

    let mut unknown = Vec::new();
    for &address in &args.addresses {
        let text = locate(address, &objects);
        if text.is_empty() {
            unknown.push(format!("{address:#x}"));
        }
        console::print(text)?;
    }
    ensure!(
        unknown.is_empty(),
        "{path} has no code at {}; subtract the code object's load address first",
        unknown.join(", ")
    );
    Ok(())
}

fn code_objects(args: &Args) -> Result<Vec<CodeObject>> {
    let file = MappedFile::open(&args.object)?;
    let mut objects = Vec::new();
    for (index, object) in fatbin::code_objects(&file)?.iter().enumerate() {
        if args
            .arch
            .as_ref()
            .is_none_or(|arch| arch.processor() == object.arch)
        {
            objects.push(CodeObject {
                label: format!("code object {index}, {}", object.arch),
                symbolizer: Symbolizer::new(&object.bytes)?,
            });
        }
    }
    Ok(objects)
}

/// The address and its frames, for each of the objects that has code there.
fn locate(address: u64, objects: &[CodeObject]) -> String {
    let mut text = String::new();
    for CodeObject { label, symbolizer } in objects {
        let frames = symbolizer.frames(address);
        if frames
            .iter()
            .all(|frame| frame.function.is_none() && frame.file.is_none())
        {
            continue;
        }
        text += &match objects.len() {
            1 => format!("{address:#x}\n"),
            _ => format!("{address:#x} ({label})\n"),
        };
        for (depth, frame) in frames.iter().enumerate() {
            text += &format!("    #{depth} {}\n", escape(&describe(frame)));
        }
    }
    text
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
    let digits = text
        .strip_prefix("0x")
        .or(text.strip_prefix("0X"))
        .unwrap_or(text);
    u64::from_str_radix(digits, 16).map_err(|_| "expected a hexadecimal address such as 0x1a2c")
}

//! Lists the instructions in code objects that the machine cannot execute.
//!
//! `cargo run --release -p hipsan-machine --example unsupported -- gfx942 kernels.co...`

use std::collections::BTreeSet;
use std::error::Error;

use hipsan_machine::unsupported_instructions;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let arch = arguments
        .next()
        .ok_or("usage: unsupported ARCH CODE-OBJECT...")?
        .parse()?;
    let mut found = BTreeSet::new();
    for path in arguments {
        let bytes = std::fs::read(path)?;
        let file = object::File::parse(&*bytes)?;
        for function in file
            .symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Text)
        {
            let Some(index) = function.section_index() else {
                continue;
            };
            let section = file.section_by_index(index)?;
            let code = section.data_range(function.address(), function.size())?;
            found.extend(unsupported_instructions(arch, code.unwrap_or_default())?);
        }
    }
    found.iter().for_each(|what| println!("{what}"));
    Ok(())
}

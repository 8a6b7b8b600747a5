//! Holds device-lib to its limits, and to the coherence rules, in the machine code for each GPU.

use anyhow::{Context, Result};
use hipsan_abi::gpus::Arch;
use hipsan_abi::symbols::{self, UNIFORM, WITHOUT_FRAME};
use hipsan_machine::side_table::Elf;
use object::Object;

use crate::{compile, compiler, output_of};

const SOURCE: &str = "device_code/entry-points.hip";

/// A function that takes more has to save some on the stack.
const VGPRS: u64 = 40;
/// Nearly every kernel calls these, and can keep nothing in their registers.
const VGPRS_WITHOUT_FRAME: u64 = 18;
/// Most call only the verdicts on their arguments and variables.
const VGPRS_IF_UNIFORM: u64 = 15;

/// Each instruction set and each generic target, and a GPU that is not emulated.
fn processors() -> Vec<&'static str> {
    let emulated = Arch::DISTINCT.into_iter().flat_map(Arch::processors);
    let mut names = Vec::from_iter(emulated.map(|processor| processor.name).chain(["gfx906"]));
    names.sort_unstable();
    names.dedup();
    names
}

/// What ends a load that passes all caches, by the memory model in LLVM's *User Guide for AMDGPU Backend*.
fn system_scope(processor: &str) -> &'static str {
    match processor {
        "gfx942" | "gfx950" | "gfx9-4-generic" => " sc0 sc1",
        _ if processor.starts_with("gfx10") => " glc dlc",
        _ if processor.starts_with("gfx12") => " scope:SCOPE_SYS",
        _ => " glc",
    }
}

/// A figure that the back end states for a function.
fn stated(assembly: &str, function: &str, figure: &str) -> Result<u64> {
    let found = assembly.split_once(&format!("{function}.{figure}, "));
    let (_, rest) = found.with_context(|| format!("{function} is not there"))?;
    Ok(rest.lines().next().unwrap_or_default().parse()?)
}

#[test]
fn entry_points_need_few_registers_and_no_scratch_and_verdicts_pass_the_caches() -> Result<()> {
    let twins = [
        symbols::LOOKUP,
        symbols::CHECK_POINTER,
        symbols::CHECK_OBJECT,
        symbols::REPORT,
    ];
    let others = [
        symbols::TRAP,
        symbols::CHECKED_ALLOC,
        symbols::CHECKED_FREE,
        symbols::CHECKED_FREE_IN_FRAME,
    ];
    let mut entry_points = Vec::from(twins.map(|name| format!("{name}{WITHOUT_FRAME}")));
    entry_points.extend(twins.into_iter().chain(others).map(String::from));
    let argument = format!("{}{WITHOUT_FRAME}", symbols::CHECK_ARGUMENT);
    let variable = format!("{}{UNIFORM}{WITHOUT_FRAME}", symbols::CHECK_OBJECT);
    let uniform = [argument, variable];
    entry_points.extend(uniform.clone());
    for processor in processors() {
        let assembly = compile(SOURCE, processor, &["-nogpuinc", "-S"])?;
        for function in &entry_points {
            let figure = |name| stated(&assembly, function, name);
            let most = match function.ends_with(WITHOUT_FRAME) {
                true if uniform.contains(function) => VGPRS_IF_UNIFORM,
                true => VGPRS_WITHOUT_FRAME,
                false => VGPRS,
            };
            assert!(figure("num_vgpr")? <= most, "{processor} {function}");
            assert_eq!(
                [figure("num_agpr")?, figure("private_seg_size")?],
                [0, 0],
                "{processor} {function}"
            );
        }

        // How many of an entry point's loads from the tables pass the caches, and how many do not.
        let loads_of = |name| {
            let label = format!("{name}{WITHOUT_FRAME}:");
            let from_start = (assembly.lines()).skip_while(|line| !line.starts_with(&label));
            let code = from_start.take_while(|line| !line.starts_with(".Lfunc_end"));
            // The tables are made of such words.
            let is_word_load = |line: &&str| {
                ["_load_dwordx2 v", "_load_b64 v"]
                    .iter()
                    .any(|it| line.contains(it))
            };
            let loads = Vec::from_iter(code.filter(is_word_load));
            let is_fresh = |load: &&&str| load.ends_with(system_scope(processor));
            let fresh = loads.iter().filter(is_fresh).count();
            (fresh, loads.len() - fresh)
        };
        let (fresh, cached) = loads_of(symbols::CHECK_ARGUMENT);
        assert!(fresh > 0 && cached == 0, "{processor}: {fresh}, {cached}");
        // This one begins with a lookup, which can only let an access through.
        let (with_lookup, cached) = loads_of(symbols::CHECK_POINTER);
        let (_, of_lookup) = loads_of(symbols::LOOKUP);
        assert!(
            with_lookup >= fresh && cached <= of_lookup,
            "{processor}: {with_lookup} against {fresh}, {cached} against {of_lookup}"
        );
    }
    Ok(())
}

#[test]
fn checked_code_links_with_lds_on_the_heap() -> Result<()> {
    for processor in processors() {
        let mut cc = compiler("device_code/side-table.hip", processor)?;
        let code =
            output_of(cc.args(["-nogpuinc", "--no-gpu-bundle-output", "-fhipsan-lds=heap"]))?;
        let elf = Elf::parse(&code[..])?;
        assert!(
            elf.symbol_by_name(symbols::OUT_OF_MEMORY).is_some(),
            "{processor}"
        );
    }
    Ok(())
}

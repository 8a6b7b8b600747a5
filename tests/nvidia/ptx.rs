//! Reads the PTX of some programs, for faults that would otherwise show only on a GPU.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use hipsan_abi::info::{ModuleInfo, Space};
use libtest_mimic::Trial;
use regex_lite::Regex;

use crate::{TESTS_DIR, built, succeed, trial};

type Check = fn(&Ptx) -> Result<()>;

struct Ptx(String);

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    let programs: [(&str, Check); _] = [
        (
            "pass/shared/layouts",
            a_move_from_shared_to_global_memory_is_made,
        ),
        (
            "fail/member/every-space",
            the_members_of_variables_are_checked,
        ),
        (
            "fail/shared/static-arrays",
            variables_have_their_declarations,
        ),
        (
            "fail/stack/optimised-away",
            an_overflow_of_a_chosen_local_drops_no_code,
        ),
        (
            "../benches/kernels/gemm-tiled",
            saved_pointers_keep_their_space,
        ),
    ];
    let of_ptx = programs.into_iter().map(|(name, check)| {
        let test = move || check(&Ptx::of(name)?);
        trial(format!("ptx/{}", name.trim_start_matches("../")), test)
    });
    let name = "ptx/small-arrays".to_owned();
    of_ptx.chain([trial(name, a_read_of_a_small_array_chooses_its_element)])
}

/// It reads the IR, where the arguments still have their names.
fn a_read_of_a_small_array_chooses_its_element() -> Result<()> {
    let code = compile("nvidia/small-arrays", &["-emit-llvm"])?;
    let choice = |offset, name, otherwise| {
        format!(
            r"icmp eq i32 %\d+, {offset}\b.*\n.* select i1 %\d+, i32 %{name}, i32 %{otherwise}\b.*\n.*"
        )
    };
    let choices = Regex::new(&(choice(12, "d", "b") + &choice(20, "f", r"\d+")))?;
    assert!(choices.is_match(&code) && !code.contains("%cells = alloca"));
    Ok(())
}

fn a_move_from_shared_to_global_memory_is_made(ptx: &Ptx) -> Result<()> {
    assert!(ptx.kernel("intrinsicsAndAtomics")?.contains("st.global.b8"));
    Ok(())
}

fn the_members_of_variables_are_checked(ptx: &Ptx) -> Result<()> {
    let strings = ptx.info()?.strings;
    for member in ["state.gaps[4]", "kept.gaps[4]"] {
        assert!(
            strings.iter().any(|it| it == member),
            "no check of {member}"
        );
    }
    Ok(())
}

fn variables_have_their_declarations(ptx: &Ptx) -> Result<()> {
    let mut objects = ptx.info()?.objects;
    objects.retain(|it| it.space == Space::Shared);
    assert!(!objects.is_empty() && objects.iter().all(|it| it.declared.is_some()));
    // With this, ptxas would not optimise.
    assert!(!ptx.0.contains(", debug"));
    Ok(())
}

fn an_overflow_of_a_chosen_local_drops_no_code(ptx: &Ptx) -> Result<()> {
    let kernel = ptx.kernel("chosen")?;
    assert!(kernel.contains("st.global") && !kernel.contains("trap;"));
    Ok(())
}

fn saved_pointers_keep_their_space(ptx: &Ptx) -> Result<()> {
    let kernel = ptx.kernel("gemmTiled")?;
    assert!(kernel.contains("ld.shared") && !kernel.contains("\tld.b32"));
    Ok(())
}

fn compile(program: &str, flags: &[&str]) -> Result<String> {
    let mut command = Command::new(built("hipsan"));
    command.args(["cc", "-O2", "--offload-arch=sm_90", "--cuda-device-only"]);
    command.args(["-S", "-o", "-"]).args(flags);
    command.arg(Path::new(TESTS_DIR).join(program).with_extension("hip"));
    Ok(String::from_utf8(succeed(&mut command)?.stdout)?)
}

impl Ptx {
    fn of(program: &str) -> Result<Self> {
        compile(program, &[]).map(Self)
    }

    fn kernel(&self, name: &str) -> Result<&str> {
        let mut entries = self.0.split(".entry _Z").skip(1);
        let entry = entries.find(|it| it.trim_start_matches(char::is_numeric).starts_with(name));
        let body = entry.and_then(|it| it.split("\n}").next());
        body.with_context(|| format!("there is no kernel {name}"))
    }

    fn info(&self) -> Result<ModuleInfo> {
        let (_, rest) = self
            .0
            .split_once("__hipsan_info[")
            .context("there is no info")?;
        let mut parts = rest.split([']', '{', '}']);
        let (size, list) = (parts.next().unwrap_or(""), parts.nth(1).unwrap_or(""));
        let mut bytes = list
            .split(", ")
            .map(str::parse)
            .collect::<Result<Vec<u8>, _>>()?;
        // Zeros at the end are left out.
        bytes.resize(size.parse()?, 0);
        ModuleInfo::decode(&bytes).context("the info cannot be decoded")
    }
}

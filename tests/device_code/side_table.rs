//! The side table costs a GPU nothing, and says of the final code what the source says.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result};
use hipsan_abi::checks::Subject;
use hipsan_abi::side_table::Tag;
use hipsan_machine::side_table::{Elf, Scope, SideTable};
use hipsan_tests::succeed;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::{compiler, output_of};

const SOURCE: &str = "device_code/side-table.hip";
const ARCHS: [&str; 5] = ["gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

struct Code(Vec<u8>);

impl Code {
    fn build(arch: &str, flags: &[&str], env: Option<(&str, &str)>) -> Result<Self> {
        let mut cc = compiler(SOURCE, arch)?;
        cc.args(["-nogpuinc", "--no-gpu-bundle-output"]);
        output_of(cc.args(flags).envs(env)).map(Self)
    }

    fn elf(&self) -> Elf<'_> {
        Elf::parse(&self.0[..]).unwrap()
    }

    fn table(&self) -> SideTable {
        SideTable::read(&self.elf(), 0)
    }

    fn section(&self, name: &str) -> &[u8] {
        self.elf().section_by_name(name).unwrap().data().unwrap()
    }

    /// The address and the mnemonic of each instruction.
    fn kernel(&self, name: &str) -> Result<Vec<(u64, String)>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, &self.0)?;
        let mut objdump = Command::new("llvm-objdump-22");
        objdump.arg(format!("--disassemble-symbols={name}"));
        let listing = String::from_utf8(succeed(objdump.arg(file.path()))?.stdout)?;
        let instruction = |line: &str| {
            let address = line.split_once("// ")?.1.split_once(':')?.0;
            let mnemonic = line.split_whitespace().next()?.to_owned();
            Some((u64::from_str_radix(address, 16).ok()?, mnemonic))
        };
        Ok(listing.lines().filter_map(instruction).collect())
    }
}

#[test]
fn it_changes_no_instruction() -> Result<()> {
    for (arch, level) in ARCHS
        .map(|arch| (arch, "-O2"))
        .into_iter()
        .chain([("gfx1201", "-O0")])
    {
        let with = Code::build(arch, &[level], None)?;
        let without = Code::build(arch, &[level], Some(("HIPSAN_NO_SIDE_TABLE", "1")))?;
        assert!(with.table().is_exact && !without.table().is_exact);
        // The kernels' descriptors are in the second.
        for name in [".text", ".rodata", ".note"] {
            assert!(
                with.section(name) == without.section(name),
                "{arch} {level}: {name} differs"
            );
        }
        let has_clause = with
            .kernel("stencil")?
            .iter()
            .any(|(_, name)| name == "s_clause");
        assert_eq!(
            has_clause,
            arch.starts_with("gfx1") && level == "-O2",
            "{arch} {level}"
        );
    }
    Ok(())
}

#[test]
fn it_describes_the_final_code() -> Result<()> {
    let direct = ARCHS.map(|arch| (arch, None));
    // With these the back end runs in the linker.
    let late = ["-fgpu-rdc", "-foffload-lto"].map(|flag| ("gfx1100", Some(flag)));
    for (arch, flag) in direct.into_iter().chain(late) {
        let code = Code::build(arch, flag.as_slice(), None)?;
        println!("{arch} {flag:?}");
        each_access_of_a_clause_has_its_own_tag(&code, arch)?;
        each_release_follows_the_stores_that_it_releases(&code)?;
        each_barrier_has_a_site(&code)?;
        an_access_just_after_a_release_has_its_own_tag(&code)?;
        lds_variables_fill_the_group_segment(&code, arch)?;
    }
    Ok(())
}

fn each_access_of_a_clause_has_its_own_tag(code: &Code, arch: &str) -> Result<()> {
    let (table, kernel) = (code.table(), code.kernel("clause")?);
    let is_load = |(_, name): &(u64, String)| name.starts_with("global_load");
    let tags = kernel
        .iter()
        .filter(|one| is_load(one))
        .map(|&(pc, _)| table.tag_at(pc));
    assert_eq!(
        Vec::from_iter(tags),
        [Tag::Plain, Tag::Atomic, Tag::Plain].map(Some)
    );
    let is_clause =
        |four: &[(u64, String)]| four[0].1 == "s_clause" && four[1..].iter().all(is_load);
    assert_eq!(kernel.windows(4).any(is_clause), arch.starts_with("gfx1"));
    Ok(())
}

fn each_release_follows_the_stores_that_it_releases(code: &Code) -> Result<()> {
    use Scope::{Device, Wave, Workgroup};
    let table = code.table();
    let (mut stores, mut releases) = (0, Vec::new());
    for (pc, name) in code.kernel("fences")? {
        releases.extend(table.fence_at(pc).map(|scope| (stores, scope)));
        if name.starts_with("global_store") {
            stores += 1;
            let tag = if stores == 6 { Tag::Atomic } else { Tag::Plain };
            assert_eq!(table.tag_at(pc), Some(tag), "store {stores}");
        }
    }
    assert_eq!(
        releases,
        [
            (1, Wave),
            (2, Wave),
            (4, Workgroup),
            (5, Workgroup),
            (6, Device),
            (7, Device)
        ]
    );
    Ok(())
}

fn an_access_just_after_a_release_has_its_own_tag(code: &Code) -> Result<()> {
    let (table, kernel) = (code.table(), code.kernel("adjacent")?);
    let stores = kernel
        .iter()
        .filter(|(_, name)| name.starts_with("global_store"));
    assert_eq!(
        Vec::from_iter(stores.map(|&(pc, _)| table.tag_at(pc))),
        [Tag::Plain, Tag::Atomic, Tag::Plain].map(Some)
    );
    Ok(())
}

/// On gfx12 a barrier is two instructions.
fn each_barrier_has_a_site(code: &Code) -> Result<()> {
    let (table, mut sites) = (code.table(), BTreeSet::new());
    for (pc, name) in code.kernel("variables")? {
        match table.tag_at(pc) {
            _ if !name.starts_with("s_barrier") => {}
            Some(Tag::Site(number)) => drop(sites.insert(number)),
            other => panic!("{name} has the tag {other:?}"),
        }
    }
    assert_eq!(sites.len(), 2);
    Ok(())
}

fn lds_variables_fill_the_group_segment(code: &Code, arch: &str) -> Result<()> {
    let large = if arch == "gfx950" { 120_000 } else { 12_000 };
    let (elf, fixed) = (code.elf(), large + 128 + 64);
    let entry = elf.symbol_by_name("variables").context("no kernel")?;
    let layout = code
        .table()
        .shared_layout(entry.address(), 0, fixed..fixed + 8);
    let (mut sizes, mut at) = (Vec::new(), 0);
    while let Subject::SharedVariable {
        size, offset: 0, ..
    } = layout.subject_at(at)
    {
        sizes.push(size);
        at += size;
    }
    sizes.sort_unstable();
    assert_eq!(sizes, [8, 64, 128, large]);
    Ok(())
}

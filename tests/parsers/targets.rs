//! Each function takes any bytes through one of hipsan's readers, and panics only on a bug.
//!
//! The seeded tests beside this file and the targets in fuzz/ both call them.

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../cli/src/spirv/words.rs"]
mod spirv_words;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hipsan_abi::checks::Subject;
use hipsan_abi::finding::{Location, Record};
use hipsan_abi::info::ModuleInfo;
use hipsan_abi::state::Binding;
use hipsan_host::decode::{self, Program};
use hipsan_host::symbolize::Symbolizer;
use hipsan_host::{
    Finding, Kind, Object, Options, Report, Suppressions, Target, arguments, fatbin,
};
use hipsan_machine::side_table::{Elf, Hidden, SideTable};
use hipsan_machine::{AddressSpace, Arch, Machine};

/// What the function is given of a record, before the module's description.
pub(crate) const RECORD_BYTES: usize = 16 * size_of::<u64>();

/// These all return whether the input was accepted.
pub(crate) fn code_object(bytes: &[u8]) -> bool {
    let mut is_loaded = false;
    for bundle in fatbin::bundles(bytes).take(8).flatten() {
        let _ = (bundle.spirv(), bundle.code_for(&Target::new("gfx942")));
    }
    let _ = (fatbin::spirv_target(bytes), fatbin::needs_hip_7(bytes));
    fatbin::targets_of_bundles(bytes).for_each(drop);
    fatbin::openmp_images(bytes).for_each(drop);
    for object in fatbin::code_objects(bytes).unwrap_or_default() {
        if let Ok(symbolizer) = Symbolizer::new(&object.bytes) {
            for address in (0..0x4000).step_by(0x100).chain([u64::MAX]) {
                assert!(!symbolizer.frames(address).is_empty());
            }
        }
        let layout = arguments::layout_in_binary(&object.bytes, "_Z4fillPi");
        arguments::read(&layout.unwrap_or_default(), &[0x7f; 64], |_| None);
        let machine = Machine::new(Arch::Gfx942, AddressSpace::default());
        if let Ok(loaded) = machine.load(&object.bytes, &|_| None) {
            machine.unmap(loaded.range.start);
            is_loaded = true;
        }
    }
    is_loaded
}

/// Reads a code object's side table and metadata, and asks all that the emulator's checks ask.
/// It counts as accepted if tags, a fence, an LDS variable and a hidden argument are all found.
pub(crate) fn side_table(bytes: &[u8]) -> bool {
    const BASE: u64 = 0x7000_0000_0000;
    let Ok(elf) = Elf::parse(bytes) else {
        return false;
    };
    let table = SideTable::read(&elf, BASE);
    let (mut has_fence, mut has_variable, mut has_argument) = (false, false, false);
    for pc in (BASE..BASE + 0x3000).step_by(4).chain([0, u64::MAX]) {
        assert!(table.is_exact || table.tag_at(pc).is_none());
        has_fence |= table.fence_at(pc).is_some();
        has_argument |= table.hidden_argument(pc, Hidden::HostcallBuffer).is_some();
        // Kernels start at multiples of 256.
        if pc % 256 != 0 || table.own_code_at(pc).is_some() {
            continue;
        }
        for dynamic in [0..0, 0x100..0x200, u32::MAX - 1..u32::MAX] {
            let layout = table.shared_layout(pc, 0, dynamic);
            for at in [0, 0x80, 0x100, u32::MAX - 1, u32::MAX] {
                if let Subject::SharedVariable { size, offset, .. } = layout.subject_at(at) {
                    assert!(offset < size && offset <= at);
                    has_variable = true;
                }
            }
        }
    }
    table.is_exact && has_fence && has_variable && has_argument
}

/// A record of the findings buffer, and then the table of sites that it refers to.
pub(crate) fn findings_buffer(bytes: &[u8]) -> bool {
    let Some((record, info)) = bytes.split_first_chunk() else {
        return false;
    };
    let module = OneModule(ModuleInfo::decode(info));
    // The record serves as a launch's arguments too.
    for kernel in module.0.iter().flat_map(|info| &info.kernels) {
        let answers = kernel
            .questions
            .answer(record, &Binding::default(), |at| at..at.saturating_add(64));
        assert!(answers.len() >= kernel.questions.bytes() as usize);
        arguments::read(&kernel.arguments, record, |_| None);
    }
    let Some(finding) = decode::finding(&record_from(record), &module) else {
        return false;
    };
    let mut line = serde_json::to_value(finding).unwrap();
    (line["record"], line["schema"]) = ("finding".into(), 1.into());
    assert!(saved_report(line.to_string().as_bytes()), "{line}");
    module.0.is_some()
}

struct OneModule(Option<ModuleInfo>);

impl Program for OneModule {
    fn module(&self, number: u32) -> Option<&ModuleInfo> {
        self.0.as_ref().filter(|_| number == 0)
    }

    fn object_at(&self, _: u64, _: u64) -> Option<Object> {
        None
    }
}

fn record_from(bytes: &[u8; RECORD_BYTES]) -> Record {
    let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
    let half = |index| word(index) as u32;
    Record {
        fault: half(0),
        location: Location(word(1)),
        address: word(2),
        length: word(3),
        origin: half(4),
        object: half(5),
        object_base: word(6),
        object_size: word(7),
        allocated: Location(word(8)),
        freed: Location(word(9)),
        thread: [half(10); 3],
        block: [half(11); 3],
        module: half(12),
        caller_count: word(13),
        callers: std::array::from_fn(|depth| half(14 + depth % 2)),
        ..Record::EMPTY
    }
}

/// It counts as accepted if it carries bitcode.
pub(crate) fn spirv(bytes: &[u8]) -> bool {
    let Ok(mut module) = spirv_words::Module::parse(bytes) else {
        return false;
    };
    let cargo = module.cargo().ok();
    module.spell_out_zeros();
    let again = spirv_words::Module::parse(&module.to_bytes()).unwrap();
    assert_eq!(again.cargo().ok(), cargo);
    cargo.is_some_and(|it| !it.is_empty())
}

pub(crate) fn saved_report(bytes: &[u8]) -> bool {
    let (root, name) = (Path::new("/src"), Path::new("saved"));
    let mut report = Report::default();
    if report.add(bytes, name).is_err() {
        return false;
    }
    let text = report.text(root, false);
    assert!(!text.contains(|character: char| character.is_control() && character != '\n'));
    serde_json::from_str::<serde_json::Value>(&report.sarif(root)).unwrap();

    let mut again = Report::default();
    again.add(report.json_lines().as_slice(), name).unwrap();
    assert_eq!(again.text(root, false), text);
    true
}

pub(crate) fn options(bytes: &[u8]) -> bool {
    // The environment cannot hold one.
    let Some(options) = Options::from_flags(bytes)
        .ok()
        .filter(|_| !bytes.contains(&0))
    else {
        return false;
    };
    // What `hipsan run` passes on is accepted, and a run within that run passes on the same.
    let passed = options.to_env_string();
    let inherited = Options::from_flags(passed.as_bytes()).unwrap();
    assert_eq!(inherited.to_env_string(), passed);
    true
}

pub(crate) fn suppressions(bytes: &[u8]) -> bool {
    let finding = Finding {
        kernel: Some("after(größe*)".into()),
        ..Finding::new(Kind::HeapBufferOverflow)
    };
    let covers = |bytes: &[u8]| {
        let suppressions = Suppressions::parse(bytes, Path::new("known"));
        suppressions
            .ok()
            .map(|suppressions| suppressions.covers(&finding))
    };
    let untidy = bytes
        .split(|&byte| byte == b'\n')
        .collect::<Vec<_>>()
        .join(&b" \r\n\n"[..]);
    assert_eq!(covers(&untidy), covers(bytes));
    covers(bytes).is_some()
}

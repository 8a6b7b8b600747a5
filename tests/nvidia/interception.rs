//! The runtime between the programs of `scenarios.cpp` and the test double in `double.cpp`.

use std::fs;
use std::mem::offset_of;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use hipsan_abi::access::Alignment;
use hipsan_abi::answers::{Question, Questions, Topic};
use hipsan_abi::directory::{Hash, SLOT_SHIFT};
use hipsan_abi::finding::{Fault, Origin, Record, shape_token};
use hipsan_abi::info::{Action, Kernel, ModuleInfo, Position, PositionId, Site, StringId};
use hipsan_abi::state::{DeviceState, ModuleState};
use hipsan_abi::table::CACHE_MULTIPLIER;
use hipsan_host::{Finding, Kind};
use hipsan_tests::Run;
use libtest_mimic::Trial;

use crate::{built, compile_with_cuda, fresh_folder, trial};

const BLOCK_THREADS: u32 = 32;

type Check = fn(&Run);

pub(crate) fn trials() -> impl Iterator<Item = Trial> {
    let scenarios: [(&str, Check); _] = [
        ("allocations", blocks_get_red_zones_and_wait_in_quarantine),
        ("leak", only_a_block_that_nothing_frees_is_a_leak),
        ("launches", every_form_of_launch_is_counted_and_none_waits),
        ("refused", only_a_refusal_that_nobody_reads_is_a_finding),
        ("same-shape", only_a_certain_launch_site_is_named),
        ("graph", captured_kernels_count_when_their_graph_runs),
        ("seeds", the_cache_has_an_argument_while_its_room_lasts),
        ("answers", a_kernel_finds_its_answers_while_they_hold),
        ("unrolled", the_copies_of_one_call_are_one_launch_site),
        ("jump", the_arguments_of_another_kernel_excuse_no_jump),
        (
            "jump-in-graph",
            the_arguments_of_a_graphs_node_excuse_a_jump,
        ),
        ("outlast", answers_last_as_long_as_their_kernel),
        ("reset", a_reset_loses_no_count_and_no_check),
        ("sudden-exit", an_exit_without_handlers_waits_for_kernels),
        ("fork", a_child_leaves_its_parents_kernels_and_report_alone),
        ("endless", a_kernel_that_outlasts_the_process_is_no_pass),
        ("trap", a_dead_context_still_gives_its_records),
        ("illegal-address", an_unexplained_fault_is_a_finding),
    ];
    scenarios.into_iter().map(|(name, check)| {
        trial(format!("interception/{name}"), move || {
            run(name).map(|run| check(&run))
        })
    })
}

fn blocks_get_red_zones_and_wait_in_quarantine(run: &Run) {
    assert_eq!(calls(run), ["allocate 12288", "fill 100", "wait", "wait"]);
    assert_eq!(kinds(run), [Kind::HeapBufferOverflow, Kind::DoubleFree]);
    assert_eq!(run.status, Some(1));
}

fn only_a_block_that_nothing_frees_is_a_leak(run: &Run) {
    assert_eq!(kinds(run), [Kind::Leak]);
    assert_eq!(run.findings[0].object.as_ref().unwrap().size, 20);
}

fn every_form_of_launch_is_counted_and_none_waits(run: &Run) {
    let expected = [
        &["bind", "stack 4096"][..],
        &["launch _Z5firstv"; 4],
        &["launch _Z6secondv"; 2],
        &["launch _Z5plainv", "wait"],
    ];
    assert_eq!(calls(run), expected.concat());
    assert_eq!(launches(run), (6, 1));
    let summary = run.summary().unwrap();
    assert_eq!(summary.unchecked_kernels, ["plain()"]);
    assert_eq!((summary.arch.as_str(), run.status), ("sm_86", Some(0)));
}

fn only_a_refusal_that_nobody_reads_is_a_finding(run: &Run) {
    assert_eq!(kinds(run), [Kind::LaunchFailure]);
    let finding = &run.findings[0];
    assert_eq!(finding.kernel.as_deref(), Some("second()"));
    assert!(finding.message.as_ref().unwrap().contains("2048 threads"));
}

fn only_a_certain_launch_site_is_named(run: &Run) {
    let found: Vec<_> = run.findings.iter().map(launch).collect();
    assert_eq!(found, [("first()", Some("fromHere")), ("second()", None)]);
    let shapes = run.findings.iter().map(|it| it.launch.unwrap().block);
    assert!(shapes.eq([[BLOCK_THREADS, 1, 1]; 2]));
    // The second kernel ran at exit.
    assert_eq!(run.summary().unwrap().counts, [3, 3]);
}

fn captured_kernels_count_when_their_graph_runs(run: &Run) {
    assert_eq!((launches(run), run.status), ((3, 3), Some(0)));
}

fn the_cache_has_an_argument_while_its_room_lasts(run: &Run) {
    let mut answers = calls(run);
    answers.retain(|it| it.starts_with("room") || *it == "miss");
    let launched = ["room 744", "miss", "miss", "miss", "room 84"];
    assert_eq!(answers, [&launched[..], &["room 488", "miss"]].concat());
    assert_eq!(run.status, Some(0));
}

fn a_kernel_finds_its_answers_while_they_hold(run: &Run) {
    let mut answers = calls(run);
    answers.retain(|it| it.starts_with("reach") || *it == "miss");
    // The third pointer is biased, and lies in a red zone.
    let launched = [
        "reach 256 744",
        "reach 260 740",
        "reach 0 0",
        "miss",
        "reach 64 84",
    ];
    let replayed = ["reach 512 488", "reach 0 0"];
    assert_eq!(answers, [&launched[..], &replayed].concat());
    assert_eq!(run.status, Some(0));
}

fn the_copies_of_one_call_are_one_launch_site(run: &Run) {
    assert_eq!(launch(&run.findings[0]), ("first()", Some("fromHere")));
}

fn the_arguments_of_another_kernel_excuse_no_jump(run: &Run) {
    assert_eq!(kinds(run), [Kind::HeapBufferOverflow]);
}

fn the_arguments_of_a_graphs_node_excuse_a_jump(run: &Run) {
    assert_eq!((kinds(run), run.status), (vec![], Some(0)));
}

fn answers_last_as_long_as_their_kernel(run: &Run) {
    let mut answers = calls(run);
    answers.retain(|it| it.starts_with("reach") || *it == "miss");
    assert_eq!(answers, ["reach 0 40001"]);
}

fn a_reset_loses_no_count_and_no_check(run: &Run) {
    let found: Vec<_> = run.findings.iter().map(launch).collect();
    assert_eq!(
        found,
        [
            ("first()", Some("fromHere")),
            ("second()", Some("fromThere"))
        ]
    );
    assert_eq!(run.summary().unwrap().counts, [3, 3]);
}

fn an_exit_without_handlers_waits_for_kernels(run: &Run) {
    assert_eq!(run.summary().unwrap().counts, [3]);
    assert_eq!(run.status, Some(1));
}

fn a_child_leaves_its_parents_kernels_and_report_alone(run: &Run) {
    assert!(calls(run).ends_with(&["launch _Z5firstv", "child 5", "wait"]));
    assert_eq!((run.summaries.len(), run.status), (1, Some(1)));
    assert_eq!(run.summary().unwrap().counts, [3]);
}

fn a_kernel_that_outlasts_the_process_is_no_pass(run: &Run) {
    assert!(run.stderr.contains("a kernel was still running at exit"));
    assert_eq!((launches(run), run.status), ((1, 0), Some(2)));
}

fn a_dead_context_still_gives_its_records(run: &Run) {
    assert_eq!(kinds(run), [Kind::HeapBufferOverflow, Kind::Trap]);
    assert_eq!(launch(&run.findings[1]), ("second()", Some("fromThere")));
    assert_eq!(run.summary().unwrap().counts, [1, 1]);
    assert_eq!((calls(run).pop(), run.status), (Some("wait"), Some(1)));
}

fn an_unexplained_fault_is_a_finding(run: &Run) {
    assert_eq!(kinds(run), [Kind::HeapBufferOverflow, Kind::WildAccess]);
    assert_eq!((launches(run), run.status), ((2, 0), Some(1)));
}

fn calls(run: &Run) -> Vec<&str> {
    run.stdout.lines().collect()
}

fn kinds(run: &Run) -> Vec<Kind> {
    run.findings.iter().map(|finding| finding.kind).collect()
}

fn launches(run: &Run) -> (u64, u64) {
    let launches = run.summary().unwrap().launches;
    (launches.checked, launches.unchecked)
}

/// The kernel, and the function that called `launch`.
fn launch(finding: &Finding) -> (&str, Option<&str>) {
    let caller = finding.launched.get(1);
    let caller = caller.and_then(|frame| frame.function.as_ref()?.split('(').next());
    (finding.kernel.as_deref().unwrap_or_default(), caller)
}

fn run(scenario: &str) -> Result<Run> {
    static FOLDER: LazyLock<Result<PathBuf>> = LazyLock::new(build);
    let folder = FOLDER.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    // By default, whether that jump is excused depends on where its blocks happen to lie.
    let strict = if scenario.starts_with("jump") {
        "--strict"
    } else {
        ""
    };
    let output = Command::new("./scenarios")
        .arg(scenario)
        .current_dir(folder)
        .env("LD_LIBRARY_PATH", folder)
        .env(
            "HIPSAN_OPTIONS",
            format!("--check=leak {strict} --json={scenario}.jsonl"),
        )
        .output()?;
    let run = Run::collect(&output, &folder.join(format!("{scenario}.jsonl")))?;
    run.summary()
        .map_err(|error| anyhow!("{error}\n{}", run.stderr))?;
    Ok(run)
}

/// Builds the double and the scenarios against the toolkit's own headers.
fn build() -> Result<PathBuf> {
    let folder = fresh_folder("cuda-double")?;
    fs::write(folder.join("layout.h"), layout())?;
    let runtime = "libhipsan_runtime_cuda.so";
    symlink(built(runtime), folder.join(runtime))?;
    let compile = |source, flags: &[&str]| compile_with_cuda(&folder, source, flags);
    compile("double.cpp", &["-shared", "-fPIC", "-o", "libcuda.so.1"])?;
    let link = [
        "-Wl,--no-as-needed",
        runtime,
        "libcuda.so.1",
        "-o",
        "scenarios",
    ];
    compile("scenarios.cpp", &link)?;
    Ok(folder)
}

/// Two kernels, each with one site. The second's is a trap, and some site is a call.
fn module() -> ModuleInfo {
    let kernels = vec!["_Z5firstv".to_owned(), "_Z6secondv".to_owned()];
    let position = |kernel| Position {
        function: Some(StringId(kernel)),
        file: None,
        line: 0,
        column: 0,
        inlined_at: None,
    };
    let site = |(position, action)| Site {
        position: PositionId(position),
        action,
    };
    let sites = [
        (0, Action::Write),
        (1, Action::Trap(None)),
        (0, Action::Call),
    ];
    ModuleInfo {
        strings: kernels.clone(),
        positions: vec![position(0), position(1)],
        sites: sites.map(site).into(),
        kernels: Vec::from_iter(kernels.into_iter().map(|symbol| Kernel {
            questions: match symbol.contains("second") {
                true => questions(),
                false => Questions::default(),
            },
            symbol,
            is_partly_checked: false,
            parameters: vec![0..4, 8..24],
            arguments: Vec::new(),
        })),
        ..ModuleInfo::default()
    }
}

/// How far a `Span`'s pointer reaches.
fn questions() -> Questions {
    let mut questions = Questions::default();
    questions.ask(&[Question {
        pointer: 16,
        alignment: Alignment::new(1, 1),
        topic: Topic::Reach,
    }]);
    questions
}

fn layout() -> String {
    let hash = Hash::of(&questions());
    let numbers = [
        ("VERSION", hipsan_abi::VERSION as usize),
        ("MODULE_SIZE", size_of::<ModuleState>()),
        ("MODULE_INFO_SIZE", offset_of!(ModuleState, info_size)),
        ("MODULE_INFO", offset_of!(ModuleState, info)),
        ("MODULE_DEVICE", offset_of!(ModuleState, binding.device)),
        ("MODULE_NUMBER", offset_of!(ModuleState, binding.module)),
        ("MODULE_CACHE", offset_of!(ModuleState, binding.cache)),
        (
            "MODULE_CACHE_MASK",
            offset_of!(ModuleState, binding.cache_mask),
        ),
        ("CACHE_MULTIPLIER", CACHE_MULTIPLIER as usize),
        (
            "MODULE_DIRECTORY",
            offset_of!(ModuleState, binding.directory),
        ),
        (
            "MODULE_DIRECTORY_MASK",
            offset_of!(ModuleState, binding.directory_mask),
        ),
        ("SLOT_SHIFT", SLOT_SHIFT as usize),
        ("TAG_SALT", hash.salt as usize),
        ("TAG_LOW", hash.terms[0].low as usize),
        ("TAG_HIGH", hash.terms[0].high as usize),
        ("DEVICE_RECORDS", offset_of!(DeviceState, records)),
        ("DEVICE_TALLIES", offset_of!(DeviceState, tallies)),
        ("DEVICE_CLAIMED", offset_of!(DeviceState, claimed)),
        ("RECORD_SIZE", size_of::<Record>()),
        ("RECORD_FAULT", offset_of!(Record, fault)),
        ("RECORD_LOCATION", offset_of!(Record, location)),
        ("RECORD_LAUNCH", offset_of!(Record, launch)),
        ("RECORD_MODULE", offset_of!(Record, module)),
        ("RECORD_TALLY", offset_of!(Record, tally)),
        ("FAULT_OUT_OF_BOUNDS", Fault::OutOfBounds as usize),
        ("RECORD_ORIGIN", offset_of!(Record, origin)),
        ("RECORD_OBJECT_BASE", offset_of!(Record, object_base)),
        ("RECORD_OBJECT_SIZE", offset_of!(Record, object_size)),
        ("RECORD_ADDRESS", offset_of!(Record, address)),
        ("RECORD_DISTANCE", offset_of!(Record, distance)),
        ("RECORD_LENGTH", offset_of!(Record, length)),
        ("ORIGIN_TABLE", Origin::Table as usize),
        ("FAULT_JUMP", Fault::Jump as usize),
        ("FAULT_TRAP", Fault::Trap as usize),
        ("BLOCK_THREADS", BLOCK_THREADS as usize),
        (
            "SHAPE_TOKEN",
            shape_token([1; 3], [BLOCK_THREADS, 1, 1]) as usize,
        ),
    ];
    let defines = numbers.map(|(name, value)| format!("#define {name} {value}ull\n"));
    let info = format!("{:?}", module().encode());
    let info = info.trim_matches(['[', ']']);
    format!(
        "{}const unsigned char kInfo[] = {{{info}}};\n",
        defines.concat()
    )
}

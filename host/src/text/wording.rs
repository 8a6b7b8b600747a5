//! The sentences of a report.

use crate::{Access, AccessKind, Finding, Kind, Object, Related, Role, Space, Summary, Work};

/// More names than this are left to the JSON summary.
const MAX_NAMED_KERNELS: usize = 5;

/// What happened, and who did it.
pub(super) fn event(finding: &Finding) -> Option<String> {
    let what = match (finding.access, finding.kind) {
        (_, Kind::UninitializedRead) if !finding.related.is_empty() => {
            "USE of an uninitialised value".into()
        }
        (Some(access), _) if finding.object.as_ref().is_some_and(|it| it.member) => {
            format!("{} of size {}", verb(access.kind), access.size)
        }
        (None, Kind::UndefinedBehavior) => {
            format!(
                "FAILED CHECK `{}`",
                finding.check.as_deref().unwrap_or("undefined")
            )
        }
        (Some(access), _) => accessing(access, finding.work.as_ref()),
        (None, Kind::Deadlock) => "LOOP that waits for what nobody will write, entered".into(),
        (None, Kind::DoubleFree) => "FREE of memory that is already free".into(),
        (None, Kind::BadFree) => {
            "FREE of a pointer that the matching allocator did not return".into()
        }
        (None, Kind::LaneMask) => "USE of a wrong mask of lanes".into(),
        (None, Kind::MissingWait) => "USE of a value that may not have arrived".into(),
        (None, Kind::Trap) => "TRAP executed".into(),
        (None, Kind::AssertionFailure) => match &finding.message {
            Some(expression) => format!("ASSERTION `{expression}` failed"),
            None => "ASSERTION failed".into(),
        },
        (None, Kind::Leak) => "LEAK of memory that was never freed".into(),
        (None, Kind::BarrierDivergence) => {
            "BARRIER that only part of the block reaches, entered".into()
        }
        (None, Kind::OutOfMemory) => "FAILED ALLOCATION of the block's shared memory".into(),
        (None, Kind::LaunchFailure) => {
            "LAUNCH that was refused, and whose error the program never read".into()
        }
        (None, _) if finding.thread.is_some() || finding.block.is_some() => "ACCESS".into(),
        (None, _) => return None,
    };
    let what = done_in(what, finding.work.as_ref());
    Some(done_by(what, finding, finding.thread, finding.block))
}

fn done_in(what: String, work: Option<&Work>) -> String {
    match work.map(|work| (&work.name, &work.stream)) {
        Some((name, Some(stream))) => format!("{what} by {name} on {stream}"),
        Some((name, None)) => format!("{what} by {name}"),
        None => what,
    }
}

fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "READ",
        AccessKind::Write => "WRITE",
        AccessKind::Atomic => "ATOMIC",
    }
}

fn accessing(access: Access, work: Option<&Work>) -> String {
    let verb = verb(access.kind);
    match work.is_some_and(|work| work.stream.is_none()) {
        // Of the host's own access, only one byte is known.
        true => format!("{verb} at {:#x}", access.address),
        false => format!("{verb} of size {} at {:#x}", access.size, access.address),
    }
}

fn done_by(
    what: String,
    finding: &Finding,
    thread: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
) -> String {
    if let (Some([thread, 0, 0]), Some([team, 0, 0]), true) =
        (thread, block, finding.is_in_target_region())
    {
        return format!("{what} by thread {thread} of team {team}");
    }
    match (thread.map(triple), block.map(triple)) {
        (Some(thread), Some(block)) => format!("{what} by thread {thread} of block {block}"),
        (Some(thread), None) => format!("{what} by thread {thread}"),
        (None, Some(block)) => format!("{what} by block {block}"),
        (None, None) => what,
    }
}

/// Leads to the stack of another place that takes part in a finding.
pub(super) fn related(finding: &Finding, related: &Related) -> String {
    let access = match (related.access, &related.work) {
        (Some(access), work) => accessing(access, work.as_ref()),
        (None, Some(_)) => "allocation".into(),
        (None, None) => "access".into(),
    };
    let thread = triple(related.thread.unwrap_or_default());
    let waves = |one, many| match related.waves {
        Some(count @ 2..) => format!("{count} waves, from thread {thread} on, {many}"),
        _ => format!("The wave of thread {thread} {one}"),
    };
    match related.role {
        Role::Conflict => done_by(
            done_in(
                format!("Nothing orders it with the {access}"),
                related.work.as_ref(),
            ),
            finding,
            related.thread,
            related.block,
        ),
        Role::Origin => format!("It comes from memory that was never written, by the {access}"),
        Role::Shuffle => "It comes from a lane that was idle, by the shuffle at".into(),
        Role::Load => "No wait stands between it and the load at".into(),
        Role::Barrier => waves("waits at another barrier", "wait at another barrier"),
        Role::Bypass => format!("Its wave's thread {thread} left the barrier out, and went on to"),
        Role::Spin => waves("spins at", "spin at"),
    }
}

/// The finding's own message, and an explanation for the kinds that have no object to describe.
pub(super) fn notes(finding: &Finding) -> Vec<String> {
    let address = finding.access.map(|access| access.address);
    let explanation = match (finding.kind, address) {
        (Kind::NullDereference, Some(_)) if finding.is_in_target_region() => {
            Some("The pointer is null, as one to data that is not mapped is in a target region: is a map clause missing?".into())
        }
        (Kind::WildAccess, Some(address)) if finding.object.is_none() && finding.is_in_target_region() => Some(format!(
            "{address:#x} is in no memory that the device can reach: is it the host's, and its map clause missing?"
        )),
        (Kind::NullDereference, Some(0)) => Some("The pointer is null".into()),
        (Kind::NullDereference, Some(address)) => Some(format!("{address:#x} is an offset from a null pointer")),
        (Kind::WildAccess, Some(address)) if finding.object.is_none() => Some(format!(
            "{address:#x} is in no memory that the device can reach: is it a host pointer, or uninitialised?"
        )),
        (Kind::MisalignedAccess, Some(address @ 1..)) => Some(format!(
            "{address:#x} is aligned to only {}, less than this access needs",
            bytes(1 << address.trailing_zeros())
        )),
        (Kind::StackUseAfterReturn, Some(address)) if finding.object.is_none() => {
            Some(format!("{address:#x} is in the frame of a function that has returned"))
        }
        (Kind::OutOfMemory, _) => Some(
            "-fhipsan-lds=heap takes shared memory from the device heap: raise hipLimitMallocHeapSize".into(),
        ),
        _ => None,
    };
    let is_in_event = finding.kind == Kind::AssertionFailure && finding.access.is_none();
    let message = finding.message.clone().filter(|_| !is_in_event);
    let instruction = finding.instruction.as_ref();
    let instruction = instruction.map(|text| format!("The instruction is `{text}`"));
    [instruction, message, explanation]
        .into_iter()
        .flatten()
        .collect()
}

/// Where the bad address lies in relation to its object.
pub(super) fn place(finding: &Finding, object: &Object) -> String {
    let noun = noun(finding.kind, object);
    let subject = match (finding.access, finding.kind) {
        (_, Kind::Leak) => return format!("The memory is {noun}"),
        _ if object.member => "The element".into(),
        (Some(access), _) => format!("{:#x}", access.address),
        (None, _) => "The pointer".into(),
    };
    let Ok(offset) = u64::try_from(object.offset) else {
        return format!(
            "{subject} is {} before {noun}",
            bytes(object.offset.unsigned_abs())
        );
    };
    if offset == 0 && finding.access.is_none() {
        return format!("{subject} is the start of {noun}");
    }
    if offset >= object.size {
        return format!("{subject} is {} after {noun}", bytes(offset - object.size));
    }
    let inside = format!("{subject} is {} inside", bytes(offset));
    let size = finding.access.map_or(0, |access| access.size);
    match size.saturating_sub(object.size - offset) {
        0 => format!("{inside} {noun}"),
        excess => format!(
            "{inside}, and the access ends {} after, {noun}",
            bytes(excess)
        ),
    }
}

fn noun(kind: Kind, object: &Object) -> String {
    let size = object.size;
    let what = match (object.space, &object.name) {
        (Space::Device, _) => "device allocation",
        (Space::Section, _) => "mapped section",
        (Space::Pinned, _) => "pinned host allocation",
        (Space::Managed, _) => "managed allocation",
        (Space::DeviceHeap, _) => "device heap block",
        (Space::Global, _) => "global variable",
        (Space::Shared, Some(_)) => "shared variable",
        (Space::Shared, None) => "region of shared memory",
        (Space::Stack, None) if kind == Kind::UninitializedRead => "stack frame",
        (Space::Stack, _) => "local variable",
    };
    let state = match kind {
        Kind::StackUseAfterScope => " whose scope has ended",
        Kind::StackUseAfterReturn => " of a function that has returned",
        _ => "",
    };
    match &object.name {
        Some(name) if object.member => format!("the {size}-byte array '{name}' in a {what}"),
        Some(name) => format!("the {size}-byte {what} '{name}'{state}"),
        None => format!("{} {size}-byte {what}{state}", indefinite_article(size)),
    }
}

/// "an" before numbers that are spoken starting with eight, eleven or eighteen.
fn indefinite_article(mut number: u64) -> &'static str {
    while number >= 1000 {
        number /= 1000;
    }
    match number {
        8 | 11 | 18 | 80..=89 | 800..=899 => "an",
        _ => "a",
    }
}

pub(super) fn launch(finding: &Finding) -> Option<String> {
    let is_region = finding.is_in_target_region();
    let shape = finding
        .launch
        .map(|shape| match (is_region, shape.grid, shape.block) {
            (true, [teams, 1, 1], [threads, 1, 1]) => {
                format!(
                    " with {} of {}",
                    counted(teams.into(), "team", "teams"),
                    counted(threads.into(), "thread", "threads")
                )
            }
            (_, grid, block) => format!(" with <<<{}, {}>>>", triple(grid), triple(block)),
        });
    let what = if is_region { "region" } else { "kernel" };
    let at = if finding.launched.is_empty() {
        ""
    } else {
        " at"
    };
    (shape.is_some() || !at.is_empty())
        .then(|| format!("The {what} was launched{}{at}", shape.unwrap_or_default()))
}

/// What the run may have missed.
pub(super) fn coverage_warnings(summary: &Summary) -> Vec<String> {
    let hidden = [
        (
            "launches left out by --kernel or --skip-kernel",
            summary.skipped_launches,
        ),
        ("errors hidden by --suppressions", summary.suppressed),
        (
            "findings not shown because of --max-reports",
            summary.unreported as u64,
        ),
    ];
    let hidden = hidden.iter().filter(|(_, count)| *count > 0);
    let mut warnings = Vec::from_iter(hidden.map(|(what, count)| format!("{what}: {count}")));
    if summary.launches.are_all_unchecked() {
        warnings.push(
            "NO KERNEL WAS CHECKED, so this run says nothing about them. Build the program with `hipsan cc`".into(),
        );
    }
    let kernels = &summary.unchecked_kernels;
    if !kernels.is_empty() {
        let (named, rest) = kernels.split_at(kernels.len().min(MAX_NAMED_KERNELS));
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!("; and {} more", rest.len())
        };
        warnings.push(format!("ran unchecked: {}{more}", named.join("; ")));
    }
    if let Some(size) = summary.unmarked_pool {
        warnings.push(format!(
            "kernels were given many pointers into one {size}-byte allocation. If it is a pool, \
             overflows between its blocks go unseen: see docs/pools.md"
        ));
    }
    if summary.lost > 0 {
        warnings.push(format!(
            "{} did not fit the findings buffer; fix those above and run again",
            counted(summary.lost, "more error", "more errors")
        ));
    }
    warnings
}

pub(super) fn summary(summary: &Summary) -> String {
    let findings = summary.findings as u64;
    let occurrences = summary
        .counts
        .iter()
        .fold(0u64, |sum, &count| sum.saturating_add(count));
    let mut text = match findings {
        0 if !summary.failures.is_empty() || summary.launches.are_all_unchecked() => {
            "no verdict".into()
        }
        0 => "no findings".into(),
        _ => counted(findings, "finding", "findings"),
    };
    if occurrences > findings {
        text += &format!(" ({occurrences} times)");
    }
    let checked = counted(summary.launches.checked, "launch", "launches");
    text += &format!("; {checked} checked");
    if summary.launches.binary > 0 {
        text += &format!(", {} checked as binaries", summary.launches.binary);
    }
    text += &format!(", {} unchecked", summary.launches.unchecked);
    if summary.empty_launches > 0 {
        text += &format!(", {} with an empty grid", summary.empty_launches);
    }
    let device: Vec<&str> = [&*summary.device, &*summary.arch]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    if !device.is_empty() {
        text += &format!("; {}", device.join(", "));
    }
    text
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn bytes(count: u64) -> String {
    counted(count, "byte", "bytes")
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

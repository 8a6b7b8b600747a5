//! The `trap` pass: makes traps and failed assertions say where they are before they end the kernel.

use hipsan_abi::info::Action;
use hipsan_abi::symbols;

use crate::analysis::coverage::{Coverage, has_no_sanitize};
use crate::context::Context;
use crate::ir::{Block, Builder, Module, Opcode, Value};
use crate::target::{Target, flat_pointer};

/// `void (ptr expression)`. It stands before a failed assertion until sites are numbered.
const ASSERTION: &str = "__hipsan_assertion";
/// What `assert` calls in HIP and in CUDA. Each takes the expression first.
const ASSERTION_HANDLERS: [&str; 3] = [
    "__assert_fail",
    "__assertfail",
    "_ZL13__assert_failPKcS0_jS0_",
];

fn is_assertion_handler(function: Value) -> bool {
    ASSERTION_HANDLERS.contains(&function.name().as_str())
}

/// Runs before the optimiser, which would merge the traps of a function into one.
pub(crate) fn announce(module: Module, target: Target, coverage: &Coverage) {
    let mut functions = coverage.functions(module);
    functions.retain(|&function| !is_assertion_handler(function));
    for call in functions.into_iter().flat_map(Value::call_instructions) {
        // clang gives all of UBSan's own code `!nosanitize`.
        let is_exempt = has_no_sanitize(call) && !call.calls("llvm.ubsantrap");
        let Some(callee) = call.callee().filter(|_| !is_exempt) else {
            continue;
        };
        let announcement = if is_assertion_handler(callee) {
            let pointer = call
                .arguments()
                .into_iter()
                .next()
                .filter(|first| first.ty().is_pointer());
            let builder = Builder::before(call);
            let flat = flat_pointer(module);
            let expression = pointer.map_or(flat.zero(), |pointer| builder.cast(pointer, flat));
            builder.call_named(ASSERTION, module.void(), &[expression])
        } else if matches!(callee.name().as_str(), "llvm.trap" | "llvm.ubsantrap") {
            if call
                .previous()
                .is_some_and(|previous| previous.calls(symbols::TRAP_INFO))
            {
                continue;
            }
            let builder = Builder::before(call);
            builder.call_named(
                symbols::TRAP_INFO,
                module.void(),
                &[target.program_counter(&builder)],
            )
        } else {
            continue;
        };
        announcement.add_attribute("nomerge");
        call.add_attribute("nomerge");
    }
}

/// The places where the optimiser has proved that undefined behaviour must follow. It leaves no code
/// there, so a wave would run on into whatever comes next. Call it before checks split the blocks.
pub(crate) fn find_dropped_code(function: Value) -> Vec<Value> {
    let is_reached = |end: Value| match end.previous() {
        Some(last) => !last
            .callee()
            .is_some_and(|callee| callee.has_attribute("noreturn")),
        // By itself it is the default of a switch that has none, and costs nothing.
        None => end.block() == function.entry(),
    };
    let ends = function.blocks().into_iter().map(Block::terminator);
    ends.filter(|&end| end.is(Opcode::LLVMUnreachable) && is_reached(end))
        .collect()
}

/// Makes a trap of each of those places.
pub(crate) fn end_dropped_code(context: &mut Context, ends: &[Value], frame: Value) {
    let message = "the optimiser dropped this code for its undefined behaviour; build with -O0 to find the line";
    for &end in ends {
        let action = Action::Trap(Some(context.info.string(message.to_owned())));
        let site = context.module.i32(context.info.site(end, action).0);
        let builder = Builder::before(end);
        builder.call_named(symbols::TRAP, context.module.void(), &[site, frame]);
        builder.intrinsic("llvm.trap", &[], &[]);
    }
}

/// Replaces the announcements with reports that carry a site and the call stack. A module that is not
/// whole keeps its program counters, for whichever runtime it will be linked with.
pub(crate) fn give_sites(context: &mut Context, function: Value, frame: Value) {
    for announcement in function.call_instructions() {
        let action = if announcement.calls(ASSERTION) {
            Action::Assert(
                announcement
                    .operand(0)
                    .pointed_to_string()
                    .map(|text| context.info.string(text)),
            )
        } else if announcement.calls(symbols::TRAP_INFO) && context.is_whole {
            let message = "undefined behaviour, caught by -fsanitize-trap";
            let from_ubsan = announcement.next().calls("llvm.ubsantrap");
            Action::Trap(from_ubsan.then(|| context.info.string(message.to_owned())))
        } else {
            continue;
        };
        let site = context
            .module
            .i32(context.info.site(announcement, action).0);
        Builder::before(announcement).call_named(
            symbols::TRAP,
            context.module.void(),
            &[site, frame],
        );
        let argument = announcement.operand(0);
        announcement.erase();
        argument.erase_if_dead();
    }
}

//! Sends the calls that `-fsanitize=undefined` makes to device-lib, which reports and lets the kernel go on.
//!
//! Each of clang's handlers takes the address of a description, and up to two operands. The description
//! becomes the text of a site, which `hipsan_host` puts into words.

use hipsan_abi::info::Action;
use hipsan_abi::symbols;

use super::bounds::call_check;
use crate::analysis::coverage::Coverage;
use crate::context::Context;
use crate::ir::{Builder, Module, Opcode, Value};
use crate::target::{Target, flat_pointer};

const HANDLER: &str = "__ubsan_handle_";
/// `void (ptr text, i64, i64)`. It stands for a handler until sites are numbered.
const PLACEHOLDER: &str = "__hipsan_undefined";
/// What these do is meant, and not the user's to change.
const VENDORS_HEADERS: [&str; 4] = [
    "/include/hip/",
    "/lib/clang/",
    "/include/cuda_",
    "/include/crt/",
];

/// Call it before the optimiser, which would merge the handlers' calls.
pub(crate) fn replace_handlers(module: Module, target: Target, coverage: &Coverage) {
    let mut handlers = module.functions();
    handlers.retain(|it| it.is_declaration() && it.name().starts_with(HANDLER));
    for handler in handlers {
        let name = handler.name();
        let check = name.trim_start_matches(HANDLER).trim_end_matches("_abort");
        for call in handler.call_sites() {
            let file = call
                .debug_location()
                .and_then(|it| it.source_line().file)
                .unwrap_or_default();
            if coverage.includes(call.function())
                && !VENDORS_HEADERS.iter().any(|it| file.contains(it))
            {
                stand_in(call, check, target);
            }
            leave_function(call.next());
            call.erase();
        }
        handler.erase_function();
    }
}

fn stand_in(call: Value, check: &str, target: Target) {
    let (module, builder) = (call.function().module(), Builder::before(call));
    let arguments = call.arguments();
    let fields = arguments
        .first()
        .and_then(|it| it.without_casts().initializer());
    let details = fields
        .map(Value::operands)
        .unwrap_or_default()
        .into_iter()
        .skip(1)
        .filter_map(detail);
    let text = Vec::from_iter([check.to_owned()].into_iter().chain(details)).join("\t") + "\0";
    let text = module.define_internal(
        "__hipsan_check",
        module.constant_bytes(text.as_bytes()),
        target.data_space(),
    );
    let operand = |index: usize| {
        arguments
            .get(index)
            .map_or(module.i64(0), |&it| builder.cast(it, module.int(64)))
    };
    let arguments = [
        text.constant_cast(flat_pointer(module)),
        operand(1),
        operand(2),
    ];
    let placeholder = builder.call_named(PLACEHOLDER, module.void(), &arguments);
    placeholder.add_attribute("nomerge");
    placeholder.write_only_hidden_memory();
}

/// A number, or a type as its kind, its width and sign, and its name.
fn detail(field: Value) -> Option<String> {
    if let Some(number) = field.as_integer() {
        return Some(number.to_string());
    }
    let descriptor = Some(field.without_casts())
        .filter(|it| it.is_variable())?
        .initializer()?;
    let [kind, width] = [0, 1].map(|index| descriptor.element(index).as_integer());
    let name = String::from_utf8(descriptor.element(2).as_bytes()?).ok()?;
    // It may be followed by `(aka 'int')`.
    Some(format!("{} {} {}", kind?, width?, name.split('\'').nth(1)?))
}

/// After a missing `return` or `__builtin_unreachable`, there is no code to go on with.
fn leave_function(end: Value) {
    if !end.is(Opcode::LLVMUnreachable) {
        return;
    }
    let (function, builder) = (end.function(), Builder::before(end));
    if function.has_attribute("noreturn") {
        builder.intrinsic("llvm.trap", &[], &[]);
    } else {
        let result = function.value_type().result();
        builder.ret((!result.is_void()).then(|| result.zero()));
        end.erase();
    }
}

pub(super) fn give_sites(context: &mut Context, function: Value, frame: Value) {
    for call in function
        .instructions()
        .into_iter()
        .filter(|it| it.calls(PLACEHOLDER))
    {
        let text = context
            .info
            .string(call.operand(0).pointed_to_string().unwrap_or_default());
        let site = context
            .module
            .i32(context.info.site(call, Action::Undefined(text)).0);
        let arguments = [site, call.operand(1), call.operand(2)];
        call_check(
            &Builder::before(call),
            symbols::REPORT,
            context.module.void(),
            &arguments,
            frame,
        );
        call.erase();
    }
}

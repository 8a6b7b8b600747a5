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

/// Call it before the optimiser, which would merge the handlers' calls. `exemptions` are those of
/// `no_sanitize`, which clang does not see in its spelling with brackets.
pub(crate) fn replace_handlers(
    module: Module,
    target: Target,
    coverage: &Coverage,
    exemptions: &[(Value, String)],
) {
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
            let details = details_of(call);
            let exempts = |(subject, name): &(Value, String)| {
                *subject == call.function() && is_part_of(name, check, &details)
            };
            if coverage.includes(call.function())
                && !exemptions.iter().any(exempts)
                && !VENDORS_HEADERS.iter().any(|it| file.contains(it))
            {
                stand_in(call, check, details, target);
            }
            leave_function(call.next());
            call.erase();
        }
        handler.erase_function();
    }
}

/// Whether `-fsanitize=name` asks for this call of a handler.
fn is_part_of(name: &str, handler: &str, details: &[String]) -> bool {
    let width = details.first().and_then(|it| it.split(' ').nth(1));
    let is_signed = width.is_some_and(|it| it.ends_with(['1', '3', '5', '7', '9']));
    let is_arithmetic = matches!(
        handler.strip_suffix("_overflow"),
        Some("add" | "sub" | "mul" | "negate")
    );
    let is = |other| handler == other;
    match name {
        "all" => true,
        "undefined" => !is("implicit_conversion") && (is_signed || !is_arithmetic),
        "integer" => {
            [
                "shift_out_of_bounds",
                "divrem_overflow",
                "implicit_conversion",
            ]
            .contains(&handler)
                || is_arithmetic
        }
        "signed-integer-overflow" => is_arithmetic && is_signed,
        "unsigned-integer-overflow" => is_arithmetic && !is_signed,
        "bounds" | "array-bounds" => is("out_of_bounds"),
        "bool" | "enum" => is("load_invalid_value"),
        "builtin" => is("invalid_builtin"),
        _ if name.contains("shift") => is("shift_out_of_bounds"),
        _ if name.ends_with("divide-by-zero") => is("divrem_overflow"),
        _ if name.starts_with("implicit") => is("implicit_conversion"),
        // The other handlers are named after their checks.
        _ => handler.contains(&name.replace('-', "_")),
    }
}

fn details_of(call: Value) -> Vec<String> {
    let description = call
        .arguments()
        .first()
        .and_then(|it| it.without_casts().initializer());
    let fields = description.map(Value::operands).unwrap_or_default();
    fields.into_iter().skip(1).filter_map(detail).collect()
}

fn stand_in(call: Value, check: &str, details: Vec<String>, target: Target) {
    let (module, builder) = (call.function().module(), Builder::before(call));
    let arguments = call.arguments();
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
        .call_instructions()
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

//! Emits a call to one of device-lib's checks.

use hipsan_abi::symbols;

use crate::ir::{Builder, Type, Value};

/// The innermost frame record while a function runs. Each is a flat pointer, which may be null.
#[derive(Clone, Copy)]
pub(in crate::passes) struct Frame {
    pub(in crate::passes) for_objects: Value,
    /// For a report that looks no object up. A kernel has no callers to name, and a verdict that is
    /// given no record takes fewer registers.
    pub(in crate::passes) for_callers: Value,
}

/// Calls one of the entry points that take a frame last, and that change nothing which the program
/// can see.
pub(in crate::passes) fn call_check(
    builder: &Builder,
    name: &str,
    result: Type,
    arguments: &[Value],
    frame: Value,
) -> Value {
    let call = if frame.is_zero() {
        let twin = format!("{name}{}", symbols::WITHOUT_FRAME);
        builder.call_named(&twin, result, arguments)
    } else {
        builder.call_named(name, result, &[arguments, &[frame]].concat())
    };
    // Merged calls could pass a different row in each lane.
    call.add_attribute("nomerge");
    call.write_only_hidden_memory();
    call
}

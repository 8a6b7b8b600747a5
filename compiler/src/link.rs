//! Calls device-lib's checks, and links the parts of it that a module calls into the module.

use hipsan_abi::symbols;

use crate::ir::{Builder, Linkage, Module, Type, Value};
use crate::target::Target;

/// Calls one of the entry points that take a frame last, and that change nothing which the program
/// can see.
pub(crate) fn call_check(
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
    call.write_only_hidden_memory();
    call
}

/// Returns the entry points that are used.
pub(crate) fn device_lib(module: Module, target: Target) -> Result<Vec<Value>, String> {
    let model = module
        .definitions()
        .into_iter()
        .find(|function| function.has_attribute("target-cpu"));
    let mut entry_points = Vec::new();
    let linked = module.link(target.device_lib(), |library| {
        library.erase_notes("llvm.module.flags");
        library.erase_notes("llvm.ident");
        target.adapt_device_lib(library);
        for function in library.definitions() {
            for name in ["target-cpu", "target-features"] {
                function.remove_attribute(name);
                if let Some(value) = model.and_then(|model| model.attribute_value(name)) {
                    function.set_attribute(name, &value);
                }
            }
            if !function.is_local() {
                // The linker takes such a function only if something calls it.
                function.set_linkage(Linkage::LLVMLinkOnceODRLinkage);
                function.add_attribute("noinline");
                entry_points.push(function.name());
            }
        }
    });
    if !linked {
        return Err("cannot link device-lib; is this clang built on LLVM 22?".to_owned());
    }
    let mut used: Vec<_> = entry_points
        .iter()
        .filter_map(|name| module.function(name))
        .collect();
    used.retain(|function| !function.is_declaration() && !function.users().is_empty());
    used.iter()
        .for_each(|function| function.set_linkage(Linkage::LLVMInternalLinkage));
    Ok(used)
}

//! Calls device-lib's checks, and links the parts of it that a module calls into the module.

use hipsan_abi::symbols;

use crate::ir::{Builder, Linkage, Module, Type, Value};
use crate::target::Target;

/// A call to one of the entry points that take a frame last, and that change nothing which the
/// program can see.
pub(crate) struct Entry<'a> {
    pub(crate) name: &'a str,
    pub(crate) result: Type,
    pub(crate) arguments: &'a [Value],
    /// Follow the others, and are the same in every lane.
    pub(crate) uniform_arguments: &'a [Value],
}

impl Entry<'_> {
    pub(crate) fn call(&self, target: Target, builder: &Builder, frame: Value) -> Value {
        let (suffix, frame) = match frame.is_zero() {
            true => (symbols::WITHOUT_FRAME, &[][..]),
            false => ("", &[frame][..]),
        };
        let arguments = [self.arguments, self.uniform_arguments, frame].concat();
        let name = format!("{}{suffix}", self.name);
        let call = builder.call_named(&name, self.result, &arguments);
        call.write_only_hidden_memory();
        if target == Target::Amdgcn {
            // One call for two paths could get an argument that differs between lanes.
            call.add_attribute("nomerge");
            for index in self.arguments.len()..arguments.len() {
                call.add_parameter_attribute(index, "inreg");
            }
        }
        call
    }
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
            if let Some(call) = module.calls_to(&function.name()).first() {
                let scalar = (0..function.parameters().len())
                    .filter(|&index| call.has_parameter_attribute(index, "inreg"));
                scalar.for_each(|index| function.add_parameter_attribute(index, "inreg"));
            }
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

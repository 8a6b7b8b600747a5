//! Links the parts of device-lib that a module calls into the module.

use crate::ir::{Linkage, Module, Value};
use crate::passes::amdgcn;
use crate::target::Target;

/// Returns the entry points that are used.
pub(crate) fn device_lib(module: Module, target: Target) -> Result<Vec<Value>, String> {
    let model = module
        .definitions()
        .into_iter()
        .find(|function| function.has_attribute("target-cpu"));
    let mut entry_points = Vec::new();
    let linked = module.link(target.device_lib(), |library| {
        if target == Target::Amdgcn {
            amdgcn::adapt_device_lib(library);
        }
        for function in library.definitions() {
            for name in ["target-cpu", "target-features"] {
                function.remove_attribute(name);
                if let Some(value) = model.and_then(|model| model.attribute_value(name)) {
                    function.set_attribute(name, &value);
                }
            }
            if !function.is_local() {
                // Such a function is dropped if nothing calls it.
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

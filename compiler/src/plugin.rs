//! The entry points that LLVM and `shim/plugin.cpp` call.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};

use crate::ir::{Module, Value, release_handles};
use crate::pipeline;

/// LLVM's `PassPluginLibraryInfo`.
#[repr(C)]
struct PluginInfo {
    api_version: u32,
    fields: [*const c_void; 4],
}

#[allow(unsafe_code, reason = "declares a function of the shim")]
unsafe extern "C" {
    safe fn hipsan_plugin_info() -> PluginInfo;
}

/// A Rust library exports only what Rust defines, so the shim cannot export this itself.
#[allow(unsafe_code, reason = "LLVM finds it by this name")]
#[unsafe(export_name = "llvmGetPassPluginInfo")]
extern "C" fn plugin_info() -> PluginInfo {
    hipsan_plugin_info()
}

thread_local! {
    static LAST_PANIC: Cell<String> = const { Cell::new(String::new()) };
}

/// Turns an error or a panic into a failed compilation. Returns whether the IR may have changed.
fn run(module: Module, stage: impl FnOnce() -> Result<bool, String>) -> bool {
    // The hook is this library's own, and would otherwise print before the diagnostic.
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        panic::set_hook(Box::new(|info| {
            LAST_PANIC.set(info.to_string().replace('\n', " "))
        }))
    });
    let internal = |_| {
        Err(format!(
            "internal error ({}); please report it with this source file",
            LAST_PANIC.take()
        ))
    };
    let outcome = catch_unwind(AssertUnwindSafe(stage));
    release_handles();
    outcome.unwrap_or_else(internal).unwrap_or_else(|message| {
        module.emit_error(&format!("hipsan: {message}"));
        true
    })
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_at_start(module: LLVMModuleRef, optimising: bool) -> bool {
    // SAFETY: LLVM lends the module to the pass.
    let module = unsafe { Module::from_raw(module) };
    run(module, || pipeline::at_start(module, optimising))
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_after_inlining(function: LLVMValueRef) -> bool {
    // SAFETY: LLVM lends the function to the pass.
    let function = unsafe { Value::from_raw(function) };
    run(function.module(), || pipeline::after_inlining(function))
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_after_simplification(function: LLVMValueRef) -> bool {
    // SAFETY: LLVM lends the function to the pass.
    let function = unsafe { Value::from_raw(function) };
    run(function.module(), || {
        Ok(pipeline::after_simplification(function))
    })
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_after_loop_optimisation(function: LLVMValueRef) -> bool {
    // SAFETY: LLVM lends the function to the pass.
    let function = unsafe { Value::from_raw(function) };
    run(function.module(), || {
        Ok(pipeline::after_loop_optimisation(function))
    })
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_at_end(module: LLVMModuleRef, optimising: bool) -> bool {
    // SAFETY: LLVM lends the module to the pass.
    let module = unsafe { Module::from_raw(module) };
    run(module, || pipeline::at_end(module, optimising, false))
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_at_link_start(module: LLVMModuleRef, optimising: bool) -> bool {
    // SAFETY: LLVM lends the module to the pass.
    let module = unsafe { Module::from_raw(module) };
    run(module, || pipeline::at_link_start(module, optimising))
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_at_link_end(module: LLVMModuleRef, optimising: bool) -> bool {
    // SAFETY: LLVM lends the module to the pass.
    let module = unsafe { Module::from_raw(module) };
    run(module, || pipeline::at_link_end(module, optimising))
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_keeps_lds_variables(module: LLVMModuleRef) -> bool {
    // SAFETY: LLVM lends the module to the callback.
    let module = unsafe { Module::from_raw(module) };
    run(module, || {
        Ok(pipeline::awaits_link_time_optimisation(module))
    })
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_awaits_checks(module: LLVMModuleRef) -> bool {
    // SAFETY: LLVM lends the module to the callback.
    let module = unsafe { Module::from_raw(module) };
    run(module, || Ok(pipeline::awaits_checks(module)))
}

#[allow(unsafe_code, reason = "LLVM calls it, with raw handles")]
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_alone(
    module: LLVMModuleRef,
    list: *const c_char,
    length: usize,
) -> bool {
    // SAFETY: LLVM lends the module to the pass, and the shim passes a string with its length.
    let (module, list) = unsafe {
        (
            Module::from_raw(module),
            std::slice::from_raw_parts(list.cast(), length),
        )
    };
    run(module, || {
        pipeline::alone(module, &String::from_utf8_lossy(list))
    })
}

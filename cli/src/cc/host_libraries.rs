//! The flags that give host code compiler-rt and OpenMP, wherever those are.

use anyhow::Result;

use super::invocation::Invocation;
use super::request::Request;
use crate::host_runtimes::{CompilerRt, OpenMp};
use crate::llvm::Llvm;
use crate::process::joined;

pub(super) fn add(clang: &mut Invocation, request: &Request, llvm: &Llvm) -> Result<()> {
    if let Ok(runtime) = CompilerRt::find(llvm) {
        if runtime.is_fetched && !request.has_flag_starting_with("-resource-dir") {
            clang.add([joined("-resource-dir=", &runtime.resources)]);
        }
        // hipcc links it too. An older libgcc lacks the conversions of `__bf16`.
        if request.links() && !request.has_flag_starting_with("-nostdlib") {
            clang.add(["-Xlinker".into(), runtime.builtins]);
        }
    }
    let openmp = match OpenMp::find(llvm) {
        Err(error) if request.uses_openmp && request.links() => return Err(error),
        found => found.ok().filter(|it| it.is_fetched),
    };
    if let Some(OpenMp { prefix, .. }) = openmp {
        clang.add(["-idirafter".into(), prefix.join("include")]);
        if request.uses_openmp && request.links() {
            clang.search(&prefix.join("lib"))?;
        }
    }
    Ok(())
}

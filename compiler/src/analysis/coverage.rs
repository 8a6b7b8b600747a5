//! Which functions, instructions and variables the passes must leave alone.
//!
//! Inlining mixes exempt code into checked functions, and the optimiser drops `!nosanitize` from
//! instructions that it rewrites. So an exempt function's debug scope is noted as well.

use std::collections::HashSet;

use hipsan_abi::symbols;

use crate::analysis::access::Access;
use crate::ir::{Metadata, Module, Value};

/// On each function of a checked source file. Others may join it under `-fgpu-rdc`.
const CHECKED_SOURCE: &str = "hipsan";
/// On an access that a test before it has cleared.
pub(crate) const ALREADY_CHECKED: &str = "hipsan.checked";
/// On an access that only runs once a test that includes it has failed.
pub(crate) const SUSPECTED: &str = "hipsan.suspected";
const EXEMPT_SCOPES: &str = "hipsan.exempt";
/// What `hipsan cc` turns `no_sanitize` into, since that leaves no trace in the IR.
const NO_SANITIZE: &str = "hipsan.no_sanitize";
const ANNOTATIONS: &str = "llvm.global.annotations";

pub(crate) struct Coverage {
    only_checked_sources: bool,
    exempt_scopes: HashSet<Metadata>,
}

impl Coverage {
    pub(crate) fn of_all_functions(module: Module) -> Self {
        let exempt_scopes = module
            .notes(EXEMPT_SCOPES)
            .into_iter()
            .map(Value::as_metadata)
            .collect();
        Self {
            only_checked_sources: false,
            exempt_scopes,
        }
    }

    pub(crate) fn of_checked_sources(module: Module) -> Self {
        Self {
            only_checked_sources: true,
            ..Self::of_all_functions(module)
        }
    }

    pub(crate) fn includes(&self, function: Value) -> bool {
        !is_exempt(function)
            && (!self.only_checked_sources || function.has_attribute(CHECKED_SOURCE))
    }

    /// Whether `function` is the program's, and was built without checks though it is not exempt.
    /// The linker may take HIP's own functions, such as `__assert_fail`, from any file.
    pub(crate) fn has_missed(&self, function: Value) -> bool {
        let needs_no_checks =
            function.is_declaration() || is_exempt(function) || function.name().starts_with("__");
        !needs_no_checks && !self.includes(function)
    }

    pub(crate) fn functions(&self, module: Module) -> Vec<Value> {
        let mut functions = module.definitions();
        functions.retain(|&function| self.includes(function));
        functions
    }

    pub(crate) fn includes_access(&self, instruction: Value) -> bool {
        let scope = instruction
            .debug_location()
            .and_then(|location| location.subprogram());
        !has_no_sanitize(instruction)
            && instruction.metadata(ALREADY_CHECKED).is_none()
            && !scope.is_some_and(|at| self.exempt_scopes.contains(&at))
    }
}

pub(crate) fn has_no_sanitize(instruction: Value) -> bool {
    instruction.metadata("nosanitize").is_some()
}

/// Whether a global is LLVM's, HIP's, OpenMP's or ours rather than the program's.
pub(crate) fn is_reserved(global: Value) -> bool {
    let name = global.name();
    ["llvm.", "__oclc_", "__hip_cuid_", "__omp_", symbols::PREFIX]
        .iter()
        .any(|start| name.starts_with(start))
}

/// AMD's `ockl` library talks to the HIP runtime through memory that no allocator hands out.
fn is_exempt(function: Value) -> bool {
    function.has_attribute("disable_sanitizer_instrumentation")
        || function.has_attribute("naked")
        || function.name().starts_with("__ockl_")
}

fn exempt_accesses(function: Value) {
    for instruction in function.memory_instructions() {
        if !Access::all_of(instruction).is_empty() {
            instruction.set_metadata("nosanitize", &[]);
        }
    }
    if let Some(scope) = function.subprogram() {
        function.module().add_note(EXEMPT_SCOPES, scope);
    }
}

/// Makes coverage survive inlining and linking.
pub(crate) fn note_for_inlining(module: Module) {
    for function in module.definitions() {
        if is_exempt(function) {
            exempt_accesses(function);
        } else {
            function.add_attribute(CHECKED_SOURCE);
        }
    }
}

/// For a function of a library's that calls the program back. It is covered, and its accesses are not.
pub(crate) fn adopt_unchecked(function: Value) {
    exempt_accesses(function);
    function.add_attribute(CHECKED_SOURCE);
}

pub(crate) fn remove_notes(module: Module) {
    module
        .functions()
        .into_iter()
        .for_each(|function| function.remove_attribute(CHECKED_SOURCE));
    module.erase_notes(EXEMPT_SCOPES);
}

/// Acts on the source's `no_sanitize("address")` attributes. Returns each subject of `no_sanitize`,
/// with each name that it was given.
pub(crate) fn apply_annotations(module: Module) -> Vec<(Value, String)> {
    let mut all = Vec::new();
    let Some(annotations) = module.variable(ANNOTATIONS) else {
        return all;
    };
    let entries = annotations
        .initializer()
        .map(Value::operands)
        .unwrap_or_default();
    let mut all_ours = true;
    for entry in entries {
        let [subject, text, _, _, arguments] = entry.operands()[..] else {
            return all;
        };
        if text.pointed_to_string().as_deref() != Some(NO_SANITIZE) {
            all_ours = false;
            continue;
        }
        let (subject, names) = (subject.without_casts(), checks_named(arguments));
        if names.iter().any(|name| name == "address" || name == "all") {
            match subject {
                function if function.is_function() => exempt_accesses(function),
                variable if variable.is_variable() => variable.set_no_address_flag(),
                _ => {}
            }
        }
        all.extend(names.into_iter().map(|name| (subject, name)));
    }
    if all_ours {
        // It would keep the functions alive, and count as taking their addresses.
        annotations.erase_variable();
    }
    all
}

/// `no_sanitize_address` has no arguments.
fn checks_named(arguments: Value) -> Vec<String> {
    let list = Some(arguments.without_casts()).filter(|list| list.is_variable());
    let Some(list) = list.and_then(Value::initializer) else {
        return vec!["address".to_owned()];
    };
    let names = list.operands().into_iter();
    names.filter_map(Value::pointed_to_string).collect()
}

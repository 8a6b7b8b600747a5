//! The module's `ModuleState` variable: how code reads it, and what it starts as.

use std::array;
use std::mem::offset_of;

use hipsan_abi::access::Row;
use hipsan_abi::info::{self, ModuleInfo};
use hipsan_abi::state::{Binding, ModuleState};
use hipsan_abi::symbols;
use hipsan_abi::table::CacheEntry;

use crate::analysis::arguments::{describe_parameters, lay_out_parameters};
use crate::analysis::call_graph::Kernel;
use crate::analysis::coverage::Coverage;
use crate::context::Context;
use crate::info::Info;
use crate::ir::{Builder, Module, Type, Value};
use crate::target::{Target, flat_pointer};

const INFO: &str = "__hipsan_info";
const EMPTY_CACHE: &str = "__hipsan_empty_cache";
/// So that one load takes the directory's address and its mask.
pub(crate) const STATE_ALIGNMENT: u64 = 16;
/// The array that `ModuleState::globals` points to.
pub(crate) const GLOBALS: &str = "__hipsan_globals";

/// The value of the variable. The fields are those of `ModuleState`, with `Binding`'s spelt out.
fn initializer(module: Module, info_size: u32, pointers: [Option<Value>; 3]) -> Value {
    const _: () = assert!(offset_of!(ModuleState, binding) + offset_of!(Binding, cache) == 24);
    let flat = flat_pointer(module);
    let [info, globals, cache] =
        pointers.map(|to| to.map_or(flat.zero(), |to| to.constant_cast(flat)));
    let words = |bytes: usize| module.int(64).array(bytes as u64 / 8).zero();
    let (between, rest) = (
        words(offset_of!(Binding, directory) - 8),
        words(size_of::<Binding>() - offset_of!(Binding, directory_mask)),
    );
    let (version, info_size) = (module.i32(hipsan_abi::VERSION), module.i32(info_size));
    module.constant_struct(&[
        version, info_size, info, globals, cache, between, cache, rest,
    ])
}

fn variable(module: Module, target: Target) -> Value {
    module.variable(symbols::MODULE).unwrap_or_else(|| {
        let ty = initializer(module, 0, [None; 3]).ty();
        let variable = module.declare_variable(symbols::MODULE, ty, target.data_space());
        variable.set_alignment(STATE_ALIGNMENT);
        variable
    })
}

/// Loads the field of the module's `Binding` that lies at `offset`.
pub(crate) fn load_binding(builder: &Builder, target: Target, offset: usize, ty: Type) -> Value {
    let module = builder.module;
    let state = variable(module, target).constant_cast(module.pointer(target.table_space()));
    builder.invariant_load(
        ty,
        builder.field(state, offset_of!(ModuleState, binding) + offset),
    )
}

/// What earlier runs of other passes have recorded.
pub(crate) fn earlier_info(module: Module) -> Result<Info, String> {
    Ok(Info::continuing(
        existing_info(module)?,
        existing_accesses(module),
    ))
}

fn existing_info(module: Module) -> Result<ModuleInfo, String> {
    let Some(variable) = module.variable(INFO) else {
        return Ok(ModuleInfo::default());
    };
    let bytes = variable.initializer().and_then(Value::as_bytes);
    bytes
        .and_then(|bytes| ModuleInfo::decode(&bytes))
        .ok_or_else(|| "the module was instrumented by another version of hipsan".to_owned())
}

fn existing_accesses(module: Module) -> Vec<Row> {
    let table = module
        .variable(symbols::ACCESSES)
        .and_then(Value::initializer);
    let words = |row: Value| array::from_fn(|at| row.element(at).as_integer().unwrap_or(0) as u32);
    table
        .map(Value::operands)
        .into_iter()
        .flatten()
        .map(words)
        .collect()
}

fn define_accesses(module: Module, target: Target, accesses: &[Row]) {
    if accesses.is_empty() {
        return;
    }
    // Nothing refers to it before device-lib is linked in.
    if let Some(earlier) = module.variable(symbols::ACCESSES) {
        module.stop_keeping(earlier);
        earlier.erase_variable();
    }
    let row = |entry: &Row| {
        module
            .int(32)
            .constant_array(&entry.map(|word| module.i32(word)))
    };
    let rows: Vec<_> = accesses.iter().map(row).collect();
    let rows = rows[0].ty().constant_array(&rows);
    let table = module.declare_variable(symbols::ACCESSES, rows.ty(), target.data_space());
    table.set_initializer(rows);
    table.set_alignment(size_of::<Row>() as u64);
    table.make_hidden_constant();
    module.keep(&[table]);
}

fn list_kernels(module: Module, coverage: &Coverage, info: &mut Info) -> Vec<info::Kernel> {
    let mut kernels = Kernel::all_in(module);
    kernels.retain(|kernel| coverage.includes(kernel.function));
    let describe = |Kernel { function, reached }| info::Kernel {
        symbol: function.name(),
        is_partly_checked: reached.into_iter().any(|each| coverage.has_missed(each)),
        parameters: lay_out_parameters(function),
        arguments: describe_parameters(function),
        questions: info.questions_of(function).clone(),
    };
    kernels.into_iter().map(describe).collect()
}

pub(crate) fn define(context: Context) {
    let Context {
        module,
        target,
        is_whole,
        coverage,
        mut info,
        ..
    } = context;
    let kernels = list_kernels(module, &coverage, &mut info);
    let (mut info, accesses) = info.into_parts();
    if !is_whole && info == ModuleInfo::default() {
        return;
    }
    define_accesses(module, target, &accesses);
    info.kernels = kernels;
    let allocators = [symbols::PLAIN_ALLOC, symbols::CHECKED_ALLOC];
    info.uses_heap = allocators
        .iter()
        .any(|name| !module.calls_to(name).is_empty());

    let bytes = info.encode();
    let space = target.data_space();
    let replaced = module.variable(INFO);
    let info = module.define_internal("", module.constant_bytes(&bytes), space);
    if let Some(earlier) = replaced {
        earlier.replace_uses_with(info);
        earlier.erase_variable();
    }
    info.set_name(INFO);
    let cache = module.variable(EMPTY_CACHE).unwrap_or_else(|| {
        let entry = module.int(8).array(size_of::<CacheEntry>() as u64).zero();
        module.define_internal(EMPTY_CACHE, entry, space)
    });
    cache.set_alignment(size_of::<CacheEntry>() as u64);

    let state = variable(module, target);
    let pointers = [Some(info), module.variable(GLOBALS), Some(cache)];
    state.set_initializer(initializer(module, bytes.len() as u32, pointers));
    state.expose_to_host();
    module.keep(&[state]);
}

//! Keeps device-lib, which seldom runs, from deciding how many registers an NVIDIA kernel takes.
//!
//! ptxas compiles a callee anew for each kernel, and by default adds its registers to the kernel's.

use hipsan_abi::symbols::PREFIX;

use crate::analysis::pressure::peak_live_words;
use crate::ir::{Module, Value};
use crate::target::{flat_pointer, is_kernel, space};

const LIMIT: &str = "nvvm.maxnreg";
/// On a kernel: the most registers that it may have, whatever its limit.
const CEILING: &str = "hipsan-ceiling";
/// The most registers at which a multiprocessor holds 64, 48, 40, 32, 24, 20, 16, 12 and 8 warps.
const TIERS: [u64; 9] = [32, 40, 48, 64, 80, 96, 128, 168, 255];
const REGISTERS_OF_MULTIPROCESSOR: u64 = 65536;
const LARGEST_BLOCK: u64 = 1024;
/// What a kernel needs beyond its live values: for addressing, and for the bounds of its pointers.
const MARGIN: u64 = 10;
/// The same, once the bounds are among its values.
const CHECKED_MARGIN: u64 = 8;

/// Limits each kernel to about what its own code needs, so that it is device-lib that spills. Call
/// it before the checks go in. Without `shares_registers`, it only keeps every launch possible.
pub(crate) fn limit(module: Module, shares_registers: bool) {
    for kernel in module.definitions().into_iter().filter(|&it| is_kernel(it)) {
        let is_real_call = |call: &Value| {
            call.is_indirect_call() || call.callee().is_some_and(|f| !f.is_intrinsic())
        };
        let has_unknown_needs = !shares_registers || kernel.instructions().iter().any(is_real_call);
        let ceiling = ceiling(kernel);
        kernel.set_attribute(CEILING, &ceiling.to_string());
        let needed = match has_unknown_needs {
            true => ceiling,
            false => peak_live_words(kernel) + MARGIN,
        };
        set_limit(kernel, needed);
    }
}

/// What the program's own limit and its launch bounds allow. Without those, any block must still launch.
fn ceiling(kernel: Value) -> u64 {
    let product = |name| {
        let list = kernel.attribute_value(name)?;
        list.split(',')
            .map(|it| it.parse::<u64>().ok())
            .product::<Option<u64>>()
    };
    let threads = product("nvvm.reqntid").or(product("nvvm.maxntid"));
    // A warp's registers lie in one quarter of the multiprocessor, and come in eights.
    let warps =
        threads.unwrap_or(LARGEST_BLOCK).div_ceil(32) * product("nvvm.minctasm").unwrap_or(1);
    let by_bounds = REGISTERS_OF_MULTIPROCESSOR / 32 / warps.max(1).next_multiple_of(4) / 8 * 8;
    let by_bounds = by_bounds.clamp(TIERS[0], TIERS[TIERS.len() - 1]);
    match (product(LIMIT), threads) {
        (Some(own), None) => own,
        (own, _) => own.map_or(by_bounds, |own| own.min(by_bounds)),
    }
}

fn number(kernel: Value, attribute: &str) -> u64 {
    (kernel
        .attribute_value(attribute)
        .and_then(|it| it.parse().ok()))
    .unwrap_or(0)
}

fn set_limit(kernel: Value, needed: u64) {
    let tier = TIERS.into_iter().find(|&tier| needed <= tier);
    let limit = tier.unwrap_or(needed).min(number(kernel, CEILING));
    kernel.set_attribute(LIMIT, &limit.to_string());
}

/// Raises the limit that [`limit`] has set to what the checked code needs, as far as it can.
/// Says whether that fits.
pub(super) fn make_room(kernel: Value) -> bool {
    let needed = peak_live_words(kernel) + CHECKED_MARGIN;
    set_limit(kernel, needed.max(number(kernel, LIMIT)));
    needed <= number(kernel, LIMIT)
}

/// Takes the addresses of device-lib's functions. ptxas then calls them by the standard convention,
/// under which they save what they use of the kernel's registers, rather than needing more.
pub(crate) fn share_registers(module: Module, entry_points: &[Value]) {
    let addresses = flat_pointer(module).constant_array(entry_points);
    let table = module.declare_variable("__hipsan_entry_points", addresses.ty(), space::GLOBAL);
    table.set_initializer(addresses);
    module.keep(&[table]);
}

/// Gives `kernels` all the registers that they may have, and has them call copies of those functions, which
/// ptxas fits into the ones that are free. Only half of them would survive a call by the standard convention.
pub(super) fn stop_sharing(module: Module, kernels: &[Value]) {
    kernels.iter().for_each(|&it| set_limit(it, u64::MAX));
    let is_shared = |it: &Value| it.name().starts_with(PREFIX) && it.has_address_taken();
    for entry_point in module.definitions().into_iter().filter(is_shared) {
        let mut calls = entry_point.call_sites();
        calls.retain(|it| kernels.contains(&it.function()));
        if !calls.is_empty() {
            let copy = entry_point.copy_function();
            calls
                .iter()
                .for_each(|it| it.replace_operand(entry_point, copy));
        }
    }
}

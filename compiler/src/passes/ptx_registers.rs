//! Keeps device-lib, which seldom runs, from deciding how many registers an NVIDIA kernel takes.
//!
//! ptxas compiles a callee anew for each kernel, and by default adds its registers to the kernel's.

use hipsan_abi::symbols::PREFIX;

use crate::analysis::pressure::peak_live_words;
use crate::ir::{Module, Value};
use crate::target::{flat_pointer, is_kernel, space};

const LIMIT: &str = "nvvm.maxnreg";
/// On a kernel whose limit is not the user's.
const OURS: &str = "hipsan-limit";
/// The most registers at which a multiprocessor holds 64, 48, 40 and 32 warps.
const TIERS: [u64; 4] = [32, 40, 48, MOST];
/// The most with which a block of 1024 threads can be launched.
const MOST: u64 = 64;
/// What a kernel needs beyond its live values: for addressing, and for the bounds of its pointers.
const MARGIN: u64 = 10;
/// The same, once the bounds are among its values.
const CHECKED_MARGIN: u64 = 6;

/// Limits each kernel to about what its own code needs, so that it is device-lib that spills. Call
/// it before the checks go in. Without `shares_registers`, it only keeps every launch possible.
pub(crate) fn limit(module: Module, shares_registers: bool) {
    for kernel in module
        .definitions()
        .into_iter()
        .filter(|&function| is_kernel(function))
    {
        let is_real_call = |call: &Value| {
            call.is_indirect_call() || call.callee().is_some_and(|f| !f.is_intrinsic())
        };
        let has_unknown_needs = !shares_registers
            || kernel
                .instructions()
                .iter()
                .any(|value| is_real_call(value) || value.is_static_alloca());
        let needed = if has_unknown_needs {
            u64::MAX
        } else {
            peak_live_words(kernel) + MARGIN
        };
        // Without launch bounds, any block size must still launch.
        let is_bounded = ["nvvm.maxntid", "nvvm.reqntid"]
            .iter()
            .any(|bound| kernel.has_attribute(bound));
        let fallback = (!is_bounded).then_some(&MOST);
        let is_users_choice = [LIMIT, "nvvm.minctasm"]
            .iter()
            .any(|name| kernel.has_attribute(name));
        if let Some(limit) = TIERS
            .iter()
            .find(|&&tier| needed <= tier)
            .or(fallback)
            .filter(|_| !is_users_choice)
        {
            kernel.set_attribute(LIMIT, &limit.to_string());
            kernel.add_attribute(OURS);
        }
    }
}

/// Raises the limit that [`limit`] has set to what the checked code needs, as far as it can.
/// Says whether the kernel is better off with device-lib's standard convention.
pub(crate) fn make_room(kernel: Value) -> bool {
    let Some(Ok(limit)) = kernel.attribute_value(LIMIT).map(|it| it.parse::<u64>()) else {
        return false;
    };
    let needed = peak_live_words(kernel) + CHECKED_MARGIN;
    if !kernel.has_attribute(OURS) {
        return needed <= limit;
    }
    let tier = TIERS.into_iter().find(|&tier| needed <= tier);
    kernel.set_attribute(LIMIT, &limit.max(tier.unwrap_or(MOST)).to_string());
    true
}

/// Takes the addresses of device-lib's functions. ptxas then calls them by the standard convention,
/// under which they save what they use of the kernel's registers, rather than needing more.
pub(crate) fn share_registers(module: Module, entry_points: &[Value]) {
    let addresses = flat_pointer(module).constant_array(entry_points);
    let table = module.declare_variable("__hipsan_entry_points", addresses.ty(), space::GLOBAL);
    table.set_initializer(addresses);
    module.keep(&[table]);
}

/// Has those of `kernels` whose limit is not ours call copies of those functions, which ptxas fits into
/// the registers that are free. Only half of them would survive a call by the standard convention.
pub(crate) fn stop_sharing(module: Module, kernels: &[Value]) {
    let is_shared = |it: &Value| it.name().starts_with(PREFIX) && it.has_address_taken();
    for entry_point in module.definitions().into_iter().filter(is_shared) {
        let mut calls = entry_point.call_sites();
        calls.retain(|it| kernels.contains(&it.function()) && !it.function().has_attribute(OURS));
        if !calls.is_empty() {
            let copy = entry_point.copy_function();
            calls
                .iter()
                .for_each(|it| it.replace_operand(entry_point, copy));
        }
    }
}

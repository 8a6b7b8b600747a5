//! The `globals` pass: gives each variable a red zone and lists it for the runtime, so that a
//! pointer to it has exact bounds and a name wherever it turns up.

use hipsan_abi::info::{Global, Space};

use crate::analysis::coverage::is_reserved;
use crate::analysis::root::{Variable, managed_template};
use crate::context::Context;
use crate::ir::{Linkage, Module, Value};
use crate::state;
use crate::target::{flat_pointer, space};

/// ASan's red zone for an object of `size` bytes. The two add up to a multiple of 32.
pub(crate) fn red_zone(size: u64) -> u64 {
    const MIN: u64 = 32;
    const MAX: u64 = 1 << 18;
    if size <= MIN / 2 {
        return MIN - size;
    }
    (size / (4 * MIN) * MIN).clamp(MIN, MAX) + (size.next_multiple_of(MIN) - size)
}

pub(crate) fn run(context: &mut Context) {
    let module = context.module;
    let (mut addresses, mut symbols) = (Vec::new(), Vec::new());
    let mut variables = module.variables();
    variables.retain(|&variable| is_listed(context, variable));
    for variable in variables {
        let template = managed_template(module, variable);
        let Some(described) = Variable::at(module, template.unwrap_or(variable)) else {
            continue;
        };
        let size = described.size.unwrap_or(0);
        let padded = template.is_none() && context.target.pads_globals();
        let global = Global {
            object: context.info.object_in(Space::Global, described.storage),
            size,
            red_zone: if padded { red_zone(size) } else { 0 },
            is_managed: template.is_some(),
        };
        if variable.name().is_empty() {
            // Only a global with a name can be kept.
            variable.set_name("__hipsan_unnamed");
        }
        let (address, symbol) = if padded {
            pad(module, variable, global.red_zone)
        } else {
            (variable, variable)
        };
        addresses.push(address);
        symbols.push(symbol);
        context.info.add_global(global);
    }
    if !addresses.is_empty() {
        // Otherwise link-time optimisation folds each alias into its padded variable, or drops it.
        module.keep(&[addresses.as_slice(), &symbols].concat());
        let flat = flat_pointer(module);
        let pointers: Vec<_> = addresses
            .iter()
            .map(|address| address.constant_cast(flat))
            .collect();
        let list = flat.constant_array(&pointers);
        module
            .define_internal(state::GLOBALS, list, context.target.data_space())
            .set_alignment(8);
    }
}

fn is_listed(context: &Context, variable: Value) -> bool {
    let in_memory = match variable.address_space() {
        Some(space::GLOBAL) => true,
        // A constant bank of PTX has no address that holds for every kernel.
        Some(space::CONSTANT) => context.target.pads_globals(),
        _ => false,
    };
    let unused = variable.is_local() && variable.users().is_empty();
    in_memory
        && !(unused || variable.is_declaration() || variable.name().ends_with(".managed"))
        && !(is_reserved(variable) || variable.has_no_address_flag())
        // A section may be read as one array.
        && !(variable.has_section() || variable.is_thread_local())
        && variable.linkage() != Linkage::LLVMAvailableExternallyLinkage
}

/// Puts a private, padded copy in the variable's place, and returns it with the symbol, now an alias
/// of the original type, so its size, which `hipGetSymbolSize` reads, leaves the red zone out.
fn pad(module: Module, variable: Value, red_zone: u64) -> (Value, Value) {
    let contents = variable
        .initializer()
        .unwrap_or(variable.value_type().zero());
    let contents = if contents.is_undefined() {
        contents.ty().zero()
    } else {
        contents
    };
    let with_zone = module.constant_struct(&[contents, module.int(8).array(red_zone).zero()]);
    let name = variable.name();
    let space = variable.address_space().unwrap_or(space::GLOBAL);
    let padded = module.define_internal(&format!("__hipsan_padded.{name}"), with_zone, space);
    padded.copy_variable_attributes(variable);
    padded.set_linkage(Linkage::LLVMPrivateLinkage);
    let alias = padded.alias_like(variable);
    variable.replace_uses_with(alias);
    variable.erase_variable();
    alias.set_name(&name);
    (padded, alias)
}

#[cfg(test)]
mod tests {
    use super::red_zone;

    #[test]
    fn red_zones_are_those_of_asan() {
        let sizes = [
            1,
            4,
            16,
            17,
            32,
            100,
            256,
            400,
            1024,
            65536,
            1 << 20,
            1 << 24,
        ];
        let zones = [
            31,
            28,
            16,
            47,
            32,
            60,
            64,
            112,
            256,
            16384,
            1 << 18,
            1 << 18,
        ];
        assert_eq!(sizes.map(red_zone), zones);
    }
}

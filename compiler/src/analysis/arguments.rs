//! A kernel's arguments: where they lie in a launch's block, and which values are read from there.

use std::ops::Range;

use hipsan_abi::info::{Argument, Form};

use crate::analysis::pointer::Address;
use crate::ir::{Module, Opcode, Type, Value};
use crate::target::{Target, is_kernel, space};

/// The bytes of each parameter.
pub(crate) fn lay_out_parameters(kernel: Value) -> Vec<Range<u32>> {
    let (module, mut end) = (kernel.module(), 0u64);
    let place = |parameter: Value| {
        let ty = copied_type(parameter).unwrap_or(parameter.ty());
        let stated = copied_type(parameter).and(parameter.argument_alignment());
        let start = end.next_multiple_of(stated.unwrap_or(module.alignment_of(ty)));
        end = start + module.size_of(ty);
        start as u32..end as u32
    };
    kernel.parameters().into_iter().map(place).collect()
}

/// The parameters and their members, for reports.
pub(crate) fn describe_parameters(kernel: Value) -> Vec<Argument> {
    let placed = kernel
        .parameters()
        .into_iter()
        .zip(lay_out_parameters(kernel));
    let describe = |(index, (parameter, bytes)): (usize, (Value, Range<u32>))| {
        let size = bytes.end - bytes.start;
        let is_pointer = parameter.ty().is_pointer() && copied_type(parameter).is_none();
        let whole = || Argument {
            name: Argument::name_for(index, &parameter.name()),
            offset: 0,
            size,
            form: if is_pointer {
                Form::Pointer
            } else {
                Form::Unknown
            },
        };
        let parts = parameter
            .parts_in_source(size)
            .unwrap_or_else(|| vec![whole()]);
        parts.into_iter().map(move |part| Argument {
            offset: bytes.start + part.offset,
            ..part
        })
    };
    // OpenMP's runtime puts an argument of its own first, and clang adds the values of clauses.
    let hidden = usize::from(kernel.name().starts_with("__omp_offloading_"));
    let described = placed.enumerate().skip(hidden).flat_map(describe);
    described
        .filter(|it| !it.name.starts_with(".capture_expr"))
        .collect()
}

/// That of a parameter which is passed by value, though it looks like a pointer.
pub(crate) fn copied_type(parameter: Value) -> Option<Type> {
    ["byval", "byref"]
        .into_iter()
        .filter(|_| parameter.ty().is_pointer())
        .find_map(|name| parameter.argument_type_attribute(name))
}

/// Whether `root` is a kernel argument or a member of one, and so the same in every thread.
pub(crate) fn is_kernel_argument(module: Module, root: Value) -> bool {
    source(module, root).is_some()
}

/// Where `value` is loaded from, if that is in a kernel's argument which is still as the host passed it.
/// The place may depend on an index.
pub(crate) fn place_in_argument(module: Module, value: Value) -> Option<Address> {
    let address = (value.is(Opcode::LLVMLoad)).then(|| Address::of(module, value.operand(0)))?;
    let parameter = address.anchor;
    let is_as_passed = parameter.is_argument()
        && is_kernel(parameter.function())
        && copied_type(parameter).is_some()
        && parameter.is_read_only_argument();
    is_as_passed.then_some(address)
}

/// Where the eight bytes of such a root lie in the launch's block.
pub(crate) fn offset_in_arguments(module: Module, root: Value) -> Option<u32> {
    let (parameter, offset) = source(module, root).filter(|_| module.size_of(root.ty()) == 8)?;
    // The address of a structure that is passed by value is not among the bytes.
    if root == parameter && copied_type(parameter).is_some() {
        return None;
    }
    let kernel = parameter.function();
    let mut places = kernel
        .parameters()
        .into_iter()
        .zip(lay_out_parameters(kernel));
    places.find_map(|(each, bytes)| (each == parameter).then_some(bytes.start + offset))
}

/// The parameter that holds `value`, and how far into it.
fn source(module: Module, value: Value) -> Option<(Value, u32)> {
    let is_parameter = |value: Value| value.is_argument() && is_kernel(value.function());
    match value.opcode() {
        Some(Opcode::LLVMIntToPtr) if value.operand(0).ty() == module.int(64) => {
            source(module, value.operand(0))
        }
        Some(Opcode::LLVMLoad) => {
            let address = Address::of(module, value.operand(0));
            let parameter = Some(address.anchor).filter(|&anchor| is_parameter(anchor))?;
            let size = module.size_of(copied_type(parameter)?);
            let is_as_passed = parameter.address_space() == Some(space::CONSTANT)
                || Target::of(module) == Target::Nvptx && parameter.is_read_only_argument();
            let is_member = address.terms.is_empty()
                && is_as_passed
                && address.is_within(module, module.size_of(value.ty()), size);
            is_member.then_some((parameter, address.constant as u32))
        }
        _ => is_parameter(value).then_some((value, 0)),
    }
}

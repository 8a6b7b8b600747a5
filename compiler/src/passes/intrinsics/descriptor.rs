//! Emits what an access through a buffer descriptor touches.
//!
//! The hardware drops what lies beyond a descriptor's range, and programs count on that. The rules
//! are those of "Range Checking" in AMD's ISA manuals. Where a descriptor is made of constants, they
//! fold to one comparison.

use hipsan_abi::gpus::BufferLayout;

use crate::ir::{Builder, Predicate, Value};
use crate::target::space;

/// Stands for no limit, and is more than any sum of 32-bit offsets.
const ANY: u64 = 1 << 40;

/// All but `base` are `i64`s.
pub(super) struct Descriptor {
    layout: BufferLayout,
    base: Value,
    /// The 16 bits above the address: a stride of 14, and whether to swizzle.
    stride_bits: Value,
    records: Value,
    flags: Value,
}

impl Descriptor {
    /// `value` is a buffer resource or four words. `None`, with nothing emitted, on a GPU whose
    /// descriptors are not known.
    pub(super) fn read(builder: &Builder, value: Value) -> Option<Self> {
        let layout = layout_of(&builder.function().attribute_value("target-cpu")?)?;
        let module = builder.module;
        let wide = |part| builder.resize(part, module.int(64));
        if value.calls("llvm.amdgcn.make.buffer.rsrc") {
            return Some(Self {
                layout,
                base: value.operand(0),
                stride_bits: wide(value.operand(1)),
                records: wide(builder.resize(value.operand(2), module.int(32))),
                flags: wide(value.operand(3)),
            });
        }
        let [low, high, records, flags] = if value.ty().is_pointer() {
            let bits = builder.cast(value, module.int(128));
            let word = |index: u64| builder.shift_right(bits, bits.ty().constant(32 * index));
            [0, 1, 2, 3].map(|index| wide(builder.resize(word(index), module.int(32))))
        } else {
            [0, 1, 2, 3].map(|index| wide(builder.element(value, module.int(32), index)))
        };
        let upper = builder.shift_left(field(builder, high, 0, 16), module.i64(32));
        // Frozen, so that it is a root and is not traced to the resource.
        let address = builder.freeze(builder.or(upper, low));
        Some(Self {
            layout,
            base: builder.cast(address, module.pointer(space::GLOBAL)),
            stride_bits: field(builder, high, 16, 16),
            records,
            flags,
        })
    }

    /// The pointer and the length of what is in range, of an access of `size` bytes. If it `divides`,
    /// each of its words is in range or not by itself. The other arguments are `i32`s.
    pub(super) fn reach(
        &self,
        builder: &Builder,
        index: Option<Value>,
        offset: Value,
        scalar_offset: Value,
        (size, divides): (u64, bool),
    ) -> (Value, Value) {
        let module = builder.module;
        let wide = |part| builder.resize(part, module.int(64));
        let is_below = |left, right| builder.compare(Predicate::LLVMIntULT, left, right);
        let (offset, scalar_offset, zero) = (wide(offset), wide(scalar_offset), module.i64(0));
        let stride = field(builder, self.stride_bits, 0, 14);
        let (indices, bytes) = self.range(builder, index.is_some(), stride, scalar_offset);
        let index = index.map_or(zero, wide);

        let room = difference_or_zero(builder, bytes, offset);
        let part = match divides && size > 4 {
            true => builder.and(room, module.i64(!3)),
            false => zero,
        };
        let length = builder.select(is_below(room, module.i64(size)), part, module.i64(size));
        let is_in_range = builder.and(self.is_linear(builder, stride), is_below(index, indices));
        let length = builder.select(is_in_range, length, zero);
        // An access of no bytes passes the inline comparison only inside its object.
        let distance = builder.add(
            builder.add(scalar_offset, offset),
            builder.mul(index, stride),
        );
        let distance = builder.select(builder.is_zero(length), zero, distance);
        (builder.offset(self.base, distance), length)
    }

    /// The first index that is out of range, and the first offset from the scalar one.
    fn range(
        &self,
        builder: &Builder,
        has_index: bool,
        stride: Value,
        scalar_offset: Value,
    ) -> (Value, Value) {
        let (any, zero) = (builder.module.i64(ANY), builder.module.i64(0));
        let choose = |condition, then: (Value, Value), otherwise: (Value, Value)| {
            (
                builder.select(condition, then.0, otherwise.0),
                builder.select(condition, then.1, otherwise.1),
            )
        };
        let raw = (
            any,
            difference_or_zero(builder, self.records, scalar_offset),
        );
        let by_index = (self.records, any);
        match self.layout {
            BufferLayout::Gfx9 if has_index => choose(builder.is_zero(stride), raw, by_index),
            BufferLayout::Gfx9 => raw,
            BufferLayout::Gfx10 | BufferLayout::Gfx11 => {
                let [is_odd, is_high] =
                    [28, 29].map(|bit| builder.is_not_zero(field(builder, self.flags, bit, 1)));
                let unless_empty = (
                    builder.select(builder.is_zero(self.records), zero, any),
                    any,
                );
                choose(
                    is_high,
                    choose(is_odd, raw, unless_empty),
                    choose(is_odd, by_index, (self.records, stride)),
                )
            }
        }
    }

    /// Whether it has a format, without which it is not bound, and neither swizzles, adds the lane's
    /// number nor scales its stride. Only then are its accesses checked.
    fn is_linear(&self, builder: &Builder, stride: Value) -> Value {
        let flags = |first, width| field(builder, self.flags, first, width);
        let swizzle = |width| field(builder, self.stride_bits, 16 - width, width);
        let (format, twists) = match self.layout {
            BufferLayout::Gfx9 => (flags(15, 4), swizzle(1)),
            BufferLayout::Gfx10 => (flags(12, 7), swizzle(1)),
            BufferLayout::Gfx11 => {
                let scaling = builder.mul(flags(18, 2), stride);
                (flags(12, 6), builder.or(swizzle(2), scaling))
            }
        };
        let is_straight = builder.is_zero(builder.or(twists, flags(23, 1)));
        builder.and(builder.is_not_zero(format), is_straight)
    }
}

/// By name, since checked code is built for more GPUs than are emulated. gfx1250 has a new layout.
fn layout_of(gpu: &str) -> Option<BufferLayout> {
    let families = [
        ("gfx9", BufferLayout::Gfx9),
        ("gfx10", BufferLayout::Gfx10),
        ("gfx11", BufferLayout::Gfx11),
        ("gfx120", BufferLayout::Gfx11),
        ("gfx12-generic", BufferLayout::Gfx11),
    ];
    let mut families = families.into_iter();
    families.find_map(|(start, layout)| gpu.starts_with(start).then_some(layout))
}

fn field(builder: &Builder, value: Value, first: u64, width: u64) -> Value {
    let shifted = builder.shift_right(value, builder.module.i64(first));
    builder.and(shifted, builder.module.i64((1 << width) - 1))
}

fn difference_or_zero(builder: &Builder, left: Value, right: Value) -> Value {
    let is_less = builder.compare(Predicate::LLVMIntULT, left, right);
    builder.select(is_less, left.ty().zero(), builder.sub(left, right))
}

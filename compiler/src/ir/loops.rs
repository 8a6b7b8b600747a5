//! A function's innermost loops and chains of blocks, how values change in loops, and the cloning of regions.

use std::collections::HashSet;
use std::ffi::c_void;
use std::iter::successors;

use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};

use super::{Block, Value};

#[allow(unsafe_code, reason = "declares functions of the shim")]
unsafe extern "C" {
    fn hipsan_loops_new(function: LLVMValueRef) -> *mut c_void;
    fn hipsan_loops_delete(loops: *mut c_void);
    fn hipsan_loop_preheader(loops: *mut c_void, index: usize) -> LLVMBasicBlockRef;
    fn hipsan_loop_block(loops: *mut c_void, index: usize, block: usize) -> LLVMBasicBlockRef;
    fn hipsan_is_available(loops: *mut c_void, value: LLVMValueRef, place: LLVMValueRef) -> bool;
    fn hipsan_repeats_without(
        loops: *mut c_void,
        block: LLVMBasicBlockRef,
        other: LLVMBasicBlockRef,
    ) -> bool;
    fn hipsan_next_in_chain(loops: *mut c_void, block: LLVMBasicBlockRef) -> LLVMBasicBlockRef;
    fn hipsan_loop_max_repeats(loops: *mut c_void, index: usize) -> LLVMValueRef;
    fn hipsan_loop_most_iterations(loops: *mut c_void, index: usize) -> u32;
    fn hipsan_loop_recurrence(
        loops: *mut c_void,
        index: usize,
        value: LLVMValueRef,
        start: *mut LLVMValueRef,
        constant: *mut i64,
        step: *mut LLVMValueRef,
    ) -> bool;
    fn hipsan_clone_region(
        blocks: *mut LLVMBasicBlockRef,
        count: usize,
        values: *mut LLVMValueRef,
        value_count: usize,
    ) -> LLVMBasicBlockRef;
}

/// The function's blocks and branches must stay as they are while this lives.
pub(crate) struct Loops(*mut c_void);

pub(crate) struct Loop<'a> {
    loops: &'a Loops,
    index: usize,
    /// The one block outside the loop that leads into it, and nowhere else.
    pub(crate) preheader: Block,
    /// The header comes first.
    pub(crate) blocks: Vec<Block>,
}

/// A value that is `start + constant + step * n` in the loop's `n`th repeat, wrapping in its type.
#[derive(Clone, Copy)]
pub(crate) struct Recurrence {
    pub(crate) start: Value,
    pub(crate) constant: i64,
    pub(crate) step: Value,
}

impl Loops {
    /// Gives each innermost loop a preheader.
    pub(crate) fn of(function: Value) -> Self {
        assert!(!function.is_declaration());
        Self(llvm!(hipsan_loops_new(function.raw_function())))
    }

    /// The function's blocks, in chains whose blocks run equally often, one after the other.
    pub(crate) fn chains(&self, function: Value) -> Vec<Vec<Block>> {
        let next =
            |block: &Block| llvm!(Block::optional(hipsan_next_in_chain(self.0, block.raw())));
        let later = HashSet::<_>::from_iter(function.blocks().iter().filter_map(next));
        let firsts = function
            .blocks()
            .into_iter()
            .filter(|it| !later.contains(it));
        firsts
            .map(|first| successors(Some(first), next).collect())
            .collect()
    }

    /// Whether `value` has always been computed when `place` runs.
    pub(crate) fn is_available(&self, value: Value, place: Value) -> bool {
        llvm!(hipsan_is_available(
            self.0,
            value.raw(),
            place.raw_instruction()
        ))
    }

    /// Whether `block` lies in a loop that `other` lies outside of.
    pub(crate) fn repeats_without(&self, block: Block, other: Block) -> bool {
        llvm!(hipsan_repeats_without(self.0, block.raw(), other.raw()))
    }

    pub(crate) fn innermost(&self) -> impl Iterator<Item = Loop<'_>> {
        (0..).map_while(|index| {
            let preheader = llvm!(Block::optional(hipsan_loop_preheader(self.0, index)))?;
            let blocks = (0..)
                .map_while(|block| llvm!(Block::optional(hipsan_loop_block(self.0, index, block))));
            Some(Loop {
                loops: self,
                index,
                preheader,
                blocks: blocks.collect(),
            })
        })
    }
}

impl Drop for Loops {
    fn drop(&mut self) {
        llvm!(hipsan_loops_delete(self.0));
    }
}

impl Loop<'_> {
    /// A constant that the number of iterations never exceeds.
    pub(crate) fn most_iterations(&self) -> Option<u32> {
        Some(llvm!(hipsan_loop_most_iterations(self.loops.0, self.index))).filter(|&most| most != 0)
    }
}

/// What these return is computed in the preheader. They give up rather than divide by a variable.
impl Loop<'_> {
    /// The most times that the loop can go back to its header, as an unsigned integer.
    pub(crate) fn max_repeats(&self) -> Option<Value> {
        llvm!(Value::optional(hipsan_loop_max_repeats(
            self.loops.0,
            self.index
        )))
    }

    /// Values that differ by a constant have the same `start` and `step`.
    pub(crate) fn recurrence(&self, value: Value) -> Option<Recurrence> {
        let (mut start, mut constant, mut step) = (std::ptr::null_mut(), 0, std::ptr::null_mut());
        llvm!(hipsan_loop_recurrence(
            self.loops.0,
            self.index,
            value.raw(),
            &mut start,
            &mut constant,
            &mut step
        ))
        .then(|| Recurrence {
            start: llvm!(Value::from_raw(start)),
            constant,
            step: llvm!(Value::from_raw(step)),
        })
    }
}

/// Copies `blocks`, which are entered only through the first, and merges what the two compute where
/// they are left. Replaces each of `instructions` with its copy, and returns the copy's first block.
/// The caller must branch to it from the block that leads to the original.
pub(crate) fn clone_region(blocks: &[Block], instructions: &mut [Value]) -> Block {
    assert!(!blocks.is_empty());
    let mut blocks: Vec<_> = blocks.iter().map(|block| block.raw()).collect();
    let mut copies: Vec<_> = instructions
        .iter()
        .map(|each| each.raw_instruction())
        .collect();
    let first = llvm!(hipsan_clone_region(
        blocks.as_mut_ptr(),
        blocks.len(),
        copies.as_mut_ptr(),
        copies.len()
    ));
    for (instruction, copy) in instructions.iter_mut().zip(copies) {
        *instruction = llvm!(Value::from_raw(copy));
    }
    llvm!(Block::from_raw(first))
}

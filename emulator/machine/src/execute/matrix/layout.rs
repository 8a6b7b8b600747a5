//! Which lane and register hold each element of a matrix instruction's operands.

use crate::decode::{Layout, MatrixOp, Shape};

/// Where one element is: each lane holds a sequence of items, packed into its registers.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) lane: usize,
    pub(super) item: usize,
}

/// The slots of a matrix, by block, then row (column for B), then `count` along it.
fn slots(shape: Shape, count: usize, slot: impl Fn(usize, usize, usize) -> Slot) -> Vec<Slot> {
    let all = 0..shape.blocks * shape.size * count;
    all.map(|index| {
        slot(
            index / count / shape.size,
            index / count % shape.size,
            index % count,
        )
    })
    .collect()
}

/// The slots of A, B and D, as laid out in AMD's manuals. A sparse A has half as many.
pub(super) fn layout(op: &MatrixOp) -> [Vec<Slot>; 3] {
    let (
        shape @ Shape {
            blocks,
            size,
            depth,
        },
        width,
    ) = (op.shape, op.addend.element.width());
    let depth_of_a = if op.positions.is_some() {
        depth / 2
    } else {
        depth
    };
    match op.layout {
        Layout::Mfma {
            group,
            chosen,
            quarters,
        } => {
            // The groups of lanes take turns along a row, each for a run of its elements.
            let turns = 64 / (size * blocks);
            let input = |factor: usize, depth: usize, block, line, k: usize| {
                let run = match op.factors[factor].element.width() {
                    width @ 8.. => (depth / turns).min(128 / width),
                    _ => depth / turns,
                };
                Slot {
                    lane: line + size * (block + blocks * (k / run % turns)),
                    item: k / (run * turns) * run + k % run,
                }
            };
            let a = |block, row, k| input(0, depth_of_a, block - block % group + chosen, row, k);
            let b = |block, column, k| {
                let Slot { lane, item } = input(1, depth, block, column, k);
                Slot {
                    lane: quarters[lane / 16] * 16 + lane % 16,
                    item,
                }
            };
            let height = if width == 64 { 1 } else { 4 };
            let blocks_across = 64usize.div_ceil(size * size / height);
            let rows_across = 64 / blocks_across / size;
            let groups = size / (height * rows_across);
            let output = |block, row, column| Slot {
                item: row % height
                    + height * (row / (height * rows_across) + groups * (block / blocks_across)),
                lane: column
                    + size * (block % blocks_across + blocks_across * (row / height % rows_across)),
            };
            [
                slots(shape, depth_of_a, a),
                slots(shape, depth, b),
                slots(shape, size, output),
            ]
        }
        Layout::WmmaRepeated { high_half } => {
            let inputs = slots(shape, depth, |_, line, k| Slot {
                lane: line,
                item: k,
            });
            let per_register = 32 / width;
            let output = |_, row, column| Slot {
                lane: row % 2 * 16 + column,
                item: row / 2 * per_register + usize::from(high_half) % per_register,
            };
            [inputs.clone(), inputs, slots(shape, size, output)]
        }
        // The manual numbers 16-bit elements otherwise, but alike in A and B, so the sums are the same.
        Layout::WmmaSplit => {
            let halved = |count: usize, line, k| Slot {
                lane: k / (count / 2) * 16 + line,
                item: k % (count / 2),
            };
            [
                slots(shape, depth_of_a, |_, row, k| halved(depth_of_a, row, k)),
                slots(shape, depth, |_, column, k| halved(depth, column, k)),
                slots(shape, size, |_, row, column| halved(size, column, row)),
            ]
        }
    }
}

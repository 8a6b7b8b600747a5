//! A test that one access has passed may stand for those of later ones, and a row's test for its tile's.
//!
//! Seeded kernels read arrays and tiles in phases, each on a line of its own, with indices that follow from the
//! thread's coordinates. A model says which lines must be reported, and how many reads yield more than zero.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use fastrand::Rng;

use crate::tiles::{Outcome, run_kernels};
use crate::{FIRST_LINE, seed};

const KERNELS: usize = 16;
const PHASES: usize = 8;
const WIDTH: i32 = 24;
const HEIGHT: i32 = 4;

/// The sizes of a kernel's `list[length]` and of each `tile[rows][columns]`, which are near those of its block.
struct Arrays {
    length: i32,
    rows: i32,
    columns: i32,
}

/// Adds one phase to `expected`, as the line with this number.
fn phase(rng: &mut Rng, arrays: &Arrays, line: usize, expected: &mut Outcome) -> String {
    let first = [0, 0, 1, 2, 5][rng.usize(..5)];
    let (right, down) = ([0, 0, -first, -1, 1, 2][rng.usize(..6)], rng.i32(0..2));
    let is_tile = rng.bool();
    for (x, y) in (first..WIDTH).flat_map(|x| (0..HEIGHT).map(move |y| (x, y))) {
        let column = x + right;
        let (element, elements, columns) = match is_tile {
            true => (
                (y + down) * arrays.columns + column,
                arrays.rows * arrays.columns,
                arrays.columns,
            ),
            false => (column, arrays.length, arrays.length),
        };
        // A read that only leaves its row is made.
        let is_made = (0..elements).contains(&element);
        *expected.totals.last_mut().unwrap() += usize::from(is_made);
        if !is_made || !(0..columns).contains(&column) {
            expected.lines.insert(line);
        }
    }
    let Arrays { rows, columns, .. } = arrays;
    // One index into one tile is reported only at its first line.
    let (declaration, array) = match is_tile {
        true => (
            format!(
                "__shared__ int tile{line}[{rows}][{columns}]; fill(tile{line}[0], {rows} * {columns});"
            ),
            format!("tile{line}[y + {down}]"),
        ),
        false => (String::new(), "list".to_owned()),
    };
    format!("{declaration} if (x >= {first}) sum += {array}[x + {right}]; __syncthreads();")
}

#[test]
fn each_phase_that_leaves_its_array_or_its_row_is_found() -> Result<()> {
    let mut rng = Rng::with_seed(seed()?);
    let (mut source, mut launches) = (String::new(), String::new());
    let (lines, totals) = (BTreeSet::new(), Vec::new());
    let mut expected = Outcome { lines, totals };
    for number in 0..KERNELS {
        let arrays = Arrays {
            length: WIDTH + rng.i32(-1..3),
            rows: HEIGHT + rng.i32(0..2),
            columns: WIDTH + rng.i32(-1..3),
        };
        writeln!(
            source,
            "__global__ void __launch_bounds__({}) kernel{number}(int* total) {{ \
             __shared__ int list[{length}]; fill(list, {length}); int x = threadIdx.x, y = threadIdx.y, sum = 0;",
            [1024, WIDTH * HEIGHT][number % 2],
            length = arrays.length
        )?;
        expected.totals.push(0);
        for _ in 0..PHASES {
            let line = FIRST_LINE + source.lines().count();
            writeln!(source, "{}", phase(&mut rng, &arrays, line, &mut expected))?;
        }
        writeln!(source, "atomicAdd(total, sum); }}")?;
        writeln!(
            launches,
            "printTotal(kernel{number}, dim3({WIDTH}, {HEIGHT}));"
        )?;
    }
    assert!((1..KERNELS * PHASES).contains(&expected.lines.len()));
    run_kernels(&source, &launches, &expected)
}

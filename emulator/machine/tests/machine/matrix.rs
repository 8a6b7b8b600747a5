//! Matrix instructions, fed with the register layouts that AMD documents for each shape.

use hipsan_machine::Arch;

use crate::support::Kernel;

/// Of A, B and C, at a row and a column. All formats hold the first two exactly.
type Matrices = [fn(i32, i32) -> i32; 3];

const DENSE: Matrices = [
    |row, k| (row * 3 + k * 5 + k / 7) % 5,
    |k, column| (k * 7 + column + k / 9) % 4,
    |_, _| 1,
];
/// Element `k` of a row of A is kept if it is one of two that depend on the row and the group of four.
const SPARSE: Matrices = [
    |row, k| {
        DENSE[0](row, k)
            * i32::from(
                [0, 1]
                    .map(|second| position(row, k / 4, second))
                    .contains(&(k % 4)),
            )
    },
    DENSE[1],
    DENSE[2],
];

fn position(row: i32, group: i32, second: i32) -> i32 {
    2 * second + (row + group / (1 + second)) % 2
}

/// The same in C. `PACK` puts `count` elements of `width` bits into a vector of words.
const MACROS: &str = "
    #define VECTOR(type, count) type __attribute__((ext_vector_type(count)))
    #define A(row, k) (((row) * 3 + (k) * 5 + (k) / 7) % 5)
    #define B(k, column) (((k) * 7 + (column) + (k) / 9) % 4)
    #define POSITION(k) (2 * ((k) % 2) + (line + (k) / 2 / (1 + (k) % 2)) % 2)
    #define KEPT(k) A(line, (k) / 2 * 4 + POSITION(k))
    #define FILL(name, type, count, value) VECTOR(type, count) name; for (int i = 0; i < count; i++) name[i] = value
    #define PACK(name, words, count, width, value) VECTOR(int, words) name = 0; \\
        for (int i = 0; i < count; i++) for (int bit = 0; bit < width; bit++) \\
            name[(i * width + bit) / 32] |= ((value) >> bit & 1u) << (i * width + bit) % 32
    #define BITS(...) (const unsigned char[]){__VA_ARGS__}
    #define FP8 BITS(0, 0x38, 0x40, 0x44, 0x48)
    #define BF8 BITS(0, 0x3c, 0x40, 0x42, 0x44)
    #define FP6 BITS(0, 0x08, 0x10, 0x14, 0x18)
    #define BF6 BITS(0, 0x0c, 0x10, 0x12, 0x14)
    #define FP4 BITS(0, 2, 4, 5, 6)
";

/// `multiply` leaves the lane's results in `d`. `row` says where `d[i]` belongs.
fn check_with([a, b, c]: Matrices, arch: Arch, size: i32, depth: i32, multiply: &str, row: &str) {
    let source = format!(
        "{MACROS} KERNEL k(int *out) {{
             int lane = THREAD, line = lane % {size}, group = lane / {size};
             {multiply}
             for (int i = 0; i < __builtin_vectorelements(d); i++) out[({row}) * {size} + line] = d[i];
         }}"
    );
    let product =
        |row, column| (0..depth).map(|k| a(row, k) * b(k, column)).sum::<i32>() + c(row, column);
    let expected =
        Vec::from_iter((0..size * size).map(|index| product(index / size, index % size) as u32));
    let kernel = Kernel::compile(arch, "-O1", &source);
    let got = kernel.transform(1, arch.wave_size() as u32, &vec![0; expected.len()]);
    assert_eq!(got, expected, "{arch}: {multiply}");
}

fn check(arch: Arch, size: i32, depth: i32, multiply: &str, row: &str) {
    check_with(DENSE, arch, size, depth, multiply, row);
}

const ROW_OF_16: &str = "group * 4 + i";
const ROW_OF_32: &str = "i / 4 * 8 + group * 4 + i % 4";
const ROW_OF_GFX12: &str = "group * 8 + i";

#[test]
fn mfma() {
    for arch in [Arch::Gfx908, Arch::Gfx90a, Arch::Gfx942, Arch::Gfx950] {
        let single = "VECTOR(float, 4) d = 1; d = __builtin_amdgcn_mfma_f32_16x16x4f32(A(line, group), B(group, line), d, 0, 0, 0);";
        check(arch, 16, 4, single, ROW_OF_16);
        let double = "VECTOR(double, 4) d = 1; d = __builtin_amdgcn_mfma_f64_16x16x4f64(A(line, group), B(group, line), d, 0, 0, 0);";
        if arch != Arch::Gfx908 {
            check(arch, 16, 4, double, "group + i * 4");
        }
        let half = "VECTOR(_Float16, 4) a, b;
            for (int i = 0; i < 4; i++) a[i] = A(line, group * 4 + i), b[i] = B(group * 4 + i, line);
            VECTOR(float, 16) d = 1; d = __builtin_amdgcn_mfma_f32_32x32x8f16(a, b, d, 0, 0, 0);";
        check(arch, 32, 8, half, ROW_OF_32);
    }
}

#[test]
fn wmma() {
    let half = "VECTOR(_Float16, 16) a, b;
        for (int i = 0; i < 16; i++) a[i] = A(line, i), b[i] = B(i, line);
        VECTOR(float, 8) d = 1; d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, d);";
    for arch in [Arch::Gfx1100, Arch::Gfx1151] {
        check(arch, 16, 16, half, "i * 2 + group");
    }
}

#[test]
fn mfma_takes_b_from_other_lanes_and_negates_doubles() {
    let rotated = "VECTOR(float, 4) d = 1;
        d = __builtin_amdgcn_mfma_f32_16x16x4f32(A(line, group), B((group + 3) % 4, line), d, 0, 0, 3);";
    check(Arch::Gfx90a, 16, 4, rotated, ROW_OF_16);
    let negated = "VECTOR(double, 4) d = -1;
        d = __builtin_amdgcn_mfma_f64_16x16x4f64(-A(line, group), B(group, line), d, 0, 0, 5);";
    check(Arch::Gfx942, 16, 4, negated, "group + i * 4");
    // Only the third of four blocks has the matrices, and its lanes share its results.
    let blocks = "int k = lane / 16, mine = group % 4 == 2;
        float sum = __builtin_amdgcn_mfma_f64_4x4x4f64(mine * A(line, k), B(k, line), 1, 0, 0, 0);
        VECTOR(int, 1) d = __builtin_amdgcn_ds_bpermute(4 * (k * 16 + 8 + line), sum);";
    check(Arch::Gfx942, 4, 4, blocks, "k");
}

#[test]
fn gfx950_multiplies_floats_of_different_small_formats() {
    // Bytes lie in two runs of 16, and narrower elements in one of 32.
    let multiply = |[a, b]: [(&str, i32, i32); 2], size: i32, scales: &str| {
        let k = |width| match width {
            8 => format!("i / 16 * {} + group * 16 + i % 16", 1024 / size),
            _ => "group * 32 + i".to_owned(),
        };
        format!(
            "PACK(a, 8, 32, {}, {}[A(line, {})]); PACK(b, 8, 32, {}, {}[B({}, line)]);
             VECTOR(float, {}) d = 1;
             d = __builtin_amdgcn_mfma_scale_f32_{size}x{size}x{}_f8f6f4(a, b, d, {}, {}, {scales});",
            a.1, a.0, k(a.1), b.1, b.0, k(b.1), size * size / 64, 2048 / size, a.2, b.2
        )
    };
    let [fp8, bf8, fp6, bf6, fp4] = [
        ("FP8", 8, 0),
        ("BF8", 8, 1),
        ("FP6", 6, 2),
        ("BF6", 6, 3),
        ("FP4", 4, 4),
    ];
    // With scales of 0 the compiler takes the form that has none.
    check(
        Arch::Gfx950,
        16,
        128,
        &multiply([fp8, fp4], 16, "0, 0, 0, 0"),
        ROW_OF_16,
    );
    check(
        Arch::Gfx950,
        32,
        64,
        &multiply([fp6, bf8], 32, "0, 0, 0, 0"),
        ROW_OF_32,
    );
    let scaled: Matrices = [
        |row, k| DENSE[0](row, k) << (k / 32),
        |k, column| DENSE[1](k, column) << (column % 3),
        DENSE[2],
    ];
    let scales = "2, (127 + group) << 16, 1, (127 + line % 3) << 8";
    check_with(
        scaled,
        Arch::Gfx950,
        16,
        128,
        &multiply([bf8, bf6], 16, scales),
        ROW_OF_16,
    );
}

#[test]
fn gfx12_splits_each_matrix_between_the_halves_of_a_wave() {
    let halves = "FILL(a, _Float16, 8, A(line, i / 4 * 8 + group * 4 + i % 4));
        FILL(b, _Float16, 8, B(i / 4 * 8 + group * 4 + i % 4, line));";
    for multiply in [
        format!("{halves} VECTOR(float, 8) d = 1; d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(-a, -b, d);"),
        format!("{halves} VECTOR(_Float16, 8) d = 1; d = __builtin_amdgcn_wmma_f16_16x16x16_f16_w32_gfx12(a, b, d);"),
        "PACK(a, 2, 8, 8, FP8[A(line, group * 8 + i)]); PACK(b, 2, 8, 8, BF8[B(group * 8 + i, line)]);
         VECTOR(float, 8) d = 1; d = __builtin_amdgcn_wmma_f32_16x16x16_fp8_bf8_w32_gfx12(a, b, d);".to_owned(),
    ] {
        check(Arch::Gfx1201, 16, 16, &multiply, ROW_OF_GFX12);
    }
    let nibbles = "PACK(a, 2, 16, 4, -A(line, group * 16 + i)); PACK(b, 2, 16, 4, B(group * 16 + i, line));
        VECTOR(int, 8) d = -1; d = -__builtin_amdgcn_wmma_i32_16x16x32_iu4_w32_gfx12(1, a, 0, b, d, 0);";
    check(Arch::Gfx1201, 16, 32, nibbles, ROW_OF_GFX12);
}

#[test]
fn a_sparse_matrix_meets_the_elements_that_its_positions_name() {
    let second_set = "FILL(a, _Float16, 4, KEPT(group * 4 + i)); FILL(b, _Float16, 8, B(group * 8 + i, line));
        PACK(at, 1, 4, 2, POSITION(group * 4 + i));
        VECTOR(float, 4) d = 1; d = __builtin_amdgcn_smfmac_f32_16x16x32_f16(a, b, d, at[0] << 8, 0, 1);";
    check_with(SPARSE, Arch::Gfx942, 16, 32, second_set, ROW_OF_16);
    let two_runs =
        "PACK(a, 4, 16, 8, KEPT(group * 16 + i)); PACK(at, 1, 16, 2, POSITION(group * 16 + i));
        PACK(b, 8, 32, 8, B(i / 16 * 32 + group * 16 + i % 16, line));
        VECTOR(int, 16) d = 1; d = __builtin_amdgcn_smfmac_i32_32x32x64_i8(a, b, d, at[0], 0, 0);";
    check_with(SPARSE, Arch::Gfx950, 32, 64, two_runs, ROW_OF_32);
    let radeon = "FILL(a, _Float16, 8, KEPT(i / 4 * 8 + group * 4 + i % 4));
        FILL(b, _Float16, 16, B(i / 8 * 16 + group * 8 + i % 8, line));
        PACK(at, 1, 8, 2, POSITION(i / 4 * 8 + group * 4 + i % 4));
        VECTOR(float, 8) d = 1; d = __builtin_amdgcn_swmmac_f32_16x16x32_f16_w32(a, b, d, at[0]);";
    check_with(SPARSE, Arch::Gfx1201, 16, 32, radeon, ROW_OF_GFX12);
}

//! Matrix instructions, fed with the register layouts that AMD documents for each shape.

use hipsan_machine::Arch;

use crate::support::Kernel;

/// `multiply` leaves the lane's results in `d`. `position` says where `d[i]` belongs.
fn check(arch: Arch, size: u32, depth: u32, multiply: &str, position: &str) {
    let source = format!(
        "#define VECTOR(type, count) type __attribute__((ext_vector_type(count)))
         #define A(row, k) (((row) * 3 + (k) * 5) % 11)
         #define B(k, column) (((k) * 7 + (column)) % 13)
         KERNEL k(u32 *out) {{
             int lane = THREAD, line = lane % {size}, group = lane / {size};
             {multiply}
             for (int i = 0; i < __builtin_vectorelements(d); i++) out[({position}) * {size} + line] = d[i];
         }}"
    );
    let product = |index: u32| {
        (0..depth)
            .map(|k| (index / size * 3 + k * 5) % 11 * ((k * 7 + index % size) % 13))
            .sum::<u32>()
            + 1
    };
    let expected: Vec<u32> = (0..size * size).map(product).collect();
    let got = Kernel::compile(arch, "-O2", &source).transform(
        1,
        arch.wave_size() as u32,
        &vec![0; expected.len()],
    );
    assert_eq!(got, expected, "{arch}: {multiply}");
}

#[test]
fn mfma() {
    for arch in [Arch::Gfx90a, Arch::Gfx942] {
        let single = "VECTOR(float, 4) d = 1; d = __builtin_amdgcn_mfma_f32_16x16x4f32(A(line, group), B(group, line), d, 0, 0, 0);";
        check(arch, 16, 4, single, "group * 4 + i");
        let double = "VECTOR(double, 4) d = 1; d = __builtin_amdgcn_mfma_f64_16x16x4f64(A(line, group), B(group, line), d, 0, 0, 0);";
        check(arch, 16, 4, double, "group + i * 4");
        let half = "VECTOR(_Float16, 4) a, b;
            for (int i = 0; i < 4; i++) a[i] = A(line, group * 4 + i), b[i] = B(group * 4 + i, line);
            VECTOR(float, 16) d = 1; d = __builtin_amdgcn_mfma_f32_32x32x8f16(a, b, d, 0, 0, 0);";
        check(arch, 32, 8, half, "i / 4 * 8 + group * 4 + i % 4");
    }
}

#[test]
fn wmma() {
    let half = "VECTOR(_Float16, 16) a, b;
        for (int i = 0; i < 16; i++) a[i] = A(line, i), b[i] = B(i, line);
        VECTOR(float, 8) d = 1; d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, d);";
    check(Arch::Gfx1100, 16, 16, half, "i * 2 + group");
}

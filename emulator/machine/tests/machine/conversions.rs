//! Conversions to and from the floats of sixteen bits or fewer, against values worked out from AMD's manuals.

use hipsan_machine::Arch::{Gfx942, Gfx950, Gfx1100, Gfx1201};

use crate::support::{Kernel, check_all, check_lanes, check_refused, f};

const INFINITY: u32 = 0x7f80_0000;
const NAN: u32 = 0x7fc0_0000;
const SATURATE: &str = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1";

#[test]
#[rustfmt::skip]
fn what_is_too_large_for_eight_bits_follows_the_mode() {
    let (fp8, bf8) = ("v_cvt_pk_fp8_f32 v1, v2, v3", "v_cvt_pk_bf8_f32 v1, v2, -v3");
    for arch in [Gfx950, Gfx1201] {
        check_all(arch, &[
            (fp8, &[f(1.0), f(-0.0)], 0x1111_8038),
            (fp8, &[f(464.0), f(465.0)], 0x1111_7f7e),
            (fp8, &[INFINITY, NAN], 0x1111_7f7f),
            (fp8, &[f(1.0 / 1024.0), f(3.0 / 1024.0)], 0x1111_0200),
            (bf8, &[f(61439.0), f(61440.0)], 0x1111_fc7b),
            (SATURATE, &[], 0x1111_2222),
            (fp8, &[f(-1e9), NAN], 0x1111_7ffe),
            (bf8, &[f(1e9), INFINITY], 0x1111_fb7b),
        ]);
    }
    check_all(Gfx942, &[
        (bf8, &[f(1e9), 0], 0x1111_0080),
        (SATURATE, &[], 0x1111_2222),
        (fp8, &[f(-1e9), NAN], 0x1111_80ff),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_mode_saturates_halves_but_keeps_true_infinities() {
    check_all(Gfx950, &[
        ("v_cvt_f16_f32 v1, v2", &[f(1e9)], 0x7c00),
        (SATURATE, &[], 0x1111_2222),
        ("v_cvt_f16_f32 v1, v2", &[f(-1e9)], 0xfbff),
        ("v_cvt_pk_f16_f32 v1, v2, v3", &[f(1e9), INFINITY], 0x7c00_7bff),
        ("v_pk_add_f16 v1, v2, v2", &[0x7b00_7c00], 0x7bff_7c00),
        ("v_rcp_f16 v1, v2", &[1], 0x7bff),
        ("v_rcp_f16 v1, v2", &[0], 0x7c00),
        ("v_cvt_sr_f16_f32 v1, v2, v3", &[f(1e9), 0], 0x1111_7bff),
        ("v_cvt_sr_f16_f32 v1, v2, v3", &[INFINITY, 0], 0x1111_7c00),
    ]);
}

#[test]
fn a_kernel_can_start_in_the_mode_that_saturates() {
    let kernel = Kernel::compile(Gfx942, "-O2", "KERNEL k(float *x) { *(_Float16 *)x = *x; }");
    let rsrc1 = kernel.object.symbol("k.kd").unwrap().address + 48;
    let saturating = kernel.download(rsrc1, 1)[0] | 1 << 26;
    kernel
        .machine
        .write(rsrc1, &saturating.to_le_bytes())
        .unwrap();
    assert_eq!(kernel.transform(1, 1, &[f(1e9)])[0] as u16, 0x7bff);
}

#[test]
#[rustfmt::skip]
fn bytes_and_halves_are_chosen_in_each_gpus_way() {
    // 1, 2, 3 and 4.
    let bytes = &[0x4844_4038][..];
    check_all(Gfx950, &[
        ("v_cvt_f32_fp8 v1, v2", bytes, f(1.0)),
        ("v_cvt_f32_fp8_sdwa v1, v2 src0_sel:BYTE_2", bytes, f(3.0)),
        ("v_cvt_f32_bf8 v1, v2", &[0xfc], f(f32::NEG_INFINITY)),
        ("v_cvt_f32_fp8 v1, v2", &[0xff], NAN),
        ("v_cvt_pk_f32_fp8 v[2:3], v2; v_mov_b32 v1, v3", bytes, f(2.0)),
        ("v_cvt_pk_f32_fp8_sdwa v[2:3], v2 src0_sel:WORD_1; v_mov_b32 v1, v2", bytes, f(3.0)),
        ("v_cvt_sr_fp8_f32 v1, v2, v3 op_sel:[0,0,1,0]", &[f(1.0), 0], 0x1111_3822),
        ("v_cvt_sr_fp8_f32 v1, v2, v3 op_sel:[0,0,0,1]", &[f(1.0), 0], 0x1138_2222),
    ]);
    check_all(Gfx1201, &[
        ("v_cvt_f32_fp8_e64 v1, v2 byte_sel:1", bytes, f(2.0)),
        ("v_cvt_f32_fp8_e64 v1, v2 byte_sel:2", bytes, f(3.0)),
        ("v_cvt_pk_f32_fp8 v[2:3], v2; v_mov_b32 v1, v2", bytes, f(1.0)),
        ("v_cvt_pk_f32_fp8_e64 v[2:3], v2 op_sel:[1,0]; v_mov_b32 v1, v3", bytes, f(4.0)),
        ("v_cvt_pk_fp8_f32 v1, v2, v3 op_sel:[0,0,1]", &[f(1.0), f(2.0)], 0x4038_2222),
        ("v_cvt_sr_bf8_f32 v1, v2, v3 byte_sel:1", &[f(1.0), 0], 0x1111_3c22),
        ("v_cvt_sr_bf8_f32 v1, v2, v3 byte_sel:2", &[f(1.0), 0], 0x113c_2222),
    ]);
    check_lanes(Gfx950, "v_lshlrev_b32 v2, 11, v0; v_cvt_pk_f32_fp8_dpp v[2:3], v2 row_newbcast:7; v_mov_b32 v1, v3", |lane| f([1.0, -1.0][lane as usize / 16 % 2]));
    let neighbours = "v_and_b32 v1, 1, v0; v_cvt_f32_u32 v1, v1; v_cvt_pk_fp8_f32_e64_dpp v1, v1, v1 quad_perm:[1,0,3,2]";
    check_lanes(Gfx1201, neighbours, |lane| [0x0038, 0x3f80_3800][lane as usize % 2]);
}

/// Each value lies a quarter of the way to the next number, so a quarter of all seeds round it up.
#[test]
#[rustfmt::skip]
fn stochastic_rounding_adds_the_seeds_high_bits() {
    let (down, up) = (0xbfff_ffff, 0xc000_0000);
    check_all(Gfx950, &[
        ("v_cvt_sr_fp8_f32 v1, v2, v3", &[f(1.03125), down], 0x1111_2238),
        ("v_cvt_sr_fp8_f32 v1, -v2, v3", &[f(1.03125), up], 0x1111_22b9),
        ("v_cvt_sr_fp8_f32 v1, v2, v3", &[f(1.90625), up], 0x1111_2240),
        ("v_cvt_sr_fp8_f32 v1, v2, v3", &[f(1.25 / 512.0), up], 0x1111_2202),
        ("v_cvt_sr_bf8_f32 v1, v2, v3", &[f(1.0625), up], 0x1111_223d),
        ("v_cvt_sr_f16_f32 v1, v2, v3", &[0x3f80_0800, down], 0x1111_3c00),
        ("v_cvt_sr_f16_f32 v1, v2, v3 op_sel:[0,0,1]", &[0x3f80_0800, up], 0x3c01_2222),
        ("v_cvt_sr_bf16_f32 v1, v2, v3", &[0x3f80_4000, down], 0x1111_3f80),
        ("v_cvt_sr_bf16_f32 v1, v2, v3", &[0x3f80_4000, up], 0x1111_3f81),
        ("v_cvt_scalef32_sr_fp8_f16 v1, v2, v3, 2.0 op_sel:[0,0,1,1]", &[0x4020, up], 0x3911_2222),
        ("v_cvt_scalef32_sr_bf8_bf16 v1, v2, v3, 1.0", &[0x3f88, down], 0x1111_223c),
        // The second element's seed is twice the first's.
        ("v_cvt_scalef32_sr_pk_fp4_f32 v1, v[2:3], v4, 1.0", &[f(1.125), f(1.125), 0x6000_0000], 0x1111_2232),
        ("v_prng_b32 v1, v2", &[0x8000_0100], 0x2c5),
    ]);
    check_all(Gfx942, &[("v_cvt_sr_fp8_f32 v1, v2, v3", &[f(1.03125), up], 0x1111_2241)]);
}

#[test]
#[rustfmt::skip]
fn a_scale_multiplies_what_is_widened_and_divides_what_is_narrowed() {
    let bytes = 0x4844_4038;
    check_all(Gfx950, &[
        // Only the scale's exponent counts.
        ("v_cvt_scalef32_f32_fp8 v1, v2, v3 op_sel:[1,0,0]", &[bytes, f(-7.0)], f(8.0)),
        ("v_cvt_scalef32_f32_fp8 v1, v2, v3", &[bytes, INFINITY], NAN),
        ("v_cvt_scalef32_f32_fp8 v1, v2, v3", &[bytes, 0], 0x0040_0000),
        ("v_cvt_scalef32_f16_fp8 v1, v2, 0.5 op_sel:[0,1,1]", &[bytes], 0x3e00_2222),
        ("v_cvt_scalef32_pk_f16_fp8 v1, v2, 2.0 op_sel:[1,0,0]", &[bytes], 0x4800_4600),
        ("v_cvt_scalef32_pk_bf16_bf8 v1, v2, 1.0", &[0xc03c], 0xc000_3f80),
        ("v_cvt_scalef32_pk_f32_fp4 v[2:3], v2, 2.0 op_sel:[1,1,0]; v_mov_b32 v1, v3", &[0xf100_0000], f(-12.0)),
        ("v_cvt_scalef32_pk_f16_fp4 v1, v2, 1.0 op_sel:[1,0,0]", &[0x5100], 0x4200_3800),
        ("v_cvt_scalef32_pk_fp8_f32 v1, v2, |v3|, 4.0 op_sel:[0,0,0,1]", &[f(4.0), f(-8.0)], 0x4038_2222),
        ("v_cvt_scalef32_pk_bf8_f16 v1, v2, 0.5", &[0x3c00_3800], 0x1111_403c),
        ("v_cvt_scalef32_pk_fp4_f32 v1, v2, v3, 1.0 op_sel:[0,0,1,0]", &[f(2.5), f(-100.0)], 0x1111_f422),
        ("v_cvt_scalef32_pk_fp4_bf16 v1, v2, 2.0 op_sel:[0,0,0,1]", &[0x3f00_4040], 0x1103_2222),
    ]);
    check_refused(Gfx950, "v_cvt_scalef32_pk_fp8_f16 v1, -v2, v3", "the operands of");
}

#[test]
fn thirty_two_floats_of_six_bits_fill_six_registers() {
    let source = "
        typedef u32 packed __attribute__((ext_vector_type(6)));
        typedef float singles __attribute__((ext_vector_type(32), aligned(4)));
        typedef float sixteen __attribute__((ext_vector_type(16)));
        KERNEL k(u32 *words) {
            packed in = {words[0], words[1], words[2], words[3], words[4], words[5]};
            singles wide = __builtin_amdgcn_cvt_scalef32_pk32_f32_fp6(in, 8);
            *(singles *)(words + 6) = wide;
            packed out[] = {
                __builtin_amdgcn_cvt_scalef32_2xpk16_fp6_f32(wide.even, wide.odd, 8),
                __builtin_amdgcn_cvt_scalef32_sr_pk32_fp6_f32(wide, words[0], 8),
                __builtin_amdgcn_cvt_scalef32_pk32_bf6_f16(__builtin_amdgcn_cvt_scalef32_pk32_f16_bf6(in, 2), 2),
                __builtin_amdgcn_cvt_scalef32_pk32_fp6_bf16(__builtin_amdgcn_cvt_scalef32_pk32_bf16_fp6(in, 2), 2),
            };
            for (int index = 0; index < 24; index++) words[38 + index] = out[index / 6][index % 6];
        }";
    let code = |index: usize| index * 11 % 64;
    let mut words = [0; 62];
    for bit in 0..192 {
        words[bit / 32] |= (code(bit / 6) as u32 >> (bit % 6) & 1) << (bit % 32);
    }
    let eightfold = |code: usize| {
        let magnitude = match code >> 3 & 3 {
            0 => code & 7,
            exponent => (8 + (code & 7)) << (exponent - 1),
        };
        f(magnitude as f32) | u32::from(code >= 32) << 31
    };
    let after = Kernel::compile(Gfx950, "-O2", source).transform(1, 1, &words);
    assert_eq!(
        after[6..38],
        Vec::from_iter((0..32).map(code).map(eightfold))
    );
    assert_eq!(after[38..], words[..6].repeat(4));
}

#[test]
#[rustfmt::skip]
fn sixteen_bit_floats_and_normalized_integers() {
    check_all(Gfx950, &[
        ("v_cvt_pk_bf16_f32 v1, v2, v3", &[0x3f80_8000, 0x3f81_8000], 0x3f82_3f80),
        ("v_cvt_pk_bf16_f32 v1, v2, -v3", &[0x7f80_0001, f(f32::MAX)], 0xff80_7fc0),
        ("v_cvt_f32_bf16 v1, v2", &[0x1234_c040], f(-3.0)),
        ("v_cvt_f32_bf16_sdwa v1, -v2 src0_sel:WORD_1", &[0x4040_1234], f(-3.0)),
        ("v_cvt_pk_f16_f32 v1, v2, v3", &[f(1.0009), f(-2.0)], 0xc000_3c01),
        ("v_cvt_pk_f16_f32 v1, v2, v3 clamp", &[f(3.0), f(-2.0)], 0x3c00),
        ("v_cvt_pkrtz_f16_f32 v1, v2, v3 clamp", &[f(0.5), f(2.0)], 0x3c00_3800),
        ("v_cvt_norm_i16_f16 v1, v2", &[0xc000], 0x8001),
        ("v_cvt_norm_u16_f16 v1, v2", &[0x3400], 0x4000),
        ("v_cvt_pknorm_i16_f16 v1, v2, v2 op_sel:[1,0,0]", &[0x3c00_b400], 0xe000_7fff),
        ("v_cvt_pknorm_u16_f16 v1, v2, v3", &[0xbc00, 0x4000], 0xffff_0000),
        ("v_cvt_pkaccum_u8_f32 v1, v2, 2", &[f(300.0)], 0x11ff_2222),
        ("v_sat_pk_u8_i16 v1, v2", &[0x0100_ffff], 0xff00),
        ("v_ashr_pk_i8_i32 v1, v2, v3, 34", &[-600i32 as u32, 40], 0x1111_0a80),
        ("v_ashr_pk_u8_i32 v1, v2, v3, 2 op_sel:[0,0,0,1]", &[-600i32 as u32, 520], 0x8200_2222),
    ]);
    check_all(Gfx1100, &[("v_cvt_norm_i16_f16 v1.h, v2.l", &[0x3c00], 0x7fff_2222)]);
}

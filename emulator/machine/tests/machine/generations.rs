//! Instructions that only some GPUs have, or in which they differ, against values worked out from
//! AMD's manuals.

use hipsan_machine::Arch::{
    self, Gfx90a, Gfx908, Gfx942, Gfx950, Gfx1030, Gfx1100, Gfx1151, Gfx1201,
};

use crate::support::{check_all, check_lanes, check_refused, f, lanes_after};

const NAN: u32 = 0x7fc0_0000;

/// As words, since clang 22 does not assemble these for gfx12.
#[test]
fn the_high_halves_of_registers_are_operands() {
    // `v_add_f16_e64 v1.h, v2.h, v3.h` and `v_cvt_f16_f32_e32 v1.h, v2`
    let (add, narrow) = (".long 0xd5325801, 0x00020702", ".long 0x7f021502");
    for arch in [Gfx1100, Gfx1201] {
        check_all(
            arch,
            &[
                (add, &[0x3c00_0000, 0x4000_0000], 0x4200_2222),
                (narrow, &[f(2.0)], 0x4000_2222),
            ],
        );
    }
}

#[test]
fn cube_maps() {
    let names = ["id", "sc", "tc", "ma"].map(|name| format!("v_cube{name}_f32 v1, v2, v3, v4"));
    let faces = [
        ([3, 1, 2], [0, -2, -1, 6]),
        ([-3, 1, 2], [1, 2, -1, -6]),
        ([1, 3, 2], [2, 1, 2, 6]),
        ([3, -3, 2], [3, 3, -2, -6]),
        ([1, 3, 3], [4, 1, -3, 6]),
        ([1, 2, -3], [5, -1, -2, -6]),
    ];
    let bits = |value: i32| f(value as f32);
    let faces = faces.map(|(direction, results)| (direction.map(bits), results.map(bits)));
    let cases = faces.iter().flat_map(|(direction, results)| {
        (names.iter().zip(results)).map(|(name, &result)| (&name[..], &direction[..], result))
    });
    check_all(Gfx942, &Vec::from_iter(cases));
}

#[test]
#[rustfmt::skip]
fn truth_tables_and_sums_of_differences() {
    let (bytes, reference) = ([0x0403_0201, 0x0807_0605], 0x0100_0101);
    let sums = &[bytes[0], bytes[1], reference, 0, 0xffff, 0x100, 0x200, 0x300][..];
    check_all(Gfx950, &[
        ("v_bitop3_b32 v1, v2, v3, v4 bitop3:0x1d", &[0xf0, 0xcc, 0xaa], 0xffff_ff1d),
        ("v_bitop3_b32 v1, v2, v3, v4", &[0xf0, 0xcc, 0xaa], 0),
        ("v_bitop3_b16 v1, v2, v3, v4 bitop3:0xca op_sel:[1,0,0,1]", &[0xf0_0000, 0xcc, 0xaa], 0x00ca_2222),
        // The four windows differ by 7, 11, 15 and 19, or by 4, 7, 10 and 13 where the reference is not zero.
        ("v_qsad_pk_u16_u8 v[10:11], v[2:3], v4, v[6:7]; v_mov_b32 v1, v10", sums, 0x000b_0006),
        ("v_mqsad_pk_u16_u8 v[10:11], v[2:3], v4, v[6:7]; v_mov_b32 v1, v11", sums, 0x000d_010a),
        ("v_mqsad_u32_u8 v[10:13], v[2:3], v4, v[6:9]; v_mov_b32 v1, v10", sums, 0x1_0003),
        ("v_mqsad_u32_u8 v[10:13], v[2:3], v4, v[6:9]; v_mov_b32 v1, v13", sums, 0x30d),
        ("v_clrexcp; ds_nop", &[], 0x1111_2222),
    ]);
}

#[test]
#[rustfmt::skip]
fn minimum_lets_a_nan_through_and_min_num_does_not() {
    let (with_nan, numbers) = (&[f(1.0), NAN, f(2.0)][..], &[f(1.0), f(3.0), f(2.0)][..]);
    check_all(Gfx1201, &[
        ("v_minimum_f32 v1, v2, v3", with_nan, NAN),
        ("v_minimum_f32 v1, v2, v3", &[0, f(-0.0)], f(-0.0)),
        ("v_maximum_f32 v1, v2, v3", &[f(-0.0), 0], 0),
        ("v_maximum3_f32 v1, v2, v3, v4", numbers, f(3.0)),
        ("v_minimummaximum_f32 v1, v2, v3, v4", numbers, f(2.0)),
        ("v_maximumminimum_f32 v1, v2, v4, v3", numbers, f(2.0)),
        ("v_pk_maximum_f16 v1, v2, v3", &[0x7e00_3c00, 0x4000_4000], 0x7e00_4000),
        ("v_minimum_f64 v[2:3], 2.0, -1.0; v_mov_b32 v1, v3", &[], 0xbff0_0000),
        ("v_max_num_f32 v1, v2, v3", &[f(1.0), 0x7f80_0001], f(1.0)),
        ("v_min3_num_f32 v1, v2, v3, v4", with_nan, f(1.0)),
        ("v_med3_num_f32 v1, v2, v3, v4", with_nan, f(1.0)),
        ("v_minmax_num_f32 v1, v2, v3, v4", with_nan, f(2.0)),
        ("v_maxmin_num_f32 v1, v2, v3, v4", with_nan, f(1.0)),
    ]);
    check_all(Gfx950, &[
        ("v_minimum3_f32 v1, v2, v3, v4", with_nan, NAN),
        ("v_pk_minimum3_f16 v1, v2, v3, v4", &[0x7e00_4200, 0x4000, 0x4400], 0x7e00_4000),
    ]);
}

#[test]
#[rustfmt::skip]
fn dot_products_of_small_floats() {
    // 2 and 3.
    let (brains, halves) = (0x4040_4000, 0x4200_4000);
    check_all(Gfx1100, &[
        ("v_dot2_f32_bf16 v1, v2, v2, 1.0", &[brains], f(14.0)),
        ("v_dot2_f32_bf16 v1, v2, v2, 1.0 neg_hi:[1,0,0]", &[brains], f(-4.0)),
        ("v_dot2_f32_bf16 v1, v2, 2.0, 0", &[brains], f(10.0)),
        ("v_dot2_bf16_bf16 v1.h, v2, 1.0, 1.0", &[brains], 0x40c0_2222),
        ("v_dot2_bf16_bf16 v1.l, -v2, v2, v2.h", &[brains], 0x1111_c120),
        ("v_dot2_f16_f16 v1.l, -v2, v2, 1.0", &[halves], 0x1111_ca00),
        ("v_mov_b32 v1, 0; v_dot2acc_f32_f16 v1, 2.0, v2", &[halves], f(10.0)),
    ]);
    check_all(Gfx950, &[("v_mov_b32 v1, 1.0; v_dot2c_f32_bf16 v1, v2, v2", &[brains], f(14.0))]);
    check_refused(Gfx950, "v_dot2c_f32_bf16 v1, 1.0, v2", "the operands of");
    // 1, 2, 3 and 4 as FP8, which are 0.5, 2, 4 and 8 as BF8.
    let bytes = &[0x4844_4038, f(-2.0)][..];
    check_all(Gfx1201, &[
        ("v_dot4_f32_fp8_fp8 v1, v2, v2, v3", bytes, f(28.0)),
        ("v_dot4_f32_fp8_bf8 v1, v2, v2, v3 neg_hi:[0,0,1]", bytes, f(50.5)),
        ("v_dot4_f32_bf8_fp8 v1, v2, 0x38, 0", bytes, f(0.5)),
        ("v_dot4_f32_bf8_bf8 v1, v2, v2, v3 neg_lo:[0,0,1]", bytes, f(86.25)),
    ]);
}

#[test]
#[rustfmt::skip]
fn scalar_floats_and_wide_integers() {
    let cases = |arch: Arch, cases: &[(&str, u32)]| {
        let setup = "s_mov_b32 s4, 2.0; s_mov_b32 s5, 0x40400000; s_mov_b32 s6, 0x42004000; s_mov_b64 s[8:9], -1";
        let texts = Vec::from_iter(cases.iter().map(|it| format!("{setup}; {}; v_mov_b32 v1, s9", it.0)));
        let cases = texts.iter().zip(cases).map(|(text, case)| (&text[..], &[][..], case.1));
        check_all(arch, &Vec::from_iter(cases));
    };
    for arch in [Gfx1151, Gfx1201] {
        cases(arch, &[
            ("s_sub_f32 s9, s4, s5", f(-1.0)),
            ("s_fmaak_f32 s9, s4, s5, 0x41200000", f(16.0)),
            ("s_fmamk_f32 s9, s4, 0x41200000, s5", f(23.0)),
            ("s_mov_b32 s9, 1.0; s_fmac_f32 s9, s4, s5", f(7.0)),
            ("s_max_f32 s9, s4, s8", f(2.0)),
            ("s_rndne_f32 s9, 0x40200000", f(2.0)),
            ("s_cvt_u32_f32 s9, -1.0", 0),
            ("s_cvt_f32_i32 s9, s8", f(-1.0)),
            ("s_mul_f16 s9, s6, 2.0", 0x4400),
            ("s_cvt_f16_f32 s9, s5", 0x4200),
            ("s_cvt_hi_f32_f16 s9, s6", f(3.0)),
            ("s_cvt_pk_rtz_f16_f32 s9, s4, s5", 0x4200_4000),
            ("s_cmp_nlt_f32 s8, s4; s_cselect_b32 s9, 1, 0", 1),
            ("s_cmp_gt_f16 s6, 2.0; s_cselect_b32 s9, 1, 0", 0),
            ("s_cmp_eq_u32 0, 0; s_add_f32 s9, 0, 0; s_cselect_b32 s9, 1, 0", 1),
        ]);
    }
    cases(Gfx1201, &[
        ("s_minimum_f32 s9, s4, s8", NAN),
        ("v_s_rcp_f32 s9, -s4 mul:4", f(-2.0)),
        ("v_s_exp_f32 s9, s5", f(8.0)),
        ("v_s_log_f16 s9, s6", 0x3c00),
        ("v_s_sqrt_f32 s9, 4.0 clamp", f(1.0)),
        ("s_add_nc_u64 s[8:9], s[8:9], 1", 0),
        // A literal is not sign-extended.
        ("s_add_nc_u64 s[8:9], s[8:9], 0x80000000", 0),
        ("s_sub_nc_u64 s[8:9], 0, s[4:5]", 0xbfbf_ffff),
        ("s_mul_u64 s[8:9], s[4:5], 4", 0x0100_0001),
        ("s_cmp_eq_u32 0, 1; s_add_nc_u64 s[8:9], s[8:9], 1; s_cselect_b32 s9, 1, 0", 0),
    ]);
}

#[test]
fn every_way_to_read_the_time_reads_one_clock() {
    let body = "s_sendmsg_rtn_b64 s[4:5], sendmsg(MSG_RTN_GET_REALTIME); \
                s_getreg_b32 s6, hwreg(HW_REG_SHADER_CYCLES_LO); \
                s_getreg_b32 s7, hwreg(HW_REG_SHADER_CYCLES_HI); \
                s_sendmsg_rtn_b32 s8, sendmsg(MSG_RTN_GET_REALTIME); \
                s_sendmsg_rtn_b64 s[10:11], sendmsg(MSG_RTN_GET_REALTIME)";
    let copies = ["s4", "s6", "s8", "s10", "s5", "s7", "s11"]
        .iter()
        .enumerate();
    let copies = copies.map(|(lane, from)| format!("; v_writelane_b32 v1, {from}, {lane}"));
    let words = lanes_after(Gfx1201, &(body.to_owned() + &String::from_iter(copies)));
    let since_first = [1, 2, 3].map(|index| words[index].wrapping_sub(words[0]));
    assert!(
        since_first.is_sorted() && words[4..7].is_sorted(),
        "{words:x?}"
    );
}

#[test]
#[rustfmt::skip]
fn which_sixteen_bit_results_keep_the_other_half() {
    // 2 and 3.
    let halves = &[0x4000, 0x4200][..];
    for arch in [Gfx908, Gfx90a, Gfx950] {
        check_all(arch, &[
            ("v_add_f16 v1, v2, v3", halves, 0x4500),
            ("v_cvt_f16_u16 v1, 2", &[], 0x4000),
            ("v_mad_legacy_u16 v1, 2, 3, 1", &[], 7),
            ("v_fma_legacy_f16 v1, v2, v3, v2", halves, 0x4800),
            ("v_fma_f16 v1, v2, v3, v2", halves, 0x1111_4800),
            ("v_madak_f16 v1, v2, v3, 0x4000", halves, 0x1111_4800),
            ("v_max3_i16 v1, 2, 3, 1", &[], 0x1111_0003),
            ("v_add_i16 v1, 2, 3", &[], 0x1111_0005),
            ("v_fma_mixlo_f16 v1, v2, v3, 1.0 op_sel_hi:[1,1,0]", halves, 0x1111_4700),
            ("v_fma_mix_f32 v1, -|v2|, v3, 0 op_sel_hi:[1,1,0] clamp", halves, 0),
            ("ds_write_b32 v63, v2; ds_read_u16_d16_hi v1, v63", halves, 0x4000_0000),
        ]);
    }
    for arch in [Gfx1030, Gfx1201] {
        check_all(arch, &[
            ("v_add_f16 v1, v2, v3", halves, 0x1111_4500),
            ("v_cvt_f16_u16 v1, 2", &[], 0x1111_4000),
            ("v_lshlrev_b16 v1, 2, v2", halves, 0x1111_0000),
        ]);
    }
}

#[test]
fn accumulation_registers_of_their_own() {
    let body = "v_accvgpr_write_b32 a1, 5; v_accvgpr_write_b32 a63, v0; v_accvgpr_read_b32 v2, a63; v_add_u32 v1, v1, v2";
    check_lanes(Gfx908, body, |lane| 99 + lane);
}

#[test]
fn lanes_trade_values() {
    let swap = |distance: u32, setup: &str, result: &str| {
        format!(
            "v_mov_b32 v2, v0; v_add_u32 v3, 100, v0; {setup}v_permlane{distance}_swap_b32 v2, v3; s_mov_b64 exec, -1; v_mov_b32 v1, {result}"
        )
    };
    for by in [16, 32] {
        check_lanes(Gfx950, &swap(by, "", "v2"), |lane| {
            if lane & by == 0 {
                lane
            } else {
                100 + lane - by
            }
        });
        check_lanes(Gfx950, &swap(by, "", "v3"), |lane| {
            if lane & by == 0 {
                lane + by
            } else {
                100 + lane
            }
        });
    }
    check_lanes(Gfx950, &swap(16, "s_mov_b32 exec_hi, 0; ", "v2"), |lane| {
        if lane / 16 == 1 { 84 + lane } else { lane }
    });

    let mirrored = "v_not_b32 v2, v0; v_permlane16_var_b32 v1, v0, v2";
    check_lanes(Gfx1201, mirrored, |lane| lane ^ 15);
    check_lanes(Gfx1201, &mirrored.replace("lane16", "lanex16"), |lane| {
        lane ^ 31
    });
    for (instruction, first) in [
        ("v_permlanex16_var_b32 v1, v0, v0", 99),
        ("v_permlanex16_var_b32 v1, v0, v0 op_sel:[1,0]", 16),
        ("v_permlanex16_var_b32 v1, v0, v0 op_sel:[0,1]", 0),
        ("ds_bpermute_b32 v1, v63, v0 offset:20", 0),
        ("ds_bpermute_fi_b32 v1, v63, v0 offset:20", 5),
    ] {
        let alone = format!("s_mov_b32 exec_lo, 1; {instruction}");
        check_lanes(Gfx1201, &alone, |lane| if lane == 0 { first } else { 99 });
    }
}

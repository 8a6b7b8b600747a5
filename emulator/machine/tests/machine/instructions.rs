//! Single instructions and modifiers, against values worked out from AMD's manuals.

use hipsan_machine::Arch::{self, Gfx942, Gfx1100};

use crate::support::{check_lanes, f, lanes_after};

/// Runs `instructions` with `sources` in `v2`, `v3` and so on, and checks `v1`, which starts as 0x11112222.
#[track_caller]
fn check(arch: Arch, instructions: &str, sources: &[u32], expected: u32) {
    let loads: String = sources
        .iter()
        .zip(2..)
        .map(|(value, register)| format!("v_mov_b32 v{register}, {value:#x}; "))
        .collect();
    let got = lanes_after(
        arch,
        &format!("v_mov_b32 v1, 0x11112222; {loads}{instructions}"),
    )[0];
    assert!(
        got == expected,
        "`{instructions}` gave {got:#x}, not {expected:#x}"
    );
}

#[test]
fn input_and_output_modifiers() {
    check(
        Gfx942,
        "v_fma_f32 v1, -|v2|, v3, 1.0",
        &[f(-2.0), f(3.0)],
        f(-5.0),
    );
    check(
        Gfx942,
        "v_add_f32_e64 v1, v2, v3 div:2",
        &[f(2.0), f(3.0)],
        f(2.5),
    );
    check(
        Gfx942,
        "v_add_f32_e64 v1, v2, v3 clamp",
        &[f(2.0), f(3.0)],
        f(1.0),
    );
    check(Gfx942, "v_add_f32_e64 v1, v2, v2 clamp", &[f(f32::NAN)], 0);
    check(Gfx942, "v_sub_u32_e64 v1, v2, v3 clamp", &[2, 3], 0);
    check(
        Gfx942,
        "v_add_i32 v1, v2, v2 clamp",
        &[0x7000_0000],
        0x7fff_ffff,
    );
}

#[test]
fn constants_take_the_operands_type() {
    check(Gfx942, "v_cvt_f32_f64 v1, 0x40080000", &[], f(3.0));
    check(Gfx942, "v_cvt_f32_f16 v1, 0.5", &[], f(0.5));
    check(
        Gfx942,
        "s_mov_b64 s[4:5], -2; v_mov_b32 v1, s5",
        &[],
        u32::MAX,
    );
    check(
        Gfx942,
        "s_mov_b64 s[4:5], 0x80000000; v_mov_b32 v1, s5",
        &[],
        0,
    );
    check(
        Gfx942,
        "s_movk_i32 s4, 0xff00; v_mov_b32 v1, s4",
        &[],
        0xffff_ff00,
    );
    // A literal that would fit an inline constant, as the linker leaves in a call's offset.
    check(Gfx942, ".long 0x7e0202ff, 0xffffffff", &[], u32::MAX);
}

#[test]
fn scalar_condition_code() {
    let scc = |instruction| {
        format!("s_mov_b32 s4, 0x7fffffff; {instruction}; s_cselect_b32 s4, 1, 0; v_mov_b32 v1, s4")
    };
    check(Gfx942, &scc("s_add_i32 s4, s4, 1"), &[], 1);
    check(Gfx942, &scc("s_add_u32 s4, s4, 1"), &[], 0);
    check(Gfx942, &scc("s_cmpk_lt_u32 s4, 0xffff"), &[], 0);
    check(Gfx942, &scc("s_cmpk_gt_i32 s4, 0xffff"), &[], 1);
    check(Gfx942, &scc("s_bfe_u32 s4, s4, 0x1001f"), &[], 0);
}

#[test]
fn minimum_prefers_numbers_and_negative_zero() {
    check(
        Gfx942,
        "v_min_f32 v1, v2, v3",
        &[f(f32::NAN), f(4.0)],
        f(4.0),
    );
    check(Gfx942, "v_min_f32 v1, v2, v3", &[f(0.0), f(-0.0)], f(-0.0));
    check(Gfx942, "v_max_f32 v1, v2, v3", &[f(-0.0), f(0.0)], f(0.0));
    check(
        Gfx942,
        "v_mul_f32 v1, v2, v3",
        &[f(f32::INFINITY), 0],
        0x7fc0_0000,
    );
}

#[test]
fn denormals_follow_the_mode() {
    check(Gfx942, "v_add_f32 v1, v2, v2", &[3], 6);
    check(
        Gfx942,
        "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0; v_add_f32 v1, v2, v2",
        &[3],
        0,
    );
    check(
        Gfx1100,
        "s_denorm_mode 12; v_mul_f32 v1, 0.5, v2",
        &[f(f32::MIN_POSITIVE)],
        0,
    );
    check(Gfx942, "v_rcp_f32 v1, v2", &[0x0040_0000], f(f32::INFINITY));
}

#[test]
fn sines_count_whole_turns() {
    check(Gfx942, "v_sin_f32 v1, v2", &[f(0.75)], f(-1.0));
    check(Gfx942, "v_cos_f32 v1, v2", &[f(3.5)], f(-1.0));
    check(Gfx942, "v_cos_f32 v1, v2", &[f(0.25)], 0);
    check(
        Gfx942,
        "v_trig_preop_f64 v[2:3], 1.0, 0; v_cvt_f32_f64 v1, v[2:3]",
        &[],
        f(std::f32::consts::FRAC_2_PI),
    );
}

/// LLVM 22 folds the first to 2 and the second to 0.
#[test]
fn the_manuals_decide_where_llvm_disagrees() {
    // With any NaN, the median is the minimum.
    let sources = [f32::NEG_INFINITY, f32::NAN, 2.0].map(f);
    check(Gfx942, "v_med3_f32 v1, v2, v3, v4", &sources, sources[0]);
    // Bits 1129 to 1181 of the fraction of 2/π, scaled by 2^128.
    for (register, half) in [("v2", 0x0ac0_6608), ("v3", 0x0161_aba1)] {
        let instructions = format!("v_trig_preop_f64 v[2:3], v[2:3], 3; v_mov_b32 v1, {register}");
        check(Gfx942, &instructions, &[0, 0x7fe0_0000], half);
    }
}

#[test]
fn sixteen_bit_results() {
    check(Gfx942, "v_add_u16 v1, v2, v3", &[0xffff, 3], 2);
    check(
        Gfx942,
        "v_mad_u16 v1, v2, v3, 1 op_sel:[1,0,0,1]",
        &[0x5_0000, 3],
        0x0010_2222,
    );
    check(
        Gfx1100,
        "v_add_nc_u16 v1.l, v2.l, v3.l",
        &[0xffff, 3],
        0x1111_0002,
    );
    check(
        Gfx1100,
        "v_add_f16 v1.h, v2.h, v3.l",
        &[0x3c00_0000, 0x4000],
        0x4200_2222,
    );
    check(
        Gfx942,
        "v_cvt_pkrtz_f16_f32 v1, v2, v3",
        &[f(1.0009), f(1e9)],
        0x7bff_3c00,
    );
}

#[test]
fn sub_dword_addressing() {
    let add = "v_add_u32_sdwa v1, sext(v2), v3 src0_sel:BYTE_1 src1_sel:WORD_1";
    let with = |destination| add.replace("src0_sel", &format!("{destination} src0_sel"));
    let sources = [0x00fe_fd00, 0x0001_0009];
    check(
        Gfx942,
        &with("dst_sel:DWORD dst_unused:UNUSED_PAD"),
        &sources,
        0xffff_fffe,
    );
    check(
        Gfx942,
        &with("dst_sel:BYTE_1 dst_unused:UNUSED_PAD"),
        &sources,
        0xfe00,
    );
    check(
        Gfx942,
        &with("dst_sel:BYTE_1 dst_unused:UNUSED_SEXT"),
        &sources,
        0xffff_fe00,
    );
    check(
        Gfx942,
        &with("dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE"),
        &sources,
        0x1111_fe22,
    );
}

#[test]
fn packed_and_mixed_precision() {
    check(
        Gfx942,
        "v_pk_add_u16 v1, v2, v3 op_sel:[1,0] op_sel_hi:[0,1]",
        &[0x0001_0002, 0x0010_0020],
        0x0012_0021,
    );
    check(
        Gfx942,
        "v_pk_mul_f16 v1, v2, 2.0 op_sel_hi:[1,0] neg_hi:[1,0]",
        &[0x3c00_4000],
        0xc000_4400,
    );
    check(
        Gfx942,
        "v_pk_add_f32 v[2:3], v[2:3], v[2:3] op_sel_hi:[0,1]; v_mov_b32 v1, v3",
        &[f(1.0), f(4.0)],
        f(5.0),
    );
    check(
        Gfx942,
        "v_pk_mov_b32 v[2:3], v[2:3], v[2:3] op_sel:[1,0]; v_mov_b32 v1, v3",
        &[7, 8],
        7,
    );
    check(
        Gfx942,
        "v_fma_mix_f32 v1, -v2, v3, 1.0 op_sel:[1,0,0] op_sel_hi:[1,0,1]",
        &[0x4000_0000, f(3.0)],
        f(-5.0),
    );
    check(
        Gfx942,
        "v_fma_mixhi_f16 v1, v2, v2, v2",
        &[f(1.0)],
        0x4000_2222,
    );
}

#[test]
fn dot_products() {
    check(
        Gfx942,
        "v_dot2_f32_f16 v1, v2, v3, 1.0",
        &[0x4000_3c00, 0x4200_4400],
        f(11.0),
    );
    check(
        Gfx942,
        "v_dot4_i32_i8 v1, v2, v3, 1",
        &[0x01ff_0203, 0x0405_0607],
        33,
    );
    check(Gfx942, "v_dot4_u32_u8 v1, v2, v2, -1 clamp", &[1], u32::MAX);
    check(
        Gfx1100,
        "v_dot4_i32_iu8 v1, v2, v2, 0 neg_lo:[1,0,0]",
        &[0xff],
        -255i32 as u32,
    );
}

#[test]
fn eight_bit_floats() {
    check(
        Gfx942,
        "v_cvt_pk_fp8_f32 v1, v2, v3 op_sel:[0,0,1]",
        &[f(1.0), f(-240.0)],
        0xff40_2222,
    );
    check(
        Gfx942,
        "v_cvt_pk_fp8_f32 v1, v2, v3",
        &[f(1000.0), f(1.0 / 1024.0)],
        0x1111_0180,
    );
    check(
        Gfx942,
        "v_cvt_f32_bf8_sdwa v1, v2 src0_sel:BYTE_1",
        &[0x7f00],
        f(57344.0),
    );
}

#[test]
fn byte_permute() {
    check(
        Gfx942,
        "v_perm_b32 v1, v2, v3, v4",
        &[0x8877_6655, 0x4433_2211, 0x0c0b_0401],
        0x00ff_5522,
    );
}

#[test]
fn a_dual_issue_pair_reads_before_it_writes() {
    check(
        Gfx1100,
        "v_dual_mov_b32 v2, v3 :: v_dual_add_nc_u32 v1, v2, v4",
        &[5, 70, 1],
        6,
    );
}

#[test]
fn indexed_registers() {
    let indexed =
        "s_mov_b32 s4, 2; s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32 v1, v2; s_set_gpr_idx_off";
    check(Gfx942, indexed, &[5, 6, 7], 7);
    check(
        Gfx1100,
        "s_mov_b32 m0, 1; v_movrels_b32 v1, v2",
        &[5, 6, 7],
        6,
    );
    check(
        Gfx942,
        "v_accvgpr_write_b32 a2, v3; v_accvgpr_read_b32 v1, a2; v_add_u32 v1, v1, v2",
        &[5, 6],
        11,
    );
}

#[test]
fn disabled_lanes_are_left_alone() {
    check_lanes(Gfx1100, "v_cmpx_gt_u32 5, v0; v_mov_b32 v1, v0", |lane| {
        if lane < 5 { lane } else { 99 }
    });
    let ballot =
        "s_mov_b64 exec, 6; v_cmp_eq_u32 vcc, v0, v0; s_mov_b64 exec, -1; v_mov_b32 v1, vcc_lo";
    check_lanes(Gfx942, ballot, |_| 6);
    check_lanes(
        Gfx942,
        "s_mov_b64 exec, 0; v_writelane_b32 v1, 7, 40",
        |lane| if lane == 40 { 7 } else { 99 },
    );
}

#[test]
fn data_parallel_primitives() {
    let all = "row_mask:0xf bank_mask:0xf";
    check_lanes(
        Gfx942,
        &format!("v_mov_b32_dpp v1, v0 quad_perm:[1,0,3,2] {all}"),
        |lane| lane ^ 1,
    );
    check_lanes(
        Gfx942,
        &format!("v_mov_b32_dpp v1, v0 row_shr:2 {all}"),
        |lane| if lane % 16 < 2 { 99 } else { lane - 2 },
    );
    check_lanes(
        Gfx942,
        &format!("v_mov_b32_dpp v1, v0 wave_shl:1 {all} bound_ctrl:1"),
        |lane| (lane + 1) % 64,
    );
    check_lanes(
        Gfx942,
        "v_add_u32_dpp v1, v0, v0 row_bcast:15 row_mask:0xa bank_mask:0xf",
        |lane| {
            if lane & 16 != 0 {
                lane + (lane & 48) - 1
            } else {
                99
            }
        },
    );
    check_lanes(
        Gfx1100,
        &format!("v_mov_b32_dpp v1, v0 row_xmask:5 {all}"),
        |lane| lane ^ 5,
    );
    check_lanes(
        Gfx1100,
        "v_mov_b32_dpp v1, v0 dpp8:[7,6,5,4,3,2,1,0]",
        |lane| lane ^ 7,
    );
}

#[test]
fn permutes() {
    check_lanes(Gfx942, "ds_bpermute_b32 v1, v63, v0 offset:4", |lane| {
        (lane + 1) % 64
    });
    check_lanes(Gfx1100, "ds_permute_b32 v1, v63, v0 offset:4", |lane| {
        (lane + 31) % 32
    });
    check_lanes(
        Gfx942,
        "ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,16)",
        |lane| lane ^ 16,
    );
    check_lanes(
        Gfx942,
        "ds_swizzle_b32 v1, v0 offset:swizzle(BROADCAST,8,3)",
        |lane| lane & !7 | 3,
    );
    check_lanes(Gfx1100, "v_permlanex16_b32 v1, v0, -1, -1", |lane| {
        (lane | 15) ^ 16
    });
    check_lanes(
        Gfx942,
        "v_mbcnt_lo_u32_b32 v1, -1, 0; v_mbcnt_hi_u32_b32 v1, 1, v1",
        |lane| lane.min(33),
    );
}

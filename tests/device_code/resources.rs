//! What the checks add to a kernel's demands on the GPU, as the back end states them.

use anyhow::{Context, Result};
use regex_lite::Regex;

use crate::compile;

/// Above this a gfx942 SIMD no longer holds eight waves.
const FULL_OCCUPANCY_VGPRS: u64 = 64;
/// HIP then gives each lane `hipLimitStackSize` bytes of scratch.
const DYNAMIC_STACK: &str = ".uses_dynamic_stack: true";

fn field(assembly: &str, name: &str) -> Result<u64> {
    let value = assembly
        .lines()
        .find_map(|line| line.trim().strip_prefix(name));
    Ok(value
        .with_context(|| format!("no {name}"))?
        .trim()
        .parse()?)
}

fn needs_scratch(metadata: &str) -> Result<bool> {
    Ok(field(metadata, ".private_segment_fixed_size:")? > 0 || metadata.contains(DYNAMIC_STACK))
}

#[test]
fn a_simple_kernel_keeps_its_occupancy_and_needs_no_scratch() -> Result<()> {
    let saxpy = compile("../benches/kernels/saxpy.hip", "gfx942", &["-S"])?;
    assert!(saxpy.contains("__hipsan_check_argument"));
    assert!(field(&saxpy, ".vgpr_count:")? <= FULL_OCCUPANCY_VGPRS);
    assert!(!needs_scratch(&saxpy)?);
    assert_eq!(field(&saxpy, ".max_flat_workgroup_size:")?, 1024);
    // HIP refuses to launch a kernel with one where PCIe has no atomics.
    assert!(!saxpy.contains("hidden_hostcall_buffer"));
    Ok(())
}

#[test]
fn checks_of_lds_need_no_scratch_either() -> Result<()> {
    let tiled = compile("../benches/kernels/gemm-tiled.hip", "gfx942", &["-S"])?;
    assert!(tiled.contains("__hipsan_check_object"));
    assert!(field(&tiled, ".vgpr_count:")? <= FULL_OCCUPANCY_VGPRS);
    assert!(!needs_scratch(&tiled)?);
    Ok(())
}

#[test]
fn nor_do_malloc_and_free() -> Result<()> {
    let heap = compile("fail/devheap/leaks.hip", "gfx942", &["-S"])?;
    assert!(heap.contains("__asan_malloc_impl") && heap.contains("__asan_free_impl"));
    for kernel in heap.split(".agpr_count:").skip(1) {
        assert!(field(kernel, ".vgpr_count:")? <= FULL_OCCUPANCY_VGPRS);
        assert!(!needs_scratch(kernel)?);
    }
    Ok(())
}

#[test]
fn the_terms_of_a_sum_are_not_held_across_forks() -> Result<()> {
    let sums = compile("device_code/sums.hip", "gfx942", &["-S"])?;
    assert!(sums.matches("s_swappc").count() >= 16);
    assert!(field(&sums, ".vgpr_count:")? <= FULL_OCCUPANCY_VGPRS);
    Ok(())
}

#[test]
fn a_constant_limit_takes_no_instruction_of_its_own() -> Result<()> {
    let scan = compile("../benches/kernels/scan.hip", "gfx942", &["-S"])?;
    assert!(scan.contains("v_cmp_le_u32_e32 vcc, 0x100, v"));
    Ok(())
}

#[test]
fn verdicts_give_a_crowded_kernel_its_scalar_registers_back() -> Result<()> {
    for arch in ["gfx90a", "gfx942", "gfx1100", "gfx1201"] {
        let code = compile("pass/heap/crowded-registers.hip", arch, &["-S"])?;
        assert!(code.contains("v_writelane_b32 v18, s"), "{arch}");
        for figure in [".sgpr_spill_count:", ".private_segment_fixed_size:"] {
            assert_eq!(field(&code, figure)?, 0, "{arch} {figure}");
        }
    }
    Ok(())
}

#[test]
fn what_the_program_itself_rules_out_is_not_checked() -> Result<()> {
    let code = compile("device_code/needless.hip", "gfx942", &["-S", "-DSAFE"])?;
    assert!(
        ["guarded:", "chosen:", "greatest:"]
            .iter()
            .all(|it| code.contains(it))
    );
    assert!(!code.contains("__hipsan_check"));
    Ok(())
}

#[test]
fn the_size_of_a_block_stays_in_scalar_registers() -> Result<()> {
    let code = compile("device_code/needless.hip", "gfx942", &["-S"])?;
    let (_, kernel) = code.split_once("\ntwoLoops:").context("no kernel")?;
    assert!(kernel.contains("global_store") && !kernel.contains("global_load"));
    Ok(())
}

#[test]
fn variables_in_registers_are_described_only_on_request() -> Result<()> {
    let describes = |flags: &[&str]| -> Result<bool> {
        let code = compile("device_code/needless.hip", "gfx942", flags)?;
        Ok(code.contains("DEBUG_VALUE: twoLoops:ofThisThread"))
    };
    assert_eq!(
        [describes(&["-S"])?, describes(&["-S", "-g"])?],
        [false, true]
    );
    Ok(())
}

/// The instructions of the function whose symbol starts with this.
fn code_of<'a>(assembly: &'a str, symbol: &str) -> Result<&'a str> {
    let (_, rest) = (assembly.split_once(&format!("\n{symbol}"))).context("no such function")?;
    Ok(rest.split_once(".Lfunc_end").context("no end")?.0)
}

/// The part of the assembly's metadata that describes the kernel with this in its name.
fn metadata_of<'a>(assembly: &'a str, name: &str) -> Result<&'a str> {
    let mut kernels = assembly.split("\n  - .").skip(1);
    kernels.find(|it| it.contains(name)).context("no kernel")
}

#[test]
fn a_crowded_loop_does_not_hold_what_it_can_compute_anew() -> Result<()> {
    // With more, a SIMD would hold fewer waves than it does of the plain kernel.
    for (arch, vgprs) in [("gfx942", 128), ("gfx1100", 120)] {
        let products = compile("../benches/kernels/unrolled-quantized.hip", arch, &["-S"])?;
        let used = field(metadata_of(&products, "timesMatrix")?, ".vgpr_count:")?;
        assert!(used <= vgprs, "{arch}: {used}");
    }
    let attention = compile(
        "../benches/kernels/unrolled-attention.hip",
        "gfx942",
        &["-S"],
    )?;
    assert_eq!(
        field(metadata_of(&attention, "attend")?, ".sgpr_spill_count:")?,
        0
    );
    Ok(())
}

#[test]
fn scalars_that_do_not_fit_are_made_anew_and_not_spilled() -> Result<()> {
    for (source, arch) in [
        ("pass/heap/crowded-loops.hip", "gfx90a"),
        ("pass/heap/crowded-masks.hip", "gfx942"),
        ("pass/heap/crowded-columns.hip", "gfx942"),
    ] {
        let code = compile(source, arch, &["-S", "-mllvm", "-verify-machineinstrs"])?;
        assert!(code.contains("__hipsan_check_argument"));
        assert_eq!(field(&code, ".sgpr_spill_count:")?, 0, "{source}");
    }
    Ok(())
}

#[test]
fn sums_that_just_fit_still_do() -> Result<()> {
    let flags = ["-S", "-mllvm", "-verify-machineinstrs"];
    let code = compile("device_code/accumulators.hip", "gfx942", &flags)?;
    for kernel in ["sameIndices", "earlyReads"] {
        assert!(code_of(&code, kernel)?.contains("__hipsan_check_argument"));
        let spills = field(metadata_of(&code, kernel)?, ".vgpr_spill_count:")?;
        assert_eq!(spills, 0, "{kernel}");
    }
    Ok(())
}

#[test]
fn a_kernel_holds_nothing_across_a_call_for_the_calls_that_it_rules_out() -> Result<()> {
    let code = compile("pass/calls/one-of-three.hip", "gfx942", &["-S"])?;
    assert_eq!(field(&code, ".sgpr_spill_count:")?, 0);
    Ok(())
}

#[test]
fn a_skipped_access_takes_no_branch() -> Result<()> {
    let code = compile("fail/heap/skipped-among-neighbours.hip", "gfx942", &["-S"])?;
    let kernel = code_of(&code, "_Z14inGlobalMemory")?;
    assert!(kernel.contains("s_mov_b64 exec, ") && !kernel.contains("saveexec"));
    assert!(!kernel.contains("s_mov_b32 s32"), "it needs no stack");
    Ok(())
}

#[test]
fn llvm_finds_no_fault_with_what_our_passes_make_of_its_machine_code() -> Result<()> {
    for arch in ["gfx908", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        for source in [
            "fail/heap/skipped-among-neighbours.hip",
            "fail/heap/crowded-launch.hip",
            "pass/heap/crowded-loops.hip",
            "device_code/dead-half.hip",
            "../benches/kernels/unrolled-quantized.hip",
        ] {
            compile(source, arch, &["-S", "-mllvm", "-verify-machineinstrs"])?;
        }
    }
    Ok(())
}

#[test]
fn a_choice_between_an_argument_and_a_local_in_scope_needs_no_lookup() -> Result<()> {
    let code = compile("device_code/padding.hip", "gfx942", &["-S"])?;
    assert!(code.contains("__hipsan_check_pointer") && !code.contains("__hipsan_lookup"));
    Ok(())
}

#[test]
fn common_idioms_need_no_lookup_no_frame_and_no_spill() -> Result<()> {
    let code = compile("device_code/cheap.hip", "gfx942", &["-S"])?;
    let used_once = code_of(&code, "usedOnce")?;
    assert!(used_once.contains("__hipsan_check_pointer") && !used_once.contains("__hipsan_lookup"));
    assert!(!needs_scratch(metadata_of(&code, "halo")?)?);
    assert!(!code.contains(DYNAMIC_STACK));
    assert!(field(metadata_of(&code, "paddedSums")?, ".vgpr_count:")? <= FULL_OCCUPANCY_VGPRS);
    assert!(code_of(&code, "withFrame")?.contains("__hipsan_check_argument_without_frame"));
    assert_eq!(
        field(metadata_of(&code, "partialTile")?, ".sgpr_spill_count:")?,
        0
    );
    Ok(())
}

#[test]
fn arithmetic_is_packed_unless_the_user_forbids_it() -> Result<()> {
    let is_packed = |flags: &[&str]| -> Result<bool> {
        let code = compile("device_code/cheap.hip", "gfx942", flags)?;
        Ok(code_of(&code, "pairs")?.contains("v_pk_fma_f32"))
    };
    assert_eq!(
        [
            is_packed(&["-S"])?,
            is_packed(&["-S", "-fno-slp-vectorize"])?
        ],
        [true, false]
    );
    Ok(())
}

#[test]
fn a_small_kernel_leaves_its_inputs_where_they_arrive_and_a_crowded_one_parks_them() -> Result<()> {
    let scalar_move = Regex::new(r"s_mov_b(32|64) s\S+, s")?;
    for arch in ["gfx908", "gfx942", "gfx1030", "gfx1100", "gfx1151"] {
        let small = compile("../benches/kernels/saxpy.hip", arch, &["-S"])?;
        let small = code_of(&small, "_Z5saxpy")?;
        assert!(
            !scalar_move.is_match(small) && !small.contains("v_writelane"),
            "{arch}"
        );
        let crowded = compile("fail/heap/crowded-launch.hip", arch, &["-S"])?;
        let parks = code_of(&crowded, "_Z7crowded")?.matches("v_writelane_b32 v18");
        assert_eq!(
            parks.count(),
            2 * 5,
            "{arch}: at the start, and after the call"
        );
    }
    Ok(())
}

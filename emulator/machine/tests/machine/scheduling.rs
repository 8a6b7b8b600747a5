//! Grids, barriers, and waves that wait for each other.

use hipsan_machine::{Arch, Cause, Dispatch, Host, Progress};

use crate::support::{Kernel, compile_to_file};

#[test]
fn a_grid_with_partial_workgroups_is_covered_once() {
    let source = "
        #define ID(d, size) (__builtin_amdgcn_workgroup_id_##d() * size + __builtin_amdgcn_workitem_id_##d())
        KERNEL k(u32 *words) { __atomic_fetch_add(words + (ID(z, 4) * 7 + ID(y, 3)) * 21 + ID(x, 8), 1, __ATOMIC_RELAXED); }";
    for arch in Arch::DISTINCT {
        let kernel = Kernel::compile(arch, "-O2", source);
        let words = kernel.upload(&[0; 1000]);
        kernel
            .run(&Dispatch {
                grid_size: [21, 7, 5],
                workgroup_size: [8, 3, 4],
                ..kernel.dispatch(1, 1, &[words])
            })
            .unwrap();
        let expected: Vec<u32> = (0..1000)
            .map(|index| u32::from(index < 21 * 7 * 5))
            .collect();
        assert_eq!(kernel.download(words, 1000), expected, "{arch}");
    }
}

#[test]
fn barriers_order_waves_and_ignore_those_that_ended() {
    let source = "
        SHARED u32 sums[512];
        KERNEL k(u32 *words) {
            if (THREAD >= 512) return;
            sums[THREAD] = THREAD + BLOCK;
            for (u32 half = 256; half; half /= 2) {
                SYNC();
                if (THREAD < half) sums[THREAD] += sums[THREAD + half];
            }
            if (THREAD == 0) words[BLOCK] = sums[0];
        }";
    for arch in Arch::DISTINCT {
        let expected: Vec<u32> = (0..20).map(|block| 511 * 256 + 512 * block).collect();
        assert_eq!(
            Kernel::compile(arch, "-O2", source).transform(20, 1024, &[0; 20]),
            expected,
            "{arch}"
        );
    }
}

#[test]
fn a_workgroup_can_wait_for_later_ones() {
    for pause in ["", "__builtin_amdgcn_s_sleep(1)"] {
        let source = format!(
            "KERNEL k(u32 *turn) {{
                 while (__atomic_load_n(turn, __ATOMIC_ACQUIRE) != BLOCK * 2 + THREAD / 64) {pause};
                 if (THREAD % 64 == 0) __atomic_fetch_sub(turn, 1, __ATOMIC_RELEASE);
             }}"
        );
        assert_eq!(
            Kernel::compile(Arch::Gfx942, "-O2", &source).transform(12, 128, &[23]),
            [u32::MAX]
        );
    }
}

#[test]
fn the_hardware_barrier_between_workgroups_holds_them_all() {
    let source = "
        KERNEL k(u32 *words) {
            for (int round = 0; round < 3; round++) {
                __atomic_fetch_add(words + round, 1, __ATOMIC_SEQ_CST);
                __builtin_amdgcn_ds_gws_barrier(9, 0);
                __atomic_fetch_add(words + 3, __atomic_load_n(words + round, __ATOMIC_SEQ_CST), __ATOMIC_SEQ_CST);
            }
        }";
    assert_eq!(
        Kernel::compile(Arch::Gfx90a, "-O2", source).transform(10, 1, &[0; 4]),
        [10, 10, 10, 300]
    );
}

#[test]
fn arguments_are_preloaded() {
    let options = ["-O2", "-mllvm", "-amdgpu-kernarg-preload-count=2"];
    let file = compile_to_file(
        Arch::Gfx942,
        &options,
        "KERNEL k(u32 *word, u64 value) { *word = value; }",
    );
    let kernel = Kernel::load(Arch::Gfx942, &file);
    let word = kernel.upload(&[0]);
    let statistics = kernel.run(&kernel.dispatch(1, 1, &[word, 41])).unwrap();
    assert_eq!(kernel.download(word, 1), [41]);
    assert_eq!(
        statistics.scalar(),
        1,
        "only s_endpgm: no argument is loaded"
    );
}

#[test]
fn instructions_count_once_for_each_wave() {
    let kernel = Kernel::assemble(
        Arch::Gfx942,
        "v_mov_b32 v1, 0\nds_read_b32 v2, v1\nglobal_load_dword v2, v1, s[0:1]\ns_waitcnt 0",
    );
    let counts = kernel.run(&kernel.dispatch(1000, 65, &[0])).unwrap();
    let all = [
        counts.waves(),
        counts.instructions(),
        counts.vector_memory(),
        counts.lds(),
        counts.scalar(),
    ];
    assert_eq!(all, [2000, 10_000, 2000, 2000, 4000]);
}

#[test]
fn a_stopped_dispatch_says_where_its_waves_are() {
    let body = "v_cmp_gt_u32 vcc, 64, v0\ns_cbranch_vccz 1\ns_branch -1\ns_barrier";
    let kernel = Kernel::assemble(Arch::Gfx942, body);
    struct Impatient;
    impl Host for Impatient {
        fn keep_going(&self, _: &Dispatch, progress: Progress) -> bool {
            progress.workgroups_started == 0
        }
    }
    let stopped = kernel.run_on(&Impatient, &kernel.dispatch(1, 256, &[]));
    let Cause::Stopped { waves } = stopped.unwrap_err().cause else {
        panic!("it was not stopped")
    };
    let next: Vec<_> = waves
        .iter()
        .map(|(&pc, &count)| (kernel.download(pc, 1)[0], count))
        .collect();
    let (branch_to_itself, end) = (0xbf82_ffff, 0xbf81_0000);
    assert_eq!(next, [(branch_to_itself, 1), (end, 3)]);
}

#[test]
fn a_wave_runs_on_between_its_signal_and_its_wait() {
    // The second wave signals only once the first has, and has then set the flag.
    let source = "KERNEL k(volatile u32 *words) {
        if (THREAD >= 32) while (words[0] == 0) {}
        u32 is_first = __builtin_amdgcn_s_barrier_signal_isfirst(-1);
        if (THREAD == 0) words[0] = 1;
        if (THREAD == 32) words[3] = 7;
        __builtin_amdgcn_s_barrier_wait(-1);
        words[1 + THREAD / 32] = 10 + is_first;
    }";
    let kernel = Kernel::compile(Arch::Gfx1201, "-O2", source);
    assert_eq!(kernel.transform(1, 64, &[0; 4]), [1, 11, 10, 7]);
}

#[test]
fn a_wait_without_a_signal_is_a_deadlock() {
    let kernel = Kernel::assemble(Arch::Gfx1201, "s_barrier_wait -1");
    let cause = kernel.run(&kernel.dispatch(1, 64, &[0])).unwrap_err().cause;
    assert!(matches!(cause, Cause::Deadlock(finding) if finding.moments[0].waves == 2));
}

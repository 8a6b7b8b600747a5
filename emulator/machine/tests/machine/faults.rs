//! Everything that stops a dispatch says why, and in which thread.

use std::sync::atomic::{AtomicU64, Ordering};

use hipsan_machine::{Arch, Cause, Dispatch, Fault, PAGE_SIZE};

use crate::support::Kernel;

fn fault_of(kernel: &Kernel, arguments: &[u64]) -> Fault {
    kernel.run(&kernel.dispatch(3, 128, arguments)).unwrap_err()
}

fn cause_of(body: &str) -> Cause {
    fault_of(&Kernel::assemble(Arch::Gfx942, body), &[]).cause
}

#[test]
fn an_access_beyond_the_last_page_faults() {
    let source = "KERNEL k(u32 *words) { words[BLOCK == 2 ? THREAD * 10 : 0] = 1; }";
    for arch in Arch::DISTINCT {
        let kernel = Kernel::compile(arch, "-O2", source);
        let words = kernel.upload(&[0; 4]);
        let fault = fault_of(&kernel, &[words]);
        assert_eq!(
            fault.cause,
            Cause::PageFault {
                address: words + 4120
            }
        );
        assert_eq!((fault.workgroup, fault.thread), ([2, 0, 0], [103, 0, 0]));
    }
}

#[test]
fn freed_memory_and_the_hosts_own_fault() {
    let kernel = Kernel::compile(Arch::Gfx942, "-O2", "KERNEL k(u32 *word) { *word = 1; }");
    let (freed, on_host) = (kernel.upload(&[0]), Box::new(0u32));
    let dispatch = kernel.dispatch(1, 1, &[freed]);
    assert!(kernel.machine.unmap(freed));
    assert_eq!(
        kernel.run(&dispatch).unwrap_err().cause,
        Cause::PageFault { address: freed }
    );
    let address = &raw const *on_host as u64;
    assert_eq!(
        fault_of(&kernel, &[address]).cause,
        Cause::PageFault { address }
    );
}

/// Each uses the address in `s[4:5]`, which is also in `v[2:3]` and in the buffer resource `s[4:7]`.
const WIDE_ACCESSES: [&str; 9] = [
    "s_load_dwordx4 s[8:11], s[4:5], 0",
    "s_load_dwordx16 s[16:31], s[4:5], 0",
    "global_load_dwordx4 v[4:7], v[2:3], off",
    "global_load_dwordx3 v[4:6], v1, s[4:5]",
    "global_store_dwordx4 v[2:3], v[4:7], off",
    "flat_load_dwordx2 v[4:5], v[2:3]",
    "flat_store_dwordx3 v[2:3], v[4:6]",
    "buffer_load_dwordx4 v[4:7], off, s[4:7], 0",
    "buffer_store_dwordx2 v[4:5], off, s[4:7], 0",
];
const NARROW_ACCESSES: [&str; 6] = [
    "s_load_dword s8, s[4:5], 0",
    "global_load_ubyte v4, v[2:3], off",
    "global_store_short v[2:3], v4, off",
    "global_atomic_add v[2:3], v4, off",
    "flat_atomic_swap_x2 v[2:3], v[4:5]",
    "buffer_atomic_add v4, off, s[4:7], 0",
];

fn kernel_that_does(access: &str) -> Kernel {
    let body = format!(
        "s_load_dwordx2 s[4:5], s[0:1], 0
         s_mov_b32 s6, -1
         s_mov_b32 s7, 0x20000
         v_mov_b32 v1, 0
         v_mov_b64 v[2:3], s[4:5]
         {access}"
    );
    Kernel::assemble(Arch::Gfx942, &body)
}

#[test]
fn no_kind_of_access_reaches_the_hosts_own_memory() {
    let on_host = [const { AtomicU64::new(7) }; 8];
    let address = on_host.as_ptr() as u64;
    for access in WIDE_ACCESSES.into_iter().chain(NARROW_ACCESSES) {
        let cause = fault_of(&kernel_that_does(access), &[address]).cause;
        assert_eq!(cause, Cause::PageFault { address }, "{access}");
    }

    let kernel = kernel_that_does("s_setpc_b64 s[4:5]");
    let jump = kernel.dispatch(1, 1, &[address]);
    let cause = |dispatch| kernel.run(&dispatch).unwrap_err().cause;
    assert_eq!(cause(jump.clone()), Cause::BadJump { address });
    let (kernarg, kernel_object) = (address, address);
    for dispatch in [
        Dispatch { kernarg, ..jump },
        Dispatch {
            kernel_object,
            ..jump
        },
    ] {
        assert_eq!(cause(dispatch), Cause::PageFault { address });
    }
    assert!(on_host.iter().all(|word| word.load(Ordering::SeqCst) == 7));
}

#[test]
fn an_access_that_starts_in_the_last_page_does_not_run_on_beyond_it() {
    for access in WIDE_ACCESSES {
        let kernel = kernel_that_does(access);
        let address = kernel.upload(&[0]) + PAGE_SIZE;
        let cause = fault_of(&kernel, &[address - 4]).cause;
        assert_eq!(cause, Cause::PageFault { address }, "{access}");
    }
}

#[test]
fn a_trap_names_its_thread_and_address() {
    let kernel = Kernel::assemble(
        Arch::Gfx942,
        "v_cmpx_eq_u32 vcc, 70, v0\ns_cbranch_execz 1\ns_trap 2",
    );
    let fault = fault_of(&kernel, &[]);
    assert_eq!(
        (fault.cause, fault.thread),
        (Cause::Trap { id: 2 }, [70, 0, 0])
    );
    assert_eq!(kernel.download(fault.pc, 1), [0xbf92_0002]);
}

#[test]
fn endless_recursion_overflows_the_stack() {
    let source = "
        NOINLINE u32 down(u32 n) { return n ? down(n - 1) + 1 : 0; }
        KERNEL k(u64 depth) { down(depth); }";
    for arch in Arch::DISTINCT {
        let kernel = Kernel::compile(arch, "-O0", source);
        kernel.run(&kernel.dispatch(1, 64, &[3])).unwrap();
        assert!(
            matches!(
                fault_of(&kernel, &[1000]).cause,
                Cause::StackOverflow { .. }
            ),
            "{arch}"
        );
    }
}

#[test]
fn what_is_not_emulated_is_never_skipped() {
    let what = |body| match cause_of(body) {
        Cause::Unsupported { what } => what,
        other => panic!("{other}"),
    };
    assert_eq!(what("s_setkill 1"), "the instruction `s_setkill 1`");
    assert_eq!(
        what("s_sendmsg 9"),
        "the operands of `s_sendmsg sendmsg(MSG_GS_ALLOC_REQ)`"
    );
    assert!(what("v_mad_u32_u16 v1, v0, v0, 0 clamp").starts_with("`clamp` in `v_mad"));
    assert!(what(".long 0xffffffff").contains("0xffffffff"));
    assert!(what("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1").contains("rounding"));
}

#[test]
fn bad_code_is_stopped() {
    assert_eq!(
        cause_of("s_mov_b64 s[4:5], 16\ns_setpc_b64 s[4:5]"),
        Cause::BadJump { address: 16 }
    );
    assert_eq!(
        cause_of("v_mov_b32 v64, 0"),
        Cause::UnallocatedRegister {
            text: "v_mov_b32_e32 v64, 0".to_owned()
        }
    );
    let misaligned = "v_mov_b32 v1, 2\nglobal_atomic_add v1, v1, s[0:1]";
    assert!(matches!(
        cause_of(misaligned),
        Cause::MisalignedAtomic { .. }
    ));
}

//! Builds small freestanding kernels and launches them.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use hipsan_abi::gpus::Accumulators;
use hipsan_machine::{
    AddressSpace, Arch, Cause, CodeObject, Dispatch, Fault, Fill, Gpus, Host, KernelDescriptor,
    Machine, Statistics,
};

/// What HIP gives a kernel whose stack size the compiler cannot know.
const DYNAMIC_STACK_SIZE: u32 = 1024;

/// Comes before every C kernel, each of which is `KERNEL k(...)`.
const PRELUDE: &str = "
typedef unsigned u32;
typedef unsigned long u64;
#define KERNEL __attribute__((amdgpu_kernel, visibility(\"default\"))) void
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define NOINLINE static __attribute__((noinline))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define SYNC() do { \\
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\"); \\
    __builtin_amdgcn_s_barrier(); \\
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"workgroup\"); \\
} while (0)
";

/// Runs a program on `input` and returns what it printed.
pub(crate) fn pipe(command: &mut Command, input: &[u8]) -> Vec<u8> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

pub(crate) fn clang(arguments: &[&str], source: &str, output: &Path) {
    pipe(
        Command::new("clang-22")
            .args(arguments)
            .args(["-", "-o"])
            .arg(output),
        source.as_bytes(),
    );
}

fn build(arch: Arch, arguments: &[&str], source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (path, cpu) = (folder.path().join("kernel.co"), format!("-mcpu={arch}"));
    let target = ["--target=amdgcn-amd-amdhsa", &cpu, "-nogpulib", "-fno-lto"];
    clang(&[&target, arguments].concat(), source, &path);
    std::fs::read(path).unwrap()
}

pub(crate) fn compile_to_file(arch: Arch, options: &[&str], source: &str) -> Vec<u8> {
    build(
        arch,
        &[options, &["-x", "c", "-ffp-contract=off"]].concat(),
        &format!("{PRELUDE}{source}"),
    )
}

/// A loaded code object with one kernel, `k`.
pub(crate) struct Kernel {
    pub(crate) machine: Machine,
    pub(crate) object: CodeObject,
}

impl Kernel {
    pub(crate) fn load(arch: Arch, file: &[u8]) -> Self {
        Self::load_into(Machine::new(arch, AddressSpace::default()), file)
    }

    pub(crate) fn load_into(machine: Machine, file: &[u8]) -> Self {
        let object = machine.load(file, &|_| None).unwrap();
        Self { machine, object }
    }

    pub(crate) fn compile(arch: Arch, optimisation: &str, source: &str) -> Self {
        Self::load(arch, &compile_to_file(arch, &[optimisation], source))
    }

    /// `body` starts with the thread's number in `v0` and the argument pointer in `s[0:1]`. It has
    /// 64 vector registers, 1 KiB of LDS and 64 bytes of stack.
    pub(crate) fn assemble(arch: Arch, body: &str) -> Self {
        let registers = match arch.features().accumulators {
            Accumulators::None => ".amdhsa_next_free_vgpr 64\n.amdhsa_wavefront_size32 1",
            Accumulators::Separate => ".amdhsa_next_free_vgpr 64",
            Accumulators::Unified => ".amdhsa_next_free_vgpr 96\n.amdhsa_accum_offset 64",
        };
        let source = format!(
            ".text\n.globl k\n.protected k\n.p2align 8\n.type k,@function\nk:\n{body}\ns_endpgm
             .rodata\n.p2align 6\n.amdhsa_kernel k\n{registers}
             .amdhsa_next_free_sgpr 64
             .amdhsa_user_sgpr_kernarg_segment_ptr 1
             .amdhsa_group_segment_fixed_size 1024
             .amdhsa_private_segment_fixed_size 64
             .amdhsa_float_denorm_mode_32 3
             .end_amdhsa_kernel\n"
        );
        Self::load(arch, &build(arch, &["-x", "assembler"], &source))
    }

    pub(crate) fn upload(&self, words: &[u32]) -> u64 {
        let address = self
            .machine
            .allocate(size_of_val(words) as u64, Fill::Pattern)
            .unwrap();
        self.machine.write(address, &bytes_of(words)).unwrap();
        address
    }

    pub(crate) fn download(&self, address: u64, count: usize) -> Vec<u32> {
        let mut bytes = vec![0; count * 4];
        self.machine.memory().read(address, &mut bytes).unwrap();
        words_of(&bytes)
    }

    /// A one-dimensional launch whose arguments all have 64 bits.
    pub(crate) fn dispatch(&self, blocks: u32, threads: u32, arguments: &[u64]) -> Dispatch {
        let kernel_object = self.object.symbol("k.kd").unwrap().address;
        let descriptor = KernelDescriptor::read(self.machine.memory(), kernel_object).unwrap();
        let words: Vec<u32> = arguments
            .iter()
            .flat_map(|&value| [value as u32, (value >> 32) as u32])
            .collect();
        let dynamic = if descriptor.uses_dynamic_stack() {
            DYNAMIC_STACK_SIZE
        } else {
            0
        };
        Dispatch {
            kernel_object,
            kernarg: self.upload(&words),
            grid_size: [blocks * threads, 1, 1],
            workgroup_size: [threads, 1, 1],
            group_segment_size: descriptor.group_segment_size,
            private_segment_size: descriptor.private_segment_size + dynamic,
            packet: self.upload(&[0; 16]),
            queue: 0,
            id: 0,
        }
    }

    pub(crate) fn run(&self, dispatch: &Dispatch) -> Result<Statistics, Fault> {
        self.run_on(&(), dispatch)
    }

    pub(crate) fn run_on(&self, host: &dyn Host, dispatch: &Dispatch) -> Result<Statistics, Fault> {
        // Kernels read their workgroup and grid sizes from the start of the packet.
        let ([x, y, z], [width, height, depth]) = (dispatch.workgroup_size, dispatch.grid_size);
        let packet = bytes_of(&[0, x | y << 16, z, width, height, depth]);
        self.machine.write(dispatch.packet, &packet).unwrap();
        let mut statistics = Statistics::default();
        self.machine
            .run(dispatch, Gpus::ALL, host, &mut statistics)
            .map(|()| statistics)
    }

    /// Launches `k(words)` and returns the words afterwards.
    pub(crate) fn transform(&self, blocks: u32, threads: u32, words: &[u32]) -> Vec<u32> {
        let address = self.upload(words);
        self.run(&self.dispatch(blocks, threads, &[address]))
            .unwrap_or_else(|fault| panic!("{}: {fault}", self.machine.arch()));
        self.download(address, words.len())
    }
}

/// Runs `body` on one wave, and returns what each lane then has in `v1`.
pub(crate) fn lanes_after(arch: Arch, body: &str) -> Vec<u32> {
    let all_lanes = if arch.wave_size() == 32 {
        "s_mov_b32 exec_lo"
    } else {
        "s_mov_b64 exec"
    };
    let program = format!(
        "s_load_dwordx2 s[62:63], s[0:1], 0
         v_lshlrev_b32 v63, 2, v0
         {}
         {all_lanes}, -1
         global_store_dword v63, v1, s[62:63]",
        body.replace("; ", "\n")
    );
    Kernel::assemble(arch, &program).transform(
        1,
        arch.wave_size() as u32,
        &vec![0; arch.wave_size()],
    )
}

/// Instructions, their sources, and what `v1` then is.
pub(crate) type Case<'a> = (&'a str, &'a [u32], u32);

/// Runs the cases one after another in one wave. Each finds its sources in `v2`, `v3` and so on, and
/// 0x11112222 in `v1`.
#[track_caller]
pub(crate) fn check_all(arch: Arch, cases: &[Case<'_>]) {
    assert!(cases.len() <= arch.wave_size());
    let mut body = String::new();
    for (index, (instructions, sources, _)) in cases.iter().enumerate() {
        for (value, register) in [0x1111_2222].iter().chain(*sources).zip(1..) {
            body += &format!("v_mov_b32 v{register}, {value:#x}; ");
        }
        body += &format!(
            "{instructions}; v_readfirstlane_b32 s61, v1; v_writelane_b32 v62, s61, {index}; "
        );
    }
    let results = cases
        .iter()
        .zip(lanes_after(arch, &(body + "v_mov_b32 v1, v62")));
    let wrong =
        results
            .filter(|(case, got)| case.2 != *got)
            .map(|((text, sources, expected), got)| {
                format!("{arch}: `{text}` on {sources:x?} gave {got:#x}, not {expected:#x}\n")
            });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong}");
}

/// Checks that `body` stops with a message that has `words` in it.
#[track_caller]
pub(crate) fn check_refused(arch: Arch, body: &str, words: &str) {
    let kernel = Kernel::assemble(arch, &body.replace("; ", "\n"));
    let outcome = kernel.run(&kernel.dispatch(1, arch.wave_size() as u32, &[0]));
    match outcome.map_err(|fault| fault.cause) {
        Err(Cause::Unsupported { what }) => assert!(what.contains(words), "{what}"),
        _ => panic!("`{body}` was not refused"),
    }
}

#[track_caller]
pub(crate) fn check_lanes(arch: Arch, instructions: &str, expected: impl Fn(u32) -> u32) {
    let expected: Vec<u32> = (0..arch.wave_size() as u32).map(expected).collect();
    assert_eq!(
        lanes_after(arch, &format!("v_mov_b32 v1, 99; {instructions}")),
        expected,
        "{instructions}"
    );
}

pub(crate) fn f(value: f32) -> u32 {
    value.to_bits()
}

pub(crate) fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub(crate) fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word))
        .collect()
}

/// SplitMix64, so that a seed means the same on every machine.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

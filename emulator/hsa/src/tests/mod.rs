//! Drives the exported functions as HIP does, with kernels compiled by clang.
//!
//! Each test starts platforms of its own. The functions act on the one that the thread last entered.

#![allow(unsafe_code, reason = "calls the C interface")]
#![allow(
    clashing_extern_declarations,
    reason = "handles and pointers are declared as integers"
)]

mod memory;
mod platforms;
mod queues;

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use crate::platform::Starter;
use crate::status::Status;

const CPU: u64 = 1;
const GPU: u64 = 2;
const HOST_FINE_POOL: u64 = CPU << 8 | 1;
const GPU_COARSE_POOL: u64 = GPU << 8;
const EQUAL: u32 = 0;
const LESS: u32 = 2;
const MINUTE: u64 = 60_000_000_000;
const QUEUE_SIZE: u64 = 64;

// The tests pass valid handles and addresses, which is all that these need.
unsafe extern "C" {
    safe fn hsa_amd_memory_pool_allocate(
        pool: u64,
        size: u64,
        flags: u32,
        address: &mut u64,
    ) -> Status;
    safe fn hsa_amd_memory_pool_free(address: u64) -> Status;
    safe fn hsa_amd_memory_lock(
        address: u64,
        size: u64,
        agents: Option<&u64>,
        count: i32,
        on_device: &mut u64,
    ) -> Status;
    safe fn hsa_amd_memory_lock_to_pool(
        address: u64,
        size: u64,
        agents: u64,
        count: i32,
        pool: u64,
        flags: u32,
        on_device: &mut u64,
    ) -> Status;
    safe fn hsa_amd_agents_allow_access(
        count: u32,
        agents: Option<&u64>,
        flags: u64,
        address: u64,
    ) -> Status;
    safe fn hsa_amd_ipc_memory_create(address: u64, size: u64, handle: &mut [u64; 4]) -> Status;
    safe fn hsa_amd_vmem_address_reserve(
        address: &mut u64,
        size: u64,
        hint: u64,
        flags: u64,
    ) -> Status;
    safe fn hsa_amd_vmem_handle_create(
        pool: u64,
        size: u64,
        kind: u32,
        flags: u64,
        handle: &mut u64,
    ) -> Status;
    safe fn hsa_amd_vmem_map(
        address: u64,
        size: u64,
        offset: u64,
        handle: u64,
        flags: u64,
    ) -> Status;
    safe fn hsa_amd_vmem_set_access(
        address: u64,
        size: u64,
        access: &[u64; 2],
        count: usize,
    ) -> Status;
    safe fn hsa_executable_freeze(executable: u64, options: u64) -> Status;
    safe fn hsa_amd_memory_unlock(address: u64) -> Status;
    safe fn hsa_amd_pointer_info(
        address: u64,
        info: &mut [u64; 7],
        allocate: u64,
        count: u64,
        agents: u64,
    ) -> Status;
    safe fn hsa_memory_copy(to: u64, from: u64, size: u64) -> Status;
    safe fn hsa_amd_memory_async_copy(
        to: u64,
        to_agent: u64,
        from: u64,
        from_agent: u64,
        size: u64,
        count: u32,
        after: Option<&u64>,
        done: u64,
    ) -> Status;
    safe fn hsa_signal_create(value: i64, count: u32, consumers: u64, signal: &mut u64) -> Status;
    safe fn hsa_signal_store_screlease(signal: u64, value: i64);
    safe fn hsa_signal_wait_scacquire(
        signal: u64,
        condition: u32,
        value: i64,
        timeout: u64,
        hint: u32,
    ) -> i64;
    safe fn hsa_amd_signal_async_handler(
        signal: u64,
        condition: u32,
        value: i64,
        handler: extern "C" fn(i64, u64) -> bool,
        data: u64,
    ) -> Status;
    safe fn hsa_queue_create(
        agent: u64,
        size: u32,
        kind: u32,
        on_error: extern "C" fn(u32, u64, u64),
        data: u64,
        private: u32,
        group: u32,
        queue: &mut u64,
    ) -> Status;
    safe fn hsa_queue_add_write_index_screlease(queue: u64, count: u64) -> u64;
    safe fn hsa_queue_load_read_index_scacquire(queue: u64) -> u64;
    safe fn hsa_code_object_reader_create_from_memory(
        file: *const u8,
        size: usize,
        reader: &mut u64,
    ) -> Status;
    safe fn hsa_executable_create_alt(
        profile: u32,
        rounding: u32,
        options: u64,
        executable: &mut u64,
    ) -> Status;
    safe fn hsa_executable_load_agent_code_object(
        executable: u64,
        agent: u64,
        reader: u64,
        options: u64,
        loaded: &mut u64,
    ) -> Status;
    safe fn hsa_executable_get_symbol_by_name(
        executable: u64,
        name: *const c_char,
        agent: u64,
        symbol: &mut u64,
    ) -> Status;
    safe fn hsa_executable_symbol_get_info(symbol: u64, attribute: u32, value: &mut u64) -> Status;
    safe fn hsa_system_get_major_extension_table(
        extension: u16,
        major: u16,
        size: usize,
        table: &mut [usize; 6],
    ) -> Status;
    safe fn hsa_iterate_agents(visitor: Visitor, found: &mut Handles) -> Status;
    safe fn hsa_agent_iterate_isas(agent: u64, visitor: Visitor, found: &mut Handles) -> Status;
    safe fn hsa_agent_get_info(agent: u64, attribute: u32, value: &mut u64) -> Status;
    safe fn hsa_isa_get_info_alt(isa: u64, attribute: u32, value: &mut [u8; 64]) -> Status;
    safe fn hsa_amd_memory_pool_get_info(pool: u64, attribute: u32, value: &mut u64) -> Status;
    safe fn hsa_amd_vmem_unmap(address: u64, size: u64) -> Status;
    safe fn hsa_amd_vmem_address_free(address: u64, size: u64) -> Status;
    safe fn hsa_amd_register_system_event_handler(
        handler: extern "C" fn(&[u64; 4], u64) -> u32,
        data: u64,
    ) -> Status;
}

/// Zeros follow the last.
type Handles = [u64; 8];
type Visitor = extern "C" fn(u64, &mut Handles) -> Status;

thread_local! {
    static ENTERED: Cell<Option<&'static Starter>> = const { Cell::new(None) };
}

pub(crate) fn starter() -> &'static Starter {
    ENTERED.get().expect("the test has started no platform")
}

/// Enters a new platform, which sees only these variables.
fn start(variables: &[(&str, &str)]) -> &'static Starter {
    let variables = Vec::from_iter(
        variables
            .iter()
            .map(|&(name, value)| (name.to_owned(), value.to_owned())),
    );
    let environment =
        move |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.clone().into());
    ENTERED.set(Some(Box::leak(Box::new(Starter::new(Box::new(
        environment,
    ))))));
    starter()
}

/// A signal for a callback to set, on whatever thread it runs.
struct Mailbox(&'static Starter, u64);

impl Mailbox {
    /// Returns the callback's data.
    fn for_signal(signal: u64) -> u64 {
        Box::into_raw(Box::new(Self(starter(), signal))) as u64
    }

    fn post(data: u64, value: i64) {
        // SAFETY: `for_signal` made it, and it is never freed.
        let Self(starter, signal) = unsafe { &*(data as *const Self) };
        ENTERED.set(Some(starter));
        hsa_signal_store_screlease(*signal, value);
    }
}

/// The result that a successful call stores.
#[track_caller]
fn result_of(call: impl FnOnce(&mut u64) -> Status) -> u64 {
    let mut result = 0;
    assert_eq!(call(&mut result), Status::SUCCESS);
    result
}

fn signal(value: i64) -> u64 {
    result_of(|signal| hsa_signal_create(value, 0, 0, signal))
}

fn wait_for(signal: u64, value: i64) {
    assert_eq!(
        hsa_signal_wait_scacquire(signal, EQUAL, value, MINUTE, 0),
        value
    );
}

fn allocate(size: u64) -> u64 {
    result_of(|address| hsa_amd_memory_pool_allocate(GPU_COARSE_POOL, size, 0, address))
}

fn read(address: u64) -> u64 {
    result_of(|word| hsa_memory_copy(std::ptr::from_mut(word) as u64, address, 8))
}

fn write(address: u64, words: &[u64]) {
    assert_eq!(
        hsa_memory_copy(address, words.as_ptr() as u64, size_of_val(words) as u64),
        Status::SUCCESS
    );
}

/// Returns the descriptor of a kernel that has `body` and the argument `unsigned long *word`.
fn load(body: &str) -> u64 {
    let folder = tempfile::tempdir().unwrap();
    let source = format!("__attribute__((amdgpu_kernel)) void k(unsigned long *word) {{ {body} }}");
    std::fs::write(folder.path().join("k.c"), source).unwrap();
    let arch = starter().start(0).topology.model.arch;
    let options =
        format!("--target=amdgcn-amd-amdhsa -mcpu={arch} -nogpulib -fno-lto -O2 k.c -o k.co");
    let clang = Command::new("clang-22")
        .args(options.split(' '))
        .current_dir(&folder)
        .status();
    assert!(clang.expect("clang-22 is needed").success());
    let file = std::fs::read(folder.path().join("k.co")).unwrap();

    let reader = result_of(|reader| {
        hsa_code_object_reader_create_from_memory(file.as_ptr(), file.len(), reader)
    });
    let executable = result_of(|executable| hsa_executable_create_alt(0, 0, 0, executable));
    result_of(|loaded| hsa_executable_load_agent_code_object(executable, GPU, reader, 0, loaded));
    let freeze = || hsa_executable_freeze(executable, 0);
    assert_eq!(
        [freeze(), freeze()],
        [Status::SUCCESS, Status::FROZEN_EXECUTABLE]
    );
    let find = |name: &CStr, symbol: &mut u64| {
        hsa_executable_get_symbol_by_name(executable, name.as_ptr(), 0, symbol)
    };
    assert_eq!(find(c"absent", &mut 0), Status::INVALID_SYMBOL_NAME);
    let symbol = result_of(|symbol| find(c"k.kd", symbol));
    result_of(|address| hsa_executable_symbol_get_info(symbol, 22, address))
}

struct Queue {
    gpu: u64,
    address: u64,
    /// A signal that takes the status given to the error callback.
    error: u64,
}

impl Queue {
    fn new() -> Self {
        Self::on(GPU)
    }

    fn on(gpu: u64) -> Self {
        extern "C" fn on_error(status: u32, _queue: u64, error: u64) {
            Mailbox::post(error, status.into());
        }
        let error = signal(0);
        Self {
            address: result_of(|queue| {
                hsa_queue_create(
                    gpu,
                    QUEUE_SIZE as u32,
                    0,
                    on_error,
                    Mailbox::for_signal(error),
                    0,
                    0,
                    queue,
                )
            }),
            error,
            gpu,
        }
    }

    fn slot(&self, index: u64) -> u64 {
        read(self.address + 8) + index % QUEUE_SIZE * 64
    }

    /// Returns the packet's index and its completion signal.
    fn write(&self, kind: u16, mut packet: [u64; 8]) -> (u64, u64) {
        let index = hsa_queue_add_write_index_screlease(self.address, 1);
        (packet[0], packet[7]) = (packet[0] | 1, signal(1));
        write(self.slot(index), &packet);
        // SAFETY: the slot is in the ring of a queue that is never destroyed.
        unsafe { AtomicU16::from_ptr(self.slot(index) as _) }.store(kind, Ordering::Release);
        (index, packet[7])
    }

    fn ring(&self, (index, completion): (u64, u64)) -> u64 {
        hsa_signal_store_screlease(read(self.address + 16), index as i64);
        completion
    }

    fn write_launch(&self, kernel: u64, argument: u64) -> (u64, u64) {
        let kernarg = allocate(8);
        assert_eq!(
            hsa_amd_agents_allow_access(1, Some(&self.gpu), 0, kernarg),
            Status::SUCCESS
        );
        write(kernarg, &[argument]);
        self.write(
            2,
            [
                1 << 32 | 1 << 48,
                1 | 1 << 32,
                1 | 1 << 32,
                0,
                kernel,
                kernarg,
                0,
                0,
            ],
        )
    }

    fn launch(&self, kernel: u64, argument: u64) -> u64 {
        self.ring(self.write_launch(kernel, argument))
    }
}

#[test]
fn the_loader_table_is_cut_to_the_callers_size() {
    start(&[]);
    let mut table = [0; 6];
    assert_eq!(
        hsa_system_get_major_extension_table(0x201, 1, 24, &mut table),
        Status::SUCCESS
    );
    assert_eq!(
        table.map(|function| function != 0),
        [true, true, true, false, false, false]
    );
}

//! Allocations, and who has access to them.

use std::sync::atomic::AtomicU64;

use super::*;

const STORE: &str = "*word = 7;";
const LOAD: &str = "*(volatile unsigned long *)word;";

/// Whether the kernel makes a page fault when it is given this address.
fn faults_on(gpu: u64, kernel: u64, address: u64) -> bool {
    extern "C" fn on_event(event: &[u64; 4], done: u64) -> u32 {
        Mailbox::post(done, -(event[2] as i64));
        0
    }
    let queue = Queue::on(gpu);
    let launch = queue.write_launch(kernel, address);
    let registered = hsa_amd_register_system_event_handler(on_event, Mailbox::for_signal(launch.1));
    assert_eq!(registered, Status::SUCCESS);
    let faulted_at = -hsa_signal_wait_scacquire(queue.ring(launch), LESS, 1, MINUTE, 0);
    assert!(
        [0, address].contains(&(faulted_at as u64)),
        "{faulted_at:#x}"
    );
    faulted_at != 0
}

fn faults(kernel: u64, address: u64) -> bool {
    faults_on(GPU, kernel, address)
}

#[test]
fn host_memory_is_open_only_to_the_agents_that_have_it_locked() {
    static ON_HOST: AtomicU64 = AtomicU64::new(0);
    start(&[]);
    let store = load(STORE);
    let address = ON_HOST.as_ptr() as u64;
    let lock = |agent| result_of(|result| hsa_amd_memory_lock(address, 8, Some(&agent), 1, result));
    assert!(faults(store, lock(CPU)));
    assert!(!faults(store, lock(GPU)));
    assert_eq!(ON_HOST.load(Ordering::SeqCst), 7);
    assert_eq!(hsa_amd_memory_unlock(address), Status::SUCCESS);
    assert!(faults(store, address));
}

#[test]
fn kernels_and_copies_need_a_grant_for_the_hosts_pools() {
    start(&[]);
    let on_host = result_of(|address| hsa_amd_memory_pool_allocate(HOST_FINE_POOL, 8, 0, address));
    let (on_gpu, store) = (allocate(8), load(STORE));
    let copies = || {
        [
            hsa_memory_copy(on_gpu, on_host, 8),
            hsa_amd_memory_async_copy(on_host, CPU, on_gpu, GPU, 8, 0, None, signal(1)),
        ]
    };
    assert!(faults(store, on_host));
    assert_eq!(copies(), [Status::ERROR; 2]);
    assert_eq!(
        hsa_amd_agents_allow_access(1, Some(&GPU), 0, on_host),
        Status::SUCCESS
    );
    assert!(!faults(store, on_host));
    assert_eq!(copies(), [Status::SUCCESS; 2]);
    assert_eq!(read(on_gpu), 7);
}

#[test]
fn a_mapping_allows_what_was_last_set_for_the_gpu() {
    start(&[]);
    let address = result_of(|address| hsa_amd_vmem_address_reserve(address, 4096, 0, 0));
    let memory =
        result_of(|handle| hsa_amd_vmem_handle_create(GPU_COARSE_POOL, 4096, 1, 0, handle));
    assert_eq!(
        hsa_amd_vmem_map(address, 4096, 0, memory, 0),
        Status::SUCCESS
    );
    let kernels = [LOAD, STORE].map(load);
    let (none, read, read_write) = (0, 1, 3);
    for (access, expected) in [
        ([read_write, CPU], [true, true]),
        ([read, GPU], [false, true]),
        ([read_write, GPU], [false, false]),
        ([none, CPU], [false, false]),
        ([none, GPU], [true, true]),
    ] {
        assert_eq!(
            hsa_amd_vmem_set_access(address, 4096, &access, 1),
            Status::SUCCESS
        );
        assert_eq!(
            kernels.map(|kernel| faults(kernel, address)),
            expected,
            "{access:?}"
        );
    }
}

#[test]
fn arguments_that_rocr_refuses_are_refused() {
    start(&[]);
    let (block, nobody, done) = (allocate(100), 99, signal(1));
    let invalid = [
        hsa_amd_agents_allow_access(0, Some(&GPU), 0, block),
        hsa_amd_agents_allow_access(1, None, 0, block),
        hsa_amd_agents_allow_access(1, Some(&GPU), 8, block),
        hsa_amd_agents_allow_access(1, Some(&GPU), 0, block + 8),
        hsa_amd_memory_lock(block, 8, Some(&GPU), 0, &mut 0),
        hsa_amd_memory_lock_to_pool(block, 8, 0, 0, HOST_FINE_POOL, 1, &mut 0),
        hsa_amd_memory_async_copy(0, GPU, block, GPU, 8, 0, None, done),
        hsa_amd_memory_async_copy(block, GPU, block, GPU, 8, 0, Some(&done), done),
        hsa_amd_ipc_memory_create(block, 96, &mut [0; 4]),
        hsa_amd_vmem_handle_create(GPU_COARSE_POOL, 4096, 2, 0, &mut 0),
    ];
    assert_eq!(invalid, [Status::INVALID_ARGUMENT; 10]);
    let no_agent = [
        hsa_amd_agents_allow_access(1, Some(&nobody), 0, block),
        hsa_amd_memory_async_copy(block, nobody, block, GPU, 8, 0, None, done),
    ];
    assert_eq!(no_agent, [Status::INVALID_AGENT; 2]);
    let no_pool = [
        hsa_amd_memory_pool_allocate(nobody, 8, 0, &mut 0),
        hsa_amd_memory_lock_to_pool(block, 8, 0, 0, GPU_COARSE_POOL, 0, &mut 0),
    ];
    assert_eq!(no_pool, [Status::INVALID_MEMORY_POOL; 2]);
}

#[test]
fn allocations_are_described_and_bad_ones_refused() {
    start(&[]);
    let address = allocate(1000);
    let mut info = [56, 0, 0, 0, 0, 0, 0];
    assert_eq!(
        hsa_amd_pointer_info(address + 999, &mut info, 0, 0, 0),
        Status::SUCCESS
    );
    assert_eq!(info, [56 | 1 << 32, address, address, 1000, 0, GPU, 4]);
    assert_eq!(
        hsa_amd_memory_pool_free(address + 8),
        Status::INVALID_ALLOCATION
    );
    assert_eq!(hsa_amd_memory_pool_free(address), Status::SUCCESS);
    let refusal = |size| hsa_amd_memory_pool_allocate(GPU_COARSE_POOL, size, 0, &mut 0);
    assert_eq!(
        [refusal(0), refusal(u64::MAX)],
        [Status::INVALID_ARGUMENT, Status::INVALID_ALLOCATION]
    );
}

#[test]
fn a_second_gpu_needs_a_grant_for_the_firsts_memory() {
    start(&[("HIPSAN_EMULATOR_GPUS", "2")]);
    let (peer, word, store) = (GPU + 1, allocate(8), load(STORE));
    assert!(faults_on(peer, store, word));
    assert_eq!(
        hsa_amd_agents_allow_access(1, Some(&peer), 0, word),
        Status::SUCCESS
    );
    assert!(!faults_on(peer, store, word));
    assert_eq!(read(word), 7);
}

#[test]
fn with_xnack_a_kernel_reaches_memory_that_is_not_locked() {
    static ON_HOST: AtomicU64 = AtomicU64::new(0);
    for (xnack, expected) in [("0", true), ("1", false)] {
        start(&[("HSA_XNACK", xnack)]);
        assert_eq!(faults(load(STORE), ON_HOST.as_ptr() as u64), expected);
    }
    assert_eq!(ON_HOST.load(Ordering::SeqCst), 7);
}

#[test]
fn only_whole_mappings_inside_their_reservation_come_and_go() {
    const PAGE: u64 = 4096;
    start(&[]);
    let first = result_of(|address| hsa_amd_vmem_address_reserve(address, 3 * PAGE, 0, 0));
    let memory = result_of(|it| hsa_amd_vmem_handle_create(GPU_COARSE_POOL, 2 * PAGE, 1, 0, it));
    let map = |page, pages, from| {
        hsa_amd_vmem_map(first + page * PAGE, pages * PAGE, from * PAGE, memory, 0)
    };
    let unmap = |page, pages| hsa_amd_vmem_unmap(first + page * PAGE, pages * PAGE);
    let free = || hsa_amd_vmem_address_free(first, 3 * PAGE);
    assert_eq!([map(2, 2, 0), map(0, 2, 1)], [Status::INVALID_ARGUMENT; 2]);
    assert_eq!([map(0, 2, 0), map(2, 1, 1)], [Status::SUCCESS; 2]);
    write(first + PAGE, &[5]);
    assert_eq!(read(first + 2 * PAGE), 5);
    assert_eq!([map(1, 1, 0), unmap(0, 1)], [Status::INVALID_ARGUMENT; 2]);
    assert_eq!(
        [unmap(1, 1), unmap(3, 1), free()],
        [Status::INVALID_ALLOCATION; 3]
    );
    assert_eq!([unmap(0, 3), free()], [Status::SUCCESS; 2]);
}

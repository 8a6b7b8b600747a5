//! Queues and signals.

use std::sync::atomic::AtomicU32;

use super::*;

#[test]
fn a_kernel_sees_its_packet_in_the_ring_as_the_ring_wraps() {
    start(&[]);
    let (queue, word) = (Queue::new(), allocate(8));
    let kernel = load("*word = (unsigned long)__builtin_amdgcn_dispatch_ptr();");
    for index in 0..2 * QUEUE_SIZE {
        wait_for(queue.launch(kernel, word), 0);
        assert_eq!(read(word), queue.slot(index));
        assert_eq!(
            hsa_queue_load_read_index_scacquire(queue.address),
            index + 1
        );
    }
}

#[test]
fn packets_wait_for_their_doorbell() {
    start(&[]);
    let (queue, word, kernel) = (Queue::new(), allocate(8), load("*word = 1;"));
    let (first, second) = (
        queue.write_launch(kernel, word),
        queue.write_launch(kernel, word),
    );
    wait_for(queue.ring(first), 0);
    assert_eq!(
        hsa_signal_wait_scacquire(second.1, EQUAL, 0, 50_000_000, 0),
        1
    );
    wait_for(queue.ring(second), 0);
}

#[test]
fn the_host_and_other_queues_go_on_while_one_is_blocked() {
    start(&[]);
    let (spinning, waiting, word) = (Queue::new(), Queue::new(), allocate(8));
    let spin = spinning.launch(
        load("while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != 5) {} *word = 6;"),
        word,
    );
    let barrier = waiting.ring(waiting.write(3, [0, spin, 0, 0, 0, 0, 0, 0]));
    let (copy, copied) = (allocate(8), signal(1));
    assert_eq!(
        hsa_amd_memory_async_copy(copy, GPU, word, GPU, 8, 1, Some(&barrier), copied),
        Status::SUCCESS
    );
    write(word, &[5]);
    wait_for(copied, 0);
    assert_eq!(read(copy), 6);
}

#[test]
fn traps_and_unknown_instructions_reach_the_error_callback() {
    start(&[]);
    for (body, status) in [
        ("__builtin_trap();", 0x1016),
        ("__asm__ volatile(\"s_setkill 1\");", 42),
    ] {
        let queue = Queue::new();
        queue.launch(load(body), 0);
        wait_for(queue.error, status);
    }
}

#[test]
fn a_handler_runs_again_while_it_returns_true() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handler(_value: i64, done: u64) -> bool {
        let calls = CALLS.fetch_add(1, Ordering::SeqCst) + 1;
        Mailbox::post(done, calls.into());
        calls < 3
    }
    start(&[]);
    let (trigger, done) = (signal(1), signal(0));
    assert_eq!(
        hsa_amd_signal_async_handler(trigger, EQUAL, 0, handler, Mailbox::for_signal(done)),
        Status::SUCCESS
    );
    hsa_signal_store_screlease(trigger, 0);
    assert_eq!(hsa_signal_wait_scacquire(done, EQUAL, 3, MINUTE, 0), 3);
}

#[test]
fn the_end_of_a_process_waits_for_a_handler_that_is_due() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handler(_value: i64, _: u64) -> bool {
        std::thread::sleep(std::time::Duration::from_millis(20));
        CALLS.fetch_add(1, Ordering::SeqCst);
        false
    }
    let platform = start(&[]).start(0);
    for trigger in [signal(0), signal(1)] {
        assert_eq!(
            hsa_amd_signal_async_handler(trigger, EQUAL, 0, handler, 0),
            Status::SUCCESS
        );
    }
    platform.signals.wait_for_handlers();
    assert_eq!(CALLS.load(Ordering::SeqCst), 1);
}

#[test]
fn queues_that_rocr_refuses_are_refused() {
    extern "C" fn on_error(_status: u32, _queue: u64, _data: u64) {}
    start(&[]);
    for (agent, size, kind, status) in [
        (GPU, 32, 0, Status::INVALID_ARGUMENT),
        (GPU, 96, 0, Status::INVALID_ARGUMENT),
        (GPU, 64, 3, Status::INVALID_ARGUMENT),
        (GPU, 1 << 20, 0, Status::OUT_OF_RESOURCES),
        (CPU, 64, 0, Status::INVALID_QUEUE_CREATION),
    ] {
        assert_eq!(
            hsa_queue_create(agent, size, kind, on_error, 0, 0, 0, &mut 0),
            status
        );
    }
}

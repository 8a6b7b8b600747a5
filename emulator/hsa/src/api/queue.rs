//! Creating queues, and their read and write indices.

use std::sync::atomic::Ordering;

use super::signal::orders;
use super::{Out, UserData, platform};
use crate::execution::{ErrorCallback, QueueHeader};
use crate::status::{Outcome, Status};
use crate::topology::AgentHandle;

orders!(hsa_queue_load_read_index_relaxed | hsa_queue_load_read_index_scacquire => (queue: &QueueHeader) -> u64 {
    queue.read_index.load(Ordering::Acquire)
});

orders!(hsa_queue_load_write_index_relaxed | hsa_queue_load_write_index_scacquire => (queue: &QueueHeader) -> u64 {
    queue.write_index.load(Ordering::Acquire)
});

orders!(hsa_queue_add_write_index_relaxed | hsa_queue_add_write_index_screlease | hsa_queue_add_write_index_scacq_screl =>
    (queue: &QueueHeader, count: u64) -> u64 {
    queue.write_index.fetch_add(count, Ordering::AcqRel)
});

type OnError = Option<extern "C" fn(Status, u64, UserData)>;

/// `hsa_amd_queue_create_desc_t`, as it is for a compute queue.
#[repr(C)]
struct Description {
    version: u16,
    _flags: u16,
    engine: u8,
    bytes: u32,
    _priority: u32,
    on_error: OnError,
    data: UserData,
    queue: u64,
    _unit_mask: usize,
    kind: u32,
    _rest: [u32; 11],
}

fn create(
    agent: AgentHandle,
    size: u32,
    kind: u32,
    on_error: OnError,
    data: UserData,
) -> Outcome<u64> {
    let on_error = on_error.map(|callback| {
        Box::new(move |status, queue| callback(status, queue, data)) as ErrorCallback
    });
    platform()
        .execution
        .queues
        .create(platform().topology.agent(agent)?, size, kind, on_error)
}

impl Description {
    fn create(&mut self, agent: AgentHandle) -> Outcome {
        const PACKET_SIZE: u32 = 64;
        self.queue = 0;
        if (self.version, self.engine) != (1, 0) || !self.bytes.is_multiple_of(PACKET_SIZE) {
            return Err(Status::INVALID_ARGUMENT);
        }
        self.queue = create(
            agent,
            self.bytes / PACKET_SIZE,
            self.kind,
            self.on_error,
            self.data,
        )?;
        Ok(())
    }
}

export! {
    fn hsa_queue_create(
        agent: AgentHandle, size: u32, kind: u32, on_error: OnError, data: UserData,
        _private_size: u32, _group_size: u32, queue: Out,
    ) {
        queue.put(create(agent, size, kind, on_error, data)?)
    }

    fn hsa_amd_queue_create(agent: AgentHandle, descriptions: *mut Description, count: u32) {
        if descriptions.is_null() || count == 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller passes `count` of them.
        let descriptions = unsafe { std::slice::from_raw_parts_mut(descriptions, count as usize) };
        // One that fails does not stop the others.
        let outcomes: Vec<_> = descriptions.iter_mut().map(|it| it.create(agent)).collect();
        outcomes.into_iter().collect()
    }

    fn hsa_queue_destroy(queue: u64) {
        platform().execution.queues.destroy(queue)
    }

    // Priorities and compute unit masks affect only speed.
    fn hsa_amd_queue_set_priority(_queue: u64, _priority: u32) {
        Ok(())
    }

    fn hsa_amd_queue_cu_set_mask(_queue: u64, _count: u32, _mask: usize) {
        Ok(())
    }
}

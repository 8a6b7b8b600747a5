//! AQL queues. Each has a thread that executes its packets in order.

use std::ops::{Range, RangeInclusive};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use hipsan_machine::Dispatch;

use super::Resources;
use super::activity::Activity;
use super::kernels::Kernels;
use super::ring::{DispatchPacket, Packet, Ring};
use crate::clock::Clock;
use crate::os::reset_float_modes;
use crate::signals::{Signal, Signals};
use crate::status::{Outcome, Status};
use crate::topology::Agent;
use crate::{client, lock};

/// In packets.
pub(crate) const QUEUE_SIZES: RangeInclusive<u32> = 64..=4096;
/// The last of `hsa_queue_type_t`.
const KIND_COOPERATIVE: u32 = 2;
/// How often to look at memory that can change without anyone being notified.
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// How long a kernel is left lying that nothing waits for yet. On a GPU, a host that forgets to wait
/// is faster than its kernel, but here the scheduler may run the queue's thread first.
const LATENCY: Duration = Duration::from_millis(2);

/// Is told the error and the queue's address when a queue stops.
pub(crate) type ErrorCallback = Box<dyn Fn(Status, u64) + Send + Sync>;

struct Queue {
    agent: Agent,
    ring: Ring,
    on_error: Option<ErrorCallback>,
    destroyed: AtomicBool,
    /// How many packets it has executed.
    executed: AtomicU64,
    activity: Arc<Activity>,
    signals: Arc<Signals>,
    kernels: Arc<Kernels>,
    clock: Clock,
}

pub(crate) struct Queues {
    resources: Resources,
    kernels: Arc<Kernels>,
    activity: Arc<Activity>,
    live: Mutex<Vec<Arc<Queue>>>,
    next_id: AtomicU64,
}

impl Queues {
    pub(super) fn new(
        resources: &Resources,
        kernels: &Arc<Kernels>,
        activity: &Arc<Activity>,
    ) -> Self {
        Self {
            resources: resources.clone(),
            kernels: Arc::clone(kernels),
            activity: Arc::clone(activity),
            live: Mutex::default(),
            next_id: AtomicU64::new(0),
        }
    }

    /// Returns the address of the new queue's header.
    pub(crate) fn create(
        &self,
        agent: Agent,
        size: u32,
        kind: u32,
        on_error: Option<ErrorCallback>,
    ) -> Outcome<u64> {
        if !size.is_power_of_two() || size < *QUEUE_SIZES.start() || kind > KIND_COOPERATIVE {
            return Err(Status::INVALID_ARGUMENT);
        }
        if !agent.is_gpu() {
            return Err(Status::INVALID_QUEUE_CREATION);
        }
        if size > *QUEUE_SIZES.end() {
            return Err(Status::OUT_OF_RESOURCES);
        }
        let Resources {
            machine, signals, ..
        } = &self.resources;
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let ring = Ring::new(machine, signals, id, size, kind)?;
        let address = ring.address();
        let queue = Arc::new(Queue {
            agent,
            ring,
            on_error,
            destroyed: AtomicBool::new(false),
            executed: AtomicU64::new(0),
            activity: Arc::clone(&self.activity),
            signals: Arc::clone(signals),
            kernels: Arc::clone(&self.kernels),
            clock: self.resources.clock.clone(),
        });
        let processor = Arc::clone(&queue);
        let spawned = thread::Builder::new()
            .name("hipsan-queue".to_owned())
            .spawn(move || processor.serve());
        spawned.map_err(|_| Status::OUT_OF_RESOURCES)?;
        lock(&self.live).push(queue);
        Ok(address)
    }

    pub(crate) fn destroy(&self, address: u64) -> Outcome {
        let mut queues = lock(&self.live);
        let index = queues
            .iter()
            .position(|queue| queue.ring.address() == address)
            .ok_or(Status::INVALID_QUEUE)?;
        queues
            .swap_remove(index)
            .destroyed
            .store(true, Ordering::Release);
        self.resources.signals.changes.notify();
        Ok(())
    }

    /// See [`Table::catch_up`](hipsan_abi::stop::Table::catch_up).
    pub(crate) fn catch_up(&self, patience: Duration) -> bool {
        let (queues, changes) = (lock(&self.live).clone(), &self.resources.signals.changes);
        let is_empty = |queue: &Arc<Queue>| {
            queue.ring.doorbell.load() < queue.executed.load(Ordering::Acquire) as i64
                || queue.destroyed.load(Ordering::Acquire)
        };
        self.activity
            .catch_up(changes, patience, || queues.iter().all(is_empty))
    }

    /// Rings a doorbell.
    pub(crate) fn ring(&self, doorbell: &Signal, value: i64) {
        let rung = |queue: &&Arc<Queue>| queue.ring.doorbell.handle() == doorbell.handle();
        let queue = lock(&self.live).iter().find(rung).cloned();
        let Some(queue) = queue else { return };
        if queue.ring.is_dispatch(value as u64) {
            self.kernels.announce(queue.ring.address(), value as u64);
        }
        queue.signals.store(doorbell, value);
    }
}

impl Queue {
    /// Returns false if the queue was destroyed first.
    fn wait(&self, poll: Option<Duration>, ready: impl Fn() -> bool) -> bool {
        let destroyed = || self.destroyed.load(Ordering::Acquire);
        while !self
            .signals
            .changes
            .wait_until(poll, || destroyed() || ready())
        {}
        !destroyed()
    }

    fn serve(&self) {
        reset_float_modes();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.process_packets()));
        // As on a GPU, a queue executes nothing more after an error.
        if let Err(status) = outcome.unwrap_or_else(|_| Err(client::internal_error())) {
            self.fail(status);
        }
    }

    fn fail(&self, status: Status) {
        match &self.on_error {
            Some(callback) => callback(status, self.ring.address()),
            None => std::process::abort(),
        }
    }

    /// Returns when the kernel ran, or `None` if it failed, which has then been reported.
    fn run(&self, packet: &DispatchPacket, index: u64) -> Option<Range<u64>> {
        let dispatch = Dispatch {
            kernel_object: packet.kernel_object,
            kernarg: packet.kernarg,
            workgroup_size: packet.workgroup_size.map(u32::from),
            grid_size: packet.grid_size,
            private_segment_size: packet.private_segment_size,
            group_segment_size: packet.group_segment_size,
            packet: self.ring.slot(index),
            queue: self.ring.address(),
            id: index,
        };
        self.kernels
            .run(self.agent, &dispatch, |status| self.fail(status))
    }

    fn process_packets(&self) -> Outcome {
        for index in 0u64.. {
            if !self.wait(None, || self.ring.doorbell.load() >= index as i64)
                || !self.wait(Some(POLL_INTERVAL), || self.ring.is_written(index))
            {
                break;
            }
            let (packet, completion) = self.ring.read(index);
            if matches!(packet, Packet::Dispatch(_)) && completion.is_none() {
                // HIP waits for a kernel through a packet behind it.
                self.signals.changes.wait_until(Some(LATENCY), || {
                    self.ring.doorbell.load() > index as i64 || self.activity.is_awaited()
                });
            }
            let Some(times) = self.execute(packet, index)? else {
                break;
            };
            // Only now may the slot be reused: a running kernel reads its packet.
            self.ring.retire(index);
            self.executed.store(index + 1, Ordering::Release);
            self.activity.advance();
            match completion {
                Some(completion) => self.signals.complete(completion, times),
                None => self.signals.changes.notify(),
            }
        }
        Ok(())
    }

    /// Returns when the packet's work was done, or `None` if the queue is to stop with no more said.
    fn execute(&self, packet: Packet, index: u64) -> Outcome<Option<Range<u64>>> {
        let is_done = |signal: &&Signal| signal.load() == 0;
        let released = match packet {
            Packet::Dispatch(packet) => return Ok(self.run(&packet, index)),
            Packet::BarrierAnd(signals) => signals
                .iter()
                .all(|signal| self.wait(None, || is_done(signal))),
            Packet::BarrierOr(signals) => self.wait(None, || signals.iter().any(is_done)),
            Packet::BarrierValue {
                signal,
                reference,
                mask,
                condition,
            } => {
                let holds = |signal: &Signal| condition.holds(signal.load() & mask, reference);
                self.wait(Some(POLL_INTERVAL), || signal.is_none_or(holds))
            }
            Packet::Unknown => return Err(Status::INVALID_PACKET_FORMAT),
        };
        Ok(released.then(|| self.clock.now()).map(|now| now..now))
    }
}

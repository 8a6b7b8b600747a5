//! Holds each work back until what it touches is known, and all that it comes after has been judged.
//!
//! Works are then judged in an order in which they could have run, so the history needs only the last
//! access of each kind.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::work::{CallId, Effect, Footprint, Maker, Task, Work};
use crate::launches::Launch;

/// A launch that a call has made.
pub(crate) struct Dispatched {
    pub(super) launch: Arc<Launch>,
    /// All of its block of arguments.
    pub(super) arguments: Box<[u8]>,
    number: u64,
}

impl Dispatched {
    pub(crate) fn task(&self) -> Task {
        Task {
            maker: Maker::Kernel(Arc::clone(&self.launch)),
            effect: Effect::Footprint(self.number),
        }
    }
}

#[derive(Default)]
struct Call {
    dispatched: Vec<Dispatched>,
    /// Its works that wait, and itself until it has returned.
    unfinished: usize,
}

#[derive(Default)]
pub(crate) struct Schedule {
    calls: BTreeMap<CallId, Call>,
    pub(super) next_call: CallId,
    launches: u64,
    /// The number of the launch in each packet.
    running: FxHashMap<u64, u64>,
    ended: FxHashMap<u64, Footprint>,
    /// By track.
    waiting: Vec<VecDeque<(Arc<Work>, Effect)>>,
    judged: Clock,
}

impl Schedule {
    pub(crate) fn begin_call(&mut self) -> CallId {
        let id = self.next_call;
        self.next_call.0 += 1;
        self.calls.entry(id).or_default().unfinished = 1;
        id
    }

    /// Launches that it has not taken are forgotten.
    pub(crate) fn end_call(&mut self, id: CallId) {
        for Dispatched { number, .. } in self.take_dispatched(id) {
            self.running.retain(|_, running| *running != number);
            self.ended.remove(&number);
        }
        self.finish_part_of(id);
    }

    fn finish_part_of(&mut self, id: CallId) {
        if let Some(call) = self.calls.get_mut(&id) {
            call.unfinished -= 1;
            if call.unfinished == 0 {
                self.calls.remove(&id);
            }
        }
    }

    /// Whether all calls before this one have returned, and their works been judged.
    pub(super) fn has_reached(&self, id: CallId) -> bool {
        self.calls.range(..id).next().is_none()
    }

    /// Call it before the kernel can start.
    pub(crate) fn dispatch(
        &mut self,
        id: CallId,
        packet: u64,
        launch: Arc<Launch>,
        arguments: &[u8],
    ) {
        if let Some(call) = self.calls.get_mut(&id) {
            self.launches += 1;
            self.running.insert(packet, self.launches);
            call.dispatched.push(Dispatched {
                launch,
                arguments: arguments.into(),
                number: self.launches,
            });
        }
    }

    pub(crate) fn take_dispatched(&mut self, id: CallId) -> Vec<Dispatched> {
        let call = self.calls.get_mut(&id);
        call.map_or(Vec::new(), |call| std::mem::take(&mut call.dispatched))
    }

    pub(crate) fn end_launch(&mut self, packet: u64, footprint: Footprint) {
        if let Some(number) = self.running.remove(&packet) {
            self.ended.insert(number, footprint);
        }
    }

    pub(super) fn add(&mut self, work: Arc<Work>, effect: Effect) {
        self.calls.entry(work.call).or_default().unfinished += 1;
        let track = work.tick.track;
        if self.waiting.len() <= track {
            self.waiting.resize_with(track + 1, VecDeque::new);
        }
        self.waiting[track].push_back((work, effect));
    }

    /// The next work to judge. A launch comes with its footprint.
    pub(super) fn take_ready(&mut self) -> Option<(Arc<Work>, Effect, Option<Footprint>)> {
        let is_ready = |(work, effect): &mut (Arc<Work>, Effect)| {
            let mut before = work.clock.ticks().filter(|it| it.track != work.tick.track);
            !matches!(effect, Effect::Footprint(number) if !self.ended.contains_key(number))
                && before.all(|tick| self.judged.knows(tick))
        };
        let mut tracks = self.waiting.iter_mut();
        let (work, effect) = tracks.find_map(|track| track.pop_front_if(is_ready))?;
        let footprint = match effect {
            Effect::Footprint(number) => self.ended.remove(&number),
            _ => None,
        };
        self.judged.learn(work.tick);
        self.finish_part_of(work.call);
        Some((work, effect, footprint))
    }

    /// Of all that `host` knows, what every work that waits knows too. Nothing can race with that.
    pub(super) fn horizon(&self, host: &Clock) -> Clock {
        let mut horizon = host.clone();
        for (work, _) in self.waiting.iter().filter_map(VecDeque::front) {
            horizon.meet(&work.clock);
        }
        horizon.meet(&self.judged);
        horizon
    }
}

//! Finds queued works that touch the same bytes with no order between them, for `--check race`.
//!
//! ```text
//! produce<<<1, 64, 0, first>>>(keys);
//! consume<<<1, 64, 0, second>>>(keys, out);
//! ```
//!
//! Each launch gets a vector clock from `streams`, by HIP's rules and not by what the queues did. When
//! it has ended, the emulator gives its footprint, and `schedule` passes it on to `history`. There the
//! later of the two meets the other's access to `keys`, which its clock does not know. `suspects` keeps
//! the pair until no flag can explain it.
//!
//! `exposure` says where the host's own code could race with a work. All of this is plain data.

mod bytes;
mod clock;
mod exposure;
pub(crate) mod graphs;
mod history;
mod schedule;
mod streams;
mod suspects;
#[cfg(test)]
mod tests;
mod work;

use std::ops::Range;
use std::sync::Arc;

use self::bytes::Bytes;
pub(crate) use self::clock::Clock;
use self::clock::Tracks;
use self::exposure::Exposure;
use self::graphs::{Action, Graphs};
use self::history::History;
use self::schedule::Schedule;
pub(crate) use self::streams::StreamId;
use self::streams::Streams;
pub(crate) use self::suspects::Race;
use self::suspects::Suspects;
pub(crate) use self::work::{
    Access, CallId, Effect, Footprint, Maker, Task, Touch, Usage, WORD, Work,
};
use crate::objects::Objects;

#[derive(Default)]
pub(crate) struct Ordering {
    pub(crate) streams: Streams,
    pub(crate) schedule: Schedule,
    pub(crate) graphs: Graphs,
    pub(crate) exposure: Exposure,
    tracks: Tracks,
    history: History,
    suspects: Suspects,
}

impl Ordering {
    pub(crate) fn queue(&mut self, call: CallId, stream: StreamId, task: Task) -> Arc<Work> {
        let mut clock = self.streams.next_on(stream);
        let work = self.add(call, stream, &mut clock, task);
        self.streams.advance(stream, &clock);
        work
    }

    fn add(&mut self, call: CallId, stream: StreamId, clock: &mut Clock, task: Task) -> Arc<Work> {
        let work = Arc::new(Work {
            tick: self.tracks.extend(clock),
            clock: clock.clone(),
            stream: self.streams.identity(stream),
            call,
            maker: task.maker,
        });
        self.schedule.add(Arc::clone(&work), task.effect);
        work
    }

    /// Queues the launches that the call has made, one after the other.
    pub(crate) fn queue_launches(&mut self, call: CallId, stream: StreamId) {
        for launch in self.schedule.take_dispatched(call) {
            self.queue(call, stream, launch.task());
        }
    }

    /// The call has launched this executable graph. Gives its works, each with the starts of the
    /// [words](Task::words) that it writes.
    pub(crate) fn queue_graph(
        &mut self,
        call: CallId,
        stream: StreamId,
        graph: u64,
    ) -> Vec<(Arc<Work>, Vec<u64>)> {
        let launches = self.schedule.take_dispatched(call);
        let nodes = self
            .graphs
            .plans
            .entry(graph)
            .or_default()
            .replay(&launches);
        let (start, mut clocks, mut works) = (self.streams.next_on(stream), Vec::new(), Vec::new());
        let mut end = start.clone();
        for node in nodes {
            let mut clock = start.clone();
            node.after.iter().for_each(|&it| clock.join(&clocks[it]));
            match node.action {
                Action::Task(task) => {
                    let words = task.words().map(|it| it.start).collect();
                    works.push((self.add(call, stream, &mut clock, task), words));
                }
                Action::Record(event) => drop(self.streams.events.insert(event, clock.clone())),
                Action::Wait(event) => clock.join(&self.streams.of_event(event)),
                Action::Signal => self.publish(&clock),
                Action::Kernel(_) | Action::Nothing => {}
            }
            end.join(&clock);
            clocks.push(clock);
        }
        self.streams.advance(stream, &end);
        works
    }

    /// Somebody may hear, in a way that cannot be followed, that all of this is complete.
    pub(crate) fn publish(&mut self, clock: &Clock) {
        self.suspects.published.join(clock);
    }

    pub(crate) fn everything(&self) -> Clock {
        self.tracks.all.clone()
    }

    /// What the host's code cannot race with.
    pub(crate) fn known_to_host(&self) -> Clock {
        let mut known = self.streams.host.clone();
        known.join(&self.suspects.published);
        known
    }

    /// All works that have used an earlier block at these addresses have ended.
    pub(crate) fn renew(&mut self, block: Range<u64>) {
        self.history.forget(block);
    }

    /// An access that the host's code races with if it reads or writes these bytes now, and a byte of it.
    pub(crate) fn against_host(
        &self,
        bytes: Range<u64>,
        writes: bool,
    ) -> Option<(Arc<Access>, u64)> {
        let (known, usage) = (
            self.known_to_host(),
            if writes {
                Usage::WriteWord
            } else {
                Usage::ReadWord
            },
        );
        let mut unknown = self.history.unknown_to(&known, bytes);
        let found = unknown.find(|(access, _)| access.usage.conflicts(usage));
        found.map(|(access, address)| (Arc::clone(access), address))
    }

    /// Judges the works that are ready, and gives the races that stand. `is_last` waits for no flag.
    pub(crate) fn judge(&mut self, objects: &Objects, is_last: bool) -> Vec<Race> {
        while let Some((work, effect, footprint)) = self.schedule.take_ready() {
            self.suspects.start_work();
            if let Some(Footprint { sites, tiles }) = footprint {
                let accesses =
                    Vec::from_iter(sites.into_iter().map(|it| Access::of_site(&work, it)));
                for tile in &tiles {
                    if let Some(access) = accesses.get(tile.site as usize) {
                        self.touch(objects, tile.address, access, Bytes::new(&tile.bits));
                    }
                }
            }
            self.judge_call(objects, &work, effect);
            self.exposure.end_work();
        }
        if self.history.is_due_for_sweep() {
            self.history
                .sweep(&self.schedule.horizon(&self.streams.host));
        }
        self.suspects.take((!is_last).then_some(&self.schedule))
    }

    fn judge_call(&mut self, objects: &Objects, work: &Arc<Work>, effect: Effect) {
        match effect {
            Effect::Footprint(_) => {}
            Effect::Touches(touches) => {
                for Touch { usage, start, rows } in touches {
                    let access =
                        Access::of_call(work, usage, start..start.saturating_add(rows.length()));
                    for (tile, bytes) in rows.ranges(start).flat_map(Bytes::tiles_of) {
                        self.touch(objects, tile, &access, bytes);
                    }
                }
            }
            Effect::Whole(usage, block) => {
                let (access, next_call) = (
                    Access::of_call(work, usage, block.clone()),
                    self.schedule.next_call,
                );
                self.history
                    .touch_whole(block, Arc::clone(&access), &mut |old, address| {
                        self.suspects.meet(&access, old, address, next_call);
                    });
            }
        }
    }

    fn touch(&mut self, objects: &Objects, tile: u64, access: &Arc<Access>, bytes: Bytes) {
        if self.exposure.is_possible && self.exposure.is_hosts(objects, tile + bytes.first()) {
            // The host may poll it, at a time when its accesses cannot be seen.
            let may_be_flag = match access.usage {
                Usage::Update => !access.stays_on_device,
                Usage::WriteWord => matches!(access.work.maker, Maker::Kernel(_)),
                usage => usage == Usage::Raise,
            };
            if may_be_flag {
                self.publish(&access.work.clock);
            } else if access.usage != Usage::Poll {
                self.exposure
                    .add(tile, !access.usage.only_reads(), access.work.tick);
            }
        }
        let next_call = self.schedule.next_call;
        self.history
            .touch(tile, access, bytes, &mut |old, address| {
                self.suspects.meet(access, old, address, next_call);
            });
    }
}

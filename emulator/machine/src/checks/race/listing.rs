//! Stamps an access, and offers it to the ledgers.

use hipsan_abi::checks::Act;
use hipsan_abi::footprint::Manner;
use hipsan_abi::side_table::Tag;
use rustc_hash::FxHashMap;

use super::global::{stripe_of, stripes_of_lanes};
use super::issues::{Issue, Issues};
use super::ledger::{Reader, Visit};
use super::local::PutAside;
use super::runs::{LEDGER_PAGE, Run, Runs, Spacing};
use super::shadow::{Kind, Stamp};
use super::shared::{Site, SiteKey};
use super::store::{Offer, Store, refuse};
use super::{Class, Race, returns_result};
use crate::checks::checker::Position;
use crate::execute::{Brief, Event};
use crate::lanes::{LANES, low_bits};
use crate::lock;
use crate::memory::{Data, Space};

const RECENT_SITES: usize = 64;

#[derive(Clone, Copy, Default)]
struct KnownSite {
    key: SiteKey,
    number: u16,
    /// The stamp and the number of its last issue to global memory, so that a loop makes few.
    last_issue: Option<(Stamp, usize)>,
}

/// The sites that a workgroup has asked the launch about.
pub(super) struct KnownSites {
    /// By their instructions' addresses.
    recent: Box<[KnownSite; RECENT_SITES]>,
    all: FxHashMap<SiteKey, u16>,
}

impl Default for KnownSites {
    fn default() -> Self {
        Self {
            recent: Box::new([KnownSite::default(); _]),
            all: FxHashMap::default(),
        }
    }
}

impl KnownSites {
    #[inline(always)]
    fn key(at: &Position, stride: u8, class: Class) -> SiteKey {
        let role = class.role.map_or(0, |it| it as u64);
        // An address leaves these bits clear.
        let variant = u64::from(stride) << 8 | role << 4 | class.manner as u64;
        [at.pc | variant << 48, at.context()]
    }

    #[cold]
    fn look_up(&self, instruction: u64, context: u64) -> Option<u16> {
        self.all.get(&[instruction, context]).copied()
    }

    /// Gives its place in `recent`.
    #[inline(always)]
    fn find(&mut self, key: SiteKey) -> Option<usize> {
        let place = (key[0] / 8) as usize % RECENT_SITES;
        let [instruction, context] = self.recent[place].key;
        if (instruction ^ key[0]) | (context ^ key[1]) != 0 {
            self.recent[place] = KnownSite {
                key,
                number: self.look_up(key[0], key[1])?,
                last_issue: None,
            };
        }
        Some(place)
    }
}

/// The access as an [`Offer::Words`], if it is one.
#[inline(always)]
fn row_of(brief: &Brief<'_>, space: Space, spacing: Spacing) -> Option<Run> {
    let &Brief {
        shape, lanes, size, ..
    } = brief;
    let (step, first_lane) = (u64::from(shape.step?), lanes.trailing_zeros() as usize);
    let (address, count) = (
        space.flat(brief.first()),
        (lanes >> first_lane).trailing_ones(),
    );
    let is_ramp = step == spacing.stride.into()
        && step <= size as u64
        && address & step.wrapping_sub(1) == 0
        && lanes >> first_lane == low_bits(count);
    let count = if is_ramp { count.into() } else { 1 };
    let fits = address % LEDGER_PAGE + (count - 1) * step + size as u64 <= LEDGER_PAGE;
    let run = Run {
        address,
        first_lane,
        count,
        spacing,
    };
    ((step == 0 || is_ramp) && shape.is_aligned && size.is_multiple_of(4) && fits).then_some(run)
}

impl Race<'_> {
    #[cold]
    fn learn_site(
        &mut self,
        key: SiteKey,
        at: &Position,
        event: &Event<'_>,
        stride: u8,
        class: Class,
    ) {
        let (sites, numbers) = &mut *lock(&self.shared.sites);
        let number = *numbers.entry(key).or_insert_with(|| {
            if sites.len() == Stamp::SITES {
                return 0;
            }
            sites.push(Site {
                stack: at.stack(),
                size: event.access.size as u64,
                stride: stride.into(),
                act: Some(event.act()),
                role: class.role,
                manner: class.manner,
                stays_on_device: at.scope.is_some(),
            });
            self.shared.reaches.note(sites.len() - 1, at);
            sites.len() as u16 - 1
        });
        self.sites.all.insert(key, number);
    }

    /// `None` once the stamps have run out.
    #[inline(always)]
    fn stamp(&self, at: &Position, kind: Kind, place: usize) -> Option<Stamp> {
        let (epoch, epoch_bits) = (u64::from(self.order.epoch(at.wave)), self.shared.epoch_bits);
        let time = at.group.index << epoch_bits | epoch;
        let stamp = Stamp::new(kind, self.sites.recent[place].number, at.wave, time);
        (epoch >> epoch_bits == 0 && time >> Stamp::TIME_BITS == 0).then_some(stamp)
    }

    #[inline(always)]
    fn reader(&self, wave: usize, number: u64) -> Option<Reader> {
        match self.order.is_blank(wave) {
            true => Reader::new(number, self.policy.two_suffice),
            false => None,
        }
    }

    /// Leaves in `unlisted` what the ledgers refuse. Its stripes are held.
    #[inline(always)]
    fn list_global(
        &mut self,
        (issue, place): (Issue, usize),
        offer: Offer,
        address_of: impl Fn(usize) -> u64 + Copy,
    ) {
        let (stamp, epoch_bits) = (issue.stamp, self.shared.epoch_bits);
        let reader = self.reader(stamp.wave(), stamp.time() >> epoch_bits);
        let last_issue = &mut self.sites.recent[place].last_issue;
        let known = last_issue.filter(|it| it.0 == stamp).map(|it| it.1);
        let mut visit = Visit {
            issue,
            number: known.unwrap_or_else(|| self.global_issues.next()),
            is_entered: known.is_some(),
            issues: &mut self.global_issues,
            reader,
            epoch_bits,
        };
        self.global
            .list(offer, address_of, &mut visit, &mut self.unlisted);
        *last_issue = visit.is_entered.then_some((stamp, visit.number));
    }

    /// Likewise.
    #[inline(always)]
    fn list_local(&mut self, issue: Issue, offer: Offer, address_of: impl Fn(usize) -> u64 + Copy) {
        let mut visit = Visit {
            issue,
            reader: self.reader(issue.stamp.wave(), issue.stamp.wave() as u64),
            number: self.lds_issues.next(),
            is_entered: false,
            issues: &mut self.lds_issues,
            epoch_bits: self.shared.epoch_bits,
        };
        self.lds
            .list(offer, address_of, &mut visit, &mut self.unlisted);
    }

    /// Before an access to LDS that is not put aside, other than a read that a ledger takes.
    #[inline(always)]
    fn catch_up(&mut self) {
        if let Some(reads) = self.lds.become_eager() {
            self.list_put_aside(&reads);
        }
    }

    /// Nothing else has come since the barrier, so they race with nothing.
    #[inline(never)]
    fn list_put_aside(&mut self, reads: &[PutAside]) {
        for read in reads {
            let (shape, Issue { stamp, spacing }) = (read.shape(), read.issue);
            let runs = Runs::new(Some(&shape), read.lanes, spacing.size.into(), false);
            self.list_local(read.issue, Offer::Runs(runs, shape.is_aligned), |lane| {
                shape.address_of(lane)
            });
            for (page, run) in self.unlisted.drain(..) {
                for (address, entry) in run.entries(stamp, page..page + LEDGER_PAGE) {
                    if let [line, ..] = self.lds.lines(address, &self.lds_issues, &|_, _| {}) {
                        line.inherit(entry);
                    }
                }
            }
        }
    }

    /// All that there is to do for an ordinary load or store of several lanes, from a site that is known.
    /// Says whether this was one, and met nothing. Only then its stripes may be held.
    #[inline(always)]
    pub(super) fn list_briefly(&mut self, at: &Position, brief: &Brief<'_>) -> bool {
        match (brief.space == Space::Global, brief.is_store) {
            (true, false) => self.list_ordinary::<true, false>(at, brief),
            (true, true) => self.list_ordinary::<true, true>(at, brief),
            (false, false) => self.list_ordinary::<false, false>(at, brief),
            (false, true) => self.list_ordinary::<false, true>(at, brief),
        }
    }

    #[inline(never)]
    fn list_ordinary<const IS_GLOBAL: bool, const IS_STORE: bool>(
        &mut self,
        at: &Position,
        brief: &Brief<'_>,
    ) -> bool {
        let &Brief {
            shape, lanes, size, ..
        } = brief;
        let space = if IS_GLOBAL { Space::Global } else { Space::Lds };
        let (act, kind, manner) = match IS_STORE {
            true => (Act::Write, Kind::Write, Manner::Write),
            false => (Act::Read, Kind::Read, Manner::Read),
        };
        // Lanes that may store to one address can lose an update.
        if IS_STORE && shape.step.is_none_or(|step| step == 0)
            || !self.policy.is_lenient
            || self.kind(at, space, act) != kind
            || lanes.is_power_of_two()
            || IS_GLOBAL && self.just_released | self.just_acquired != 0
        {
            return false;
        }
        let spacing = Spacing::new(Some(shape), lanes, size, IS_STORE);
        let class = Class {
            kind,
            role: None,
            manner: if IS_GLOBAL { manner } else { Manner::default() },
        };
        let Some(place) = self.sites.find(KnownSites::key(at, spacing.stride, class)) else {
            return false;
        };
        self.order.before_access(at.wave);
        let Some(stamp) = self.stamp(at, kind, place) else {
            return true;
        };
        let issue = Issue { stamp, spacing };
        if !IS_GLOBAL && shape.step.is_none() {
            return self.lds.put_aside(shape, lanes, issue);
        }
        let (start, offsets) = (space.flat(shape.within.start), shape.offsets);
        let address_of = move |lane: usize| start + u64::from(offsets[lane % LANES]);
        let row = row_of(brief, space, spacing);
        if IS_GLOBAL {
            self.global.lock(match row {
                Some(run) => 1 << stripe_of(run.address),
                None => stripes_of_lanes(shape, lanes, size),
            });
        } else if IS_STORE {
            self.catch_up();
        }
        let offer = match row {
            Some(run) => Offer::Words(run),
            None => Offer::Runs(
                Runs::new(Some(shape), lanes, size, IS_STORE),
                shape.is_aligned,
            ),
        };
        match IS_GLOBAL {
            true => self.list_global((issue, place), offer, address_of),
            false => self.list_local(issue, offer, address_of),
        }
        self.unlisted.is_empty() || self.finish_briefly(at, space, stamp)
    }

    /// Takes what the ledgers have refused, if that is a read of lines that nobody has written. What it
    /// has entered otherwise is then entered again, which changes no verdict.
    #[inline(never)]
    fn finish_briefly(&mut self, at: &Position, space: Space, stamp: Stamp) -> bool {
        let is_done = stamp.kind() == Kind::Read && self.enter_quiet_read(at, space, stamp);
        self.unlisted.clear();
        if !is_done {
            self.global.unlock();
        }
        is_done
    }

    /// Any access. Its stripes are held.
    pub(super) fn record(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        class: Class,
        runs: Runs,
        peek: &mut dyn FnMut(&mut Data),
    ) {
        let key = KnownSites::key(at, runs.spacing.stride, class);
        let place = loop {
            match self.sites.find(key) {
                Some(place) => break place,
                None => self.learn_site(key, at, event, runs.spacing.stride, class),
            }
        };
        let Some(stamp) = self.stamp(at, class.kind, place) else {
            return;
        };
        let (space, addresses) = (event.space, event.access.addresses);
        if space == Space::Lds {
            self.catch_up();
        }
        let offer = Offer::Runs(runs, event.shape.is_some_and(|it| it.is_aligned));
        let issue = Issue {
            stamp,
            spacing: runs.spacing,
        };
        let is_blind_update = event.act() == Act::Atomic
            && !returns_result(event)
            && at.tag != Some(Tag::NarrowAtomic)
            && !self.launch.kernel.table.has_narrow_atomics
            && self.may_show(event, class.kind).is_none();
        let may_be_listed = class.kind == Kind::Read || class.kind.is_store() || is_blind_update;
        if !may_be_listed || !self.policy.is_lenient {
            for run in runs.at(|lane| space.flat(addresses[lane])) {
                run.pages()
                    .for_each(|page| refuse(page, run, &mut self.unlisted));
            }
        } else if space == Space::Global {
            self.list_global((issue, place), offer, move |lane| addresses[lane]);
        } else {
            self.list_local(issue, offer, move |lane| space.flat(addresses[lane]));
        }
        if !self.unlisted.is_empty() {
            self.enter_in_lines(at, event, stamp, peek);
        }
    }
}

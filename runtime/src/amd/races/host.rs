//! Finds the host's own accesses to memory that queued work uses.
//!
//! Which memory a kernel uses is known only when it has run. So once a program has memory that both
//! can reach, each call that queues work waits for the device, and then protects the pages of all that
//! the *program* has not waited for. A fault there is a race if its byte is one of the work's. If not,
//! the page is opened for that one instruction.
//!
//! The host may be polling a word that a copy brings. It is shown the old value, as a slower GPU would
//! show it, and it polls if it keeps coming back for more.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, ThreadId};
use std::time::Duration;

use hipsan_host::AccessKind;

use super::reports;
use crate::amd::emulator;
use crate::objects::PAGE;
use crate::ordering::{Access, Clock, Usage, Work};
use crate::os::faults::{Interruption, Resume, watch_faults};
use crate::os::pages::{Allowed, protect, read_bytes, write_bytes};
use crate::process::{with_registry, with_session, with_session_if_free};
use crate::session::Session;
use crate::stack::capture_stack;
use crate::watched_pages::{Download, HostRace, overlap, pages_around};

/// So many reads of one address by one instruction are polling, and so many of any kind are not.
const POLLS: usize = 3;
const MAX_READS: usize = 16;
const MAX_DOWNLOADS: usize = 64;

/// What a thread has changed for the one instruction that it steps over.
#[derive(Default)]
struct Step {
    pages: Vec<u64>,
    /// Each address, with the old bytes that it has been given and those that belong there.
    words: Vec<(u64, Vec<u8>, Vec<u8>)>,
    /// The address of its last fault on a page that was open, and how many openings there had been.
    retried: (u64, u64),
}

thread_local! {
    static STEP: RefCell<Step> = RefCell::default();
}

/// Until it is set, system calls need not be looked at.
pub(super) static HAS_HOST_MEMORY: AtomicBool = AtomicBool::new(false);

/// These bytes are pinned, managed or registered.
pub(in crate::amd) fn add_host_memory(bytes: Range<u64>) {
    with_registry(|it| {
        let known = &mut it.amd.host_memory;
        known.extract_if(bytes.clone(), |_, _| true).for_each(drop);
        known.insert(bytes.start, bytes.end);
    });
    HAS_HOST_MEMORY.store(true, SeqCst);
}

/// Call it before a call that queues work.
pub(in crate::amd) fn begin_call(session: &mut Session) {
    let exposure = &mut session.ordering.exposure;
    let (variables, has_blocks) = with_registry(|it| {
        let variables = it.amd.managed_variables.iter().map(|it| it.1.clone());
        (Vec::from_iter(variables), !it.amd.host_memory.is_empty())
    });
    if variables != exposure.managed_variables {
        variables.iter().cloned().for_each(add_host_memory);
    }
    exposure.is_possible = has_blocks || !variables.is_empty();
    exposure.managed_variables = variables;
    open(session);
    session.watched.calls += 1;
    session.watched.is_device_idle = false;
    let thread = thread::current().id();
    trust_downloads(session, |_, it| it.thread != thread);
}

/// Call it after that call. `may_expose` says that its work could use the host's memory. If this gives
/// false, [`end_call_once_idle`] must follow.
pub(in crate::amd) fn try_end_call(session: &mut Session, may_expose: bool) -> bool {
    let exposure = &session.ordering.exposure;
    let must_wait = exposure.is_possible && (may_expose || !exposure.is_empty());
    if !must_wait {
        end_call(session);
    }
    !must_wait
}

/// Call it with no lock held.
pub(in crate::amd) fn end_call_once_idle() {
    let is_given_up = !catch_up();
    with_session(|session| {
        session.watched.is_device_stuck |= is_given_up;
        end_call(session);
        Ok(())
    });
}

fn end_call(session: &mut Session) {
    session.watched.calls -= 1;
    close(session);
}

/// A host function has been queued. Its accesses are seen if it runs before the next call opens the pages.
pub(in crate::amd) fn await_callback() {
    if with_session(|it| Ok(it.watched.is_device_idle && !it.ordering.exposure.is_empty())) {
        catch_up();
    }
}

/// False if it has waited for the device in vain.
fn catch_up() -> bool {
    let call = capture_stack();
    let patience = with_session(|session| Ok(session.watched.patience(&call)));
    let is_given_up = !patience.is_zero() && !emulator::catch_up(patience);
    if is_given_up {
        with_session(|session| {
            session.watched.give_up_waiting(call);
            Ok(())
        });
    }
    !is_given_up
}

/// The host has waited for all that `clock` knows. A query may be part of a loop that polls.
pub(in crate::amd) fn waited(session: &mut Session, clock: &Clock, is_query: bool) {
    open(session);
    if !is_query {
        report_reads(session, Some(thread::current().id()));
    }
    session.ordering.streams.host.join(clock);
    close(session);
}

/// The start and the bytes of each of these words that the host could poll. Its pages must be open.
pub(in crate::amd) fn old_words(
    session: &Session,
    words: impl IntoIterator<Item = Range<u64>>,
) -> Vec<(u64, Vec<u8>)> {
    let is_hosts = |word: &Range<u64>| {
        session
            .ordering
            .exposure
            .memory_at(&session.objects, word.start)
            .is_some()
    };
    let words = words.into_iter().filter(is_hosts);
    words
        .map(|word| (word.start, read_bytes(word).unwrap_or_default()))
        .collect()
}

pub(in crate::amd) fn add_download(
    session: &mut Session,
    work: &Arc<Work>,
    start: u64,
    old: Vec<u8>,
) {
    let downloads = &mut session.watched.downloads;
    downloads.push(Download {
        work: Arc::clone(work),
        thread: thread::current().id(),
        bytes: start..start + old.len() as u64,
        old,
        reads: Vec::new(),
        first_read: None,
    });
    if downloads.len() > MAX_DOWNLOADS {
        let oldest = downloads.remove(0);
        // A later copy to the same word stands for it.
        if !downloads.iter().any(|it| it.bytes == oldest.bytes) {
            session.ordering.publish(&oldest.work.clock);
        }
    }
}

/// The host may poll these without its showing, so it counts as having done so.
fn trust_downloads(session: &mut Session, is_unseen: impl Fn(&Session, &Download) -> bool) {
    for download in std::mem::take(&mut session.watched.downloads) {
        if is_unseen(session, &download) {
            session.ordering.publish(&download.work.clock);
        } else if !session.ordering.streams.host.knows(download.work.tick) {
            session.watched.downloads.push(download);
        }
    }
}

fn trust_open_downloads(session: &mut Session) {
    trust_downloads(session, |session, it| {
        session.watched.allowed_at(it.bytes.start) != Allowed::Nothing
    });
}

/// The reads of downloaded words that have not turned out to be polling, of one thread or of all.
pub(super) fn report_reads(session: &mut Session, thread: Option<ThreadId>) {
    let downloads = session.watched.downloads.iter_mut();
    let own = downloads.filter(|it| thread.is_none_or(|thread| it.thread == thread));
    for race in Vec::from_iter(own.filter_map(|it| it.first_read.take())) {
        report(session, &race);
    }
}

fn report(session: &mut Session, race: &HostRace) {
    reports::with_host(session, race);
    session.ordering.exposure.drop_around(race.address);
}

/// Reports the changes to bytes that could not be protected.
pub(super) fn open(session: &mut Session) {
    let changed = session.watched.open_all().into_iter();
    let mut races = changed.filter_map(|byte| session.ordering.against_host(byte..byte + 1, true));
    if let Some((access, address)) = races.next() {
        report(
            session,
            &HostRace {
                access,
                address,
                writes: true,
                stack: None,
            },
        );
    }
}

/// Does nothing unless the device is idle.
fn close(session: &mut Session) {
    let Session {
        watched,
        ordering,
        objects,
        ..
    } = session;
    if ordering.exposure.is_possible && watched.calls == 0 && !watched.is_device_idle {
        watched.is_device_idle = emulator::catch_up(Duration::ZERO);
    }
    watched.is_device_stuck &= !watched.is_device_idle;
    if watched.is_device_idle && !ordering.exposure.is_empty() {
        let known = ordering.known_to_host();
        let parts = ordering.exposure.parts(&known).iter();
        let parts = Vec::from_iter(parts.map(|it| (it.bytes.clone(), it.is_written)));
        let wanted = parts.into_iter().filter_map(|(bytes, is_written)| {
            let memory = ordering.exposure.memory_at(objects, bytes.start)?;
            let allowed = if is_written {
                Allowed::Nothing
            } else {
                Allowed::Reads
            };
            Some((overlap(&bytes, &memory.extent)?, memory.own_pages, allowed))
        });
        let wanted = Vec::from_iter(wanted);
        if !wanted.is_empty() {
            watch_faults(on_fault);
        }
        // A child that is forked from now on must find them all.
        let pages = wanted
            .iter()
            .filter_map(|(bytes, own, _)| overlap(&pages_around(bytes), own));
        let pages = pages.collect();
        with_registry(|it| it.amd.watched_pages = pages);
        watched.close(wanted);
    } else if ordering.exposure.is_possible {
        with_registry(|it| it.amd.watched_pages.clear());
    }
    trust_open_downloads(session);
}

/// After a change to what the host knows, or to what is watched.
pub(in crate::amd) fn reopen(session: &mut Session) {
    open(session);
    close(session);
}

enum Judgement {
    Resume(Resume),
    /// It takes the stack to go on.
    Races(Arc<Access>),
}

fn on_fault(fault: &Interruption<'_>) -> Resume {
    match with_session_if_free(|session| judge(session, fault)) {
        None => Resume::Never,
        Some(Judgement::Resume(resume)) => resume,
        Some(Judgement::Races(access)) => {
            let race = HostRace {
                access,
                address: fault.address,
                writes: fault.kind == Some(AccessKind::Write),
                stack: Some(fault.stack()),
            };
            with_session(|session| Ok(go_on_from(session, race, fault)))
        }
    }
}

fn judge(session: &mut Session, fault: &Interruption<'_>) -> Judgement {
    let (address, allowed) = (fault.address, session.watched.allowed_at(fault.address));
    if allowed == Allowed::Everything {
        // Another thread may have opened the page meanwhile.
        let now = (address, session.watched.openings);
        let is_new =
            STEP.try_with(|it| std::mem::replace(&mut it.borrow_mut().retried, now) != now);
        return Judgement::Resume(if is_new == Ok(false) {
            Resume::Never
        } else {
            Resume::Now
        });
    }
    let writes = fault.kind == Some(AccessKind::Write) || allowed == Allowed::Reads;
    if let Some((access, _)) = session.ordering.against_host(address..address + 1, writes) {
        return Judgement::Races(access);
    }
    let page = pages_around(&(address..address + 1));
    let is_in_use = session.ordering.against_host(page.clone(), true).is_some();
    if is_in_use
        && fault.can_step
        && session.watched.take_step(page.start)
        && begin_step(session, address)
    {
        return Judgement::Resume(Resume::ForOneStep(end_step));
    }
    session.watched.open(&page);
    trust_open_downloads(session);
    Judgement::Resume(Resume::Now)
}

fn go_on_from(session: &mut Session, race: HostRace, fault: &Interruption<'_>) -> Resume {
    let may_poll = !race.writes && race.access.usage == Usage::WriteWord;
    let mut downloads = session.watched.downloads.iter_mut();
    let download = downloads.rfind(|it| may_poll && it.bytes.contains(&race.address));
    let Some(download) = download.filter(|it| it.reads.len() < MAX_READS) else {
        report(session, &race);
        reopen(session);
        return Resume::Now;
    };
    let read = [fault.pc, fault.address];
    download.reads.push(read);
    download.first_read.get_or_insert(race);
    let polls = download.reads.iter().filter(|&&it| it == read).count() >= POLLS;
    let (bytes, old, work) = (
        download.bytes.clone(),
        download.old.clone(),
        Arc::clone(&download.work),
    );
    if polls || !fault.can_step || !begin_step(session, fault.address) {
        trust_downloads(session, |_, it| Arc::ptr_eq(&it.work, &work));
        session.ordering.publish(&work.clock);
        reopen(session);
        return Resume::Now;
    }
    if let Some(new) = read_bytes(bytes.clone()) {
        write_bytes(bytes.start, &old);
        STEP.with_borrow_mut(|it| it.words.push((bytes.start, old, new)));
    }
    Resume::ForOneStep(end_step)
}

/// False in a thread that is ending.
fn begin_step(session: &mut Session, address: u64) -> bool {
    let page = address / PAGE * PAGE;
    let can_note = STEP.try_with(|it| it.borrow_mut().pages.push(page)).is_ok();
    if can_note {
        session.watched.openings += 1;
        protect(page..page + PAGE, Allowed::Everything);
    }
    can_note
}

fn end_step() {
    let Step { pages, words, .. } = STEP.take();
    with_session_if_free(|session| {
        for (start, old, new) in words {
            if read_bytes(start..start + old.len() as u64) == Some(old) {
                write_bytes(start, &new);
            }
        }
        for page in pages {
            protect(page..page + PAGE, session.watched.allowed_at(page));
        }
    });
}

/// A system call is about to use these bytes.
pub(super) fn lend(session: &mut Session, bytes: &Range<u64>) {
    session.watched.lend(pages_around(bytes));
    trust_open_downloads(session);
}

/// The call has returned.
pub(super) fn take_back(session: &mut Session, bytes: &Range<u64>, race: Option<HostRace>) {
    session.watched.take_back(&pages_around(bytes));
    if let Some(race) = race {
        report(session, &race);
    }
    reopen(session);
}

//! The earlier accesses to a workgroup's LDS. A barrier orders them all, so only those since the last count.
//!
//! Between two barriers, many kernels only read. So scattered reads are merely put aside until
//! something else comes, and are usually dropped unseen.

use super::issues::{Issue, Issues};
use super::ledger::{Ledger, page_of};
use super::runs::LEDGER_PAGE;
use super::shadow::{LINE, Line};
use super::store::{Heir, Store, entries_of};
use crate::lanes::{Row, has_lane, lanes_of};
use crate::memory::Shape;
use crate::target::SHARED_APERTURE;

const MAX_PUT_ASIDE: usize = 512;

/// A plain read.
pub(super) struct PutAside {
    offsets: Row,
    is_aligned: bool,
    pub(super) lanes: u64,
    pub(super) issue: Issue,
}

impl PutAside {
    pub(super) fn shape(&self) -> Shape<'_> {
        Shape {
            within: SHARED_APERTURE..SHARED_APERTURE + (1 << 32),
            offsets: &self.offsets,
            step: None,
            is_aligned: self.is_aligned,
        }
    }
}

pub(super) struct Local {
    pages: Vec<LocalPage>,
    /// A bit for each page that has been accessed, and for each whose ledger has closed.
    used: u64,
    closed: u64,
    put_aside: Vec<PutAside>,
    /// No more can be put aside before the next barrier.
    is_eager: bool,
}

#[derive(Default)]
struct LocalPage {
    ledger: Ledger,
    /// Empty until it first closes.
    lines: Vec<Line>,
}

impl Local {
    pub(super) fn new(size: u32) -> Self {
        let pages = u64::from(size).div_ceil(LEDGER_PAGE);
        Self {
            pages: Vec::from_iter((0..pages).map(|_| LocalPage::default())),
            used: 0,
            closed: 0,
            put_aside: Vec::new(),
            is_eager: false,
        }
    }

    /// Says whether it could.
    #[inline(always)]
    pub(super) fn put_aside(&mut self, shape: &Shape<'_>, lanes: u64, issue: Issue) -> bool {
        let has_room = !self.is_eager && self.put_aside.len() < MAX_PUT_ASIDE;
        if has_room {
            self.put_aside.push(PutAside {
                offsets: *shape.offsets,
                is_aligned: shape.is_aligned,
                lanes,
                issue,
            });
        }
        has_room
    }

    /// Before an access that may race with reads. Gives those that must be listed first, if any.
    #[inline(always)]
    pub(super) fn become_eager(&mut self) -> Option<Vec<PutAside>> {
        self.is_eager = true;
        (!self.put_aside.is_empty()).then(|| std::mem::take(&mut self.put_aside))
    }

    pub(super) fn clear(&mut self) {
        self.put_aside.clear();
        self.is_eager = false;
        for page in lanes_of(std::mem::take(&mut self.used)) {
            self.pages[page].ledger.clear();
        }
        for page in lanes_of(std::mem::take(&mut self.closed)) {
            self.pages[page].lines.iter_mut().for_each(Line::clear);
        }
    }
}

#[inline(always)]
fn page_number(address: u64) -> usize {
    (address as u32 / LEDGER_PAGE as u32) as usize
}

impl Store for Local {
    #[inline(always)]
    fn peek(&self, page: u64) -> Option<&Ledger> {
        let number = page_number(page);
        let page = self.pages.get(number)?;
        (!has_lane(self.closed, number)).then_some(&page.ledger)
    }

    #[inline(always)]
    fn ledger(&mut self, page: u64) -> Option<&mut Ledger> {
        let number = page_number(page);
        let page = self.pages.get_mut(number)?;
        self.used |= 1 << number;
        (!has_lane(self.closed, number)).then_some(&mut page.ledger)
    }

    #[inline(always)]
    fn lines(&mut self, address: u64, issues: &impl Issues, _: Heir<'_>) -> &mut [Line] {
        let number = page_number(address);
        let Some(LocalPage { ledger, lines }) = self.pages.get_mut(number) else {
            return &mut [];
        };
        let index = |address: u64| (address % LEDGER_PAGE / LINE) as usize;
        if !has_lane(self.closed, number) {
            self.closed |= 1 << number;
            lines.resize((LEDGER_PAGE / LINE) as usize, Line::default());
            for (address, entry) in entries_of(ledger, page_of(address), issues) {
                lines[index(address)].inherit(entry);
            }
        }
        &mut lines[index(address)..]
    }
}

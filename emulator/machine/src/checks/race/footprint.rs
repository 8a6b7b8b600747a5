//! What a launch has touched of global memory, as its shadow says at the end.
//!
//! The shadow drops an access only for another of its kind, so each byte keeps one of each.

use std::sync::atomic::Ordering::Relaxed;

use hipsan_abi::footprint::{Manner, Site, TILE, Tile};

use super::runs::LEDGER_PAGE;
use super::shadow::{Entry, LINE};
use super::shared::Shared;
use crate::grid::Dispatch;
use crate::lanes::low_bits;
use crate::lock;

pub struct Footprint {
    pub sites: Vec<Site<Vec<u64>>>,
    /// By address.
    pub tiles: Vec<Tile>,
}

pub type FootprintListener = Box<dyn Fn(&Dispatch, &Footprint) + Send + Sync>;

impl Shared {
    pub(in crate::checks) fn footprint(&self) -> Footprint {
        let stripes = self.stripes.each_ref().map(|it| it.lock());
        let issues = self.issues.handle();
        let pages = stripes
            .iter()
            .flat_map(|stripe| stripe.ledgers.iter().map(move |it| (it, stripe)));
        let mut pages = Vec::from_iter(pages);
        pages.sort_unstable_by_key(|&((address, _), _)| address);
        let mut tiles = Vec::with_capacity(pages.len());
        for ((page, ledger), stripe) in pages {
            let first = tiles.len();
            let mut add = |line, entry| add_to_tiles(&mut tiles, first, line, entry);
            let Some(ledger) = ledger else {
                stripe
                    .entries_in(page)
                    .for_each(|(line, entry)| add(line, entry));
                continue;
            };
            // A wave that reads bytes again makes no further mistake, so lines leave that out too.
            let mut last = [None::<Entry>; (LEDGER_PAGE / LINE) as usize];
            let mut add = |line: u64, mut entry: Entry| {
                let last = &mut last[(line % LEDGER_PAGE / LINE) as usize];
                if let Some(earlier) = last.filter(|it| entry.stamp.rereads(it.stamp)) {
                    entry.bytes &= !earlier.bytes;
                }
                if entry.bytes != 0 {
                    *last = Some(entry);
                    add(line, entry);
                }
            };
            for (run, stamp) in ledger.runs(page, &issues) {
                let (offset, size) = (run.address % LINE, run.spacing.size);
                // The short way, for what a scattered access leaves.
                if run.count == 1 && offset + u64::from(size) <= LINE {
                    let bytes = low_bits(size.into()) << offset;
                    add(run.address - offset, Entry { bytes, stamp });
                    continue;
                }
                for part in run.parts() {
                    let entries = part.entries(stamp, page..page.saturating_add(LEDGER_PAGE));
                    entries.for_each(|(line, entry)| add(line, entry));
                }
            }
        }
        let has_fenced = self.has_fenced.load(Relaxed);
        let sites = &lock(&self.sites).0;
        let sites = sites.iter().map(|site| Site {
            manner: match site.manner {
                Manner::Update if has_fenced => Manner::Raise,
                Manner::WriteWord if has_fenced && self.assumes_fences => Manner::Raise,
                Manner::WriteWord if !has_fenced && !self.assumes_fences => Manner::Write,
                other => other,
            },
            size: site.size as u32,
            stays_on_device: site.stays_on_device,
            stack: site.stack.clone(),
        });
        let sites = sites.collect();
        Footprint { sites, tiles }
    }
}

/// The tiles from `first` on are those of the line's page, one for each site.
#[inline(always)]
fn add_to_tiles(tiles: &mut Vec<Tile>, first: usize, line: u64, entry: Entry) {
    const { assert!(TILE == LEDGER_PAGE) };
    let site = entry.stamp.site() as u32;
    // It stands for accesses of any kind.
    if site == 0 {
        return;
    }
    let known = tiles[first..].iter().position(|tile| tile.site == site);
    let at = known.map_or(tiles.len(), |offset| first + offset);
    if known.is_none() {
        let (address, bits) = (line / TILE * TILE, [0; _]);
        tiles.push(Tile {
            address,
            site,
            bits,
        });
    }
    tiles[at].bits[(line % TILE / LINE) as usize] |= entry.bytes;
}

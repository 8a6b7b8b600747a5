//! What a launch has touched of global memory, as its shadow says at the end.
//!
//! The shadow drops an access only for another of its kind, so each byte keeps one of each.

use std::sync::atomic::Ordering::Relaxed;

use hipsan_abi::footprint::{Manner, Site, TILE, Tile};

use super::ledger::LEDGER_PAGE;
use super::shadow::{Entry, LINE};
use super::shared::Shared;
use super::store::entries_of;
use crate::grid::Dispatch;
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
            match ledger {
                Some(ledger) => add_tiles(page, entries_of(ledger, page, &issues), &mut tiles),
                None => add_tiles(page, stripe.entries_in(page), &mut tiles),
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

/// One for each site that has one of `entries`. Each comes with its line, in the tile at `address`.
fn add_tiles(address: u64, entries: impl Iterator<Item = (u64, Entry)>, tiles: &mut Vec<Tile>) {
    const { assert!(TILE == LEDGER_PAGE) };
    let first = tiles.len();
    // Site 0 stands for accesses of any kind.
    entries
        .filter(|(_, it)| it.stamp.site() != 0)
        .for_each(|(line, entry)| {
            let site = entry.stamp.site() as u32;
            let known = tiles[first..].iter().position(|tile| tile.site == site);
            let at = known.map_or(tiles.len(), |offset| first + offset);
            if known.is_none() {
                let bits = [0; _];
                tiles.push(Tile {
                    address,
                    site,
                    bits,
                });
            }
            tiles[at].bits[(line % TILE / LINE) as usize] |= entry.bytes;
        });
}

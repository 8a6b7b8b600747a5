//! What a launch has touched of global memory, as its shadow says at the end.
//!
//! The shadow drops an access only for another of its kind, so each byte keeps one of each.

use std::sync::atomic::Ordering::Relaxed;

use hipsan_abi::footprint::{Manner, Site, TILE, Tile};

use super::shadow::LINE;
use super::shared::{PAGE, Page, Shared};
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
        let stripes = self.stripes.each_ref().map(lock);
        let pages = stripes.iter().flat_map(|stripe| &stripe.pages);
        let mut pages = Vec::from_iter(pages.map(|(&number, page)| (number * PAGE, &**page)));
        pages.sort_unstable_by_key(|&(address, _)| address);
        let mut tiles = Vec::with_capacity(pages.len() / (TILE / PAGE) as usize);
        for pages in pages.chunk_by(|a, b| a.0 / TILE == b.0 / TILE) {
            add_tiles(pages, &mut tiles);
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

/// One for each site that has touched these pages of one tile. Each comes with its address.
fn add_tiles(pages: &[(u64, &Page)], tiles: &mut Vec<Tile>) {
    let (first, address) = (tiles.len(), pages[0].0 / TILE * TILE);
    for (start, page) in pages {
        for (line, word) in page.iter().zip(((start - address) / LINE) as usize..) {
            // Site 0 stands for accesses of any kind.
            for entry in line.entries().iter().filter(|it| it.stamp.site() != 0) {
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
                tiles[at].bits[word] |= entry.bytes;
            }
        }
    }
}

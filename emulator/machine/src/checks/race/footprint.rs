//! What a launch has touched of global memory, as its shadow says at the end.
//!
//! The shadow drops an access only for another of its kind, so each byte keeps one of each.

use std::sync::atomic::Ordering::Relaxed;

use hipsan_abi::footprint::{Manner, Site, TILE, Tile};

use super::shared::{PAGE, Shared};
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
        const { assert!(PAGE == TILE) };
        let stripes = self.stripes.each_ref().map(lock);
        let mut pages = Vec::from_iter(stripes.iter().flat_map(|stripe| &stripe.pages));
        pages.sort_unstable_by_key(|&(&number, _)| number);
        let mut tiles = Vec::<Tile>::with_capacity(pages.len());
        for (number, page) in pages {
            let first = tiles.len();
            for (index, line) in page.iter().enumerate() {
                // Site 0 stands for accesses of any kind.
                for entry in line.entries().iter().filter(|it| it.stamp.site() != 0) {
                    let site = entry.stamp.site() as u32;
                    let known = tiles[first..].iter().position(|tile| tile.site == site);
                    let at = known.map_or(tiles.len(), |offset| first + offset);
                    if known.is_none() {
                        let (address, bits) = (number * PAGE, [0; _]);
                        tiles.push(Tile {
                            address,
                            site,
                            bits,
                        });
                    }
                    tiles[at].bits[index] |= entry.bytes;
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

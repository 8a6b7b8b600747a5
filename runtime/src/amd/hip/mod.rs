//! HIP's own calls: those that know what the program asked for, which HSA below no longer does.

mod allocations;
mod copies;
mod endings;
mod graph_plans;
mod graphs;
mod images;
mod ipc;
mod launches;
mod layouts;
mod limits;
mod lookups;
mod order;
mod ordered_copies;
mod pools;
mod queries;
mod real;
mod rtc;
mod rtc_build;
mod spirv;
mod streams;
mod textures;
mod vendor;
mod waits;

pub(super) use self::real::LIBRARIES;
pub(crate) use self::vendor::Hip;

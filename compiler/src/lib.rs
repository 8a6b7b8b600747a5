//! hipsan's LLVM passes, as a plugin for clang, lld and opt.
//!
//! `pipeline` says what runs when. `analysis` answers questions about the IR, `passes` changes it,
//! and `target` holds all that differs between GPUs.

mod analysis;
mod context;
mod info;
mod ir;
mod link;
mod passes;
mod pipeline;
mod plugin;
mod settings;
mod state;
mod target;

//! Questions about the IR that several passes ask.

pub(crate) mod access;
pub(crate) mod call_graph;
pub(crate) mod coverage;
pub(crate) mod pointer;
pub(crate) mod pressure;
pub(crate) mod probe;
pub(crate) mod root;
pub(crate) mod scope;
pub(crate) mod uniformity;

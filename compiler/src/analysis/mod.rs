//! What several passes need to know of the IR, and the notes and values by which they keep track of it.

pub(crate) mod access;
pub(crate) mod arguments;
pub(crate) mod bias;
pub(crate) mod call_graph;
pub(crate) mod companions;
pub(crate) mod coverage;
pub(crate) mod linear;
pub(crate) mod locals;
pub(crate) mod location;
pub(crate) mod member_note;
pub(crate) mod pointer;
pub(crate) mod polynomial;
pub(crate) mod pressure;
pub(crate) mod probe;
pub(crate) mod provenance;
pub(crate) mod root;
pub(crate) mod scope;
pub(crate) mod uniformity;
pub(crate) mod updates;

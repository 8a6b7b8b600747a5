//! What a program has given hiprtc, and the checked code that was built from it.

use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) source: Arc<Source>,
    /// Set at the first request after each compilation. It holds `None` if the build has failed.
    pub(crate) code: Option<Option<Arc<[u8]>>>,
}

#[derive(Clone, Default)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
    /// Names and texts.
    pub(crate) headers: Vec<(String, String)>,
    /// The templates to instantiate, and the variables to keep.
    pub(crate) expressions: Vec<String>,
    /// `None` until hiprtc has compiled it.
    pub(crate) options: Option<Vec<String>>,
}

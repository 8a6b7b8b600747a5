//! How large the input of this crate may be. docs/checks.md has the same table for users.

/// Below Linux's 128 KiB for one variable, so that the message is ours.
pub(crate) const MAX_OPTIONS_BYTES: usize = 64 << 10;
pub(crate) const MAX_REDZONE: u64 = 1 << 30;
/// Some 50,000 lines.
pub(crate) const MAX_SUPPRESSIONS_BYTES: u64 = 4 << 20;

/// A finding with three stacks of 64 templated frames takes some 100 KiB.
pub(crate) const MAX_RECORD_BYTES: u64 = 64 << 20;
/// A block has at most 32 waves, and each is in one place.
pub(crate) const MAX_RELATED_PLACES: usize = 256;

/// A bundle has one for each architecture, and one for the host.
pub(crate) const MAX_BUNDLE_ENTRIES: usize = 1024;
/// A few bytes can claim, and expand to, any size.
pub(crate) const MAX_EXPANDED_BUNDLE_BYTES: usize = 1 << 30;
/// Of one file together. Names may overlap, so the file's size does not bound them.
pub(crate) const MAX_SYMBOL_NAME_BYTES: usize = 1 << 30;

/// A name can refer to its own earlier parts, and so double with every few bytes.
pub(crate) const MAX_DEMANGLED_BYTES: usize = 1 << 20;
/// The demangler recurses about five times for each level of templates.
pub(crate) const MAX_DEMANGLER_DEPTH: u32 = 1536;
/// At one instruction.
pub(crate) const MAX_INLINED_FRAMES: usize = 1024;

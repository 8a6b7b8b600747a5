//! Findings as data: symbolizing, grouping and rendering.
//!
//! This crate needs neither a GPU nor LLVM. It lives inside the checked process, so bad input
//! gives an [`Error`] or a poorer report, never a panic.

pub mod arguments;
pub mod checks;
pub mod decode;
mod demangle;
mod error;
mod escape;
pub mod fatbin;
mod finding;
mod group;
mod json;
pub mod jump;
mod limits;
mod mapped_file;
mod options;
mod origin;
pub mod outcome;
mod path_template;
mod pattern;
mod reporter;
mod saved;
mod sink;
mod source;
mod suppressions;
pub mod symbolize;
mod target;
mod text;
mod undefined;
mod write;

pub use demangle::demangle;
pub use error::{Error, Result};
pub use escape::text as escape;
pub use finding::{
    Access, AccessKind, Argument, Finding, Frame, Kind, LaunchShape, Object, Pointee, Related,
    Role, Space, Work,
};
pub use json::{Launches, Record, Summary};
pub use mapped_file::MappedFile;
pub use options::{Check, Options};
pub use origin::{first_user_frame, is_rocm_library};
pub use outcome::Outcome;
pub use path_template::PathTemplate;
pub use pattern::Pattern;
pub use reporter::{Checking, FindingId, Reporter, RunFacts, TestContext};
pub use saved::Report;
pub use sink::Sink;
pub use suppressions::Suppressions;
pub use target::Target;
pub use write::write_all;

/// Whether text for this stream is to be coloured.
pub fn wants_color(stream: &impl std::io::IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

//! hipsan with real Python packages, which pip installs. See `./x test --all`.

mod loading;
mod support;

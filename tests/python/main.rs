//! hipsan with real Python packages, which pip installs. See `./x test --all`.

mod cupy;
mod frames;
mod loading;
mod package;
mod pytest;
mod support;
mod triton;

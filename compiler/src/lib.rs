//! The LLVM passes, as a plugin for clang, lld and opt.

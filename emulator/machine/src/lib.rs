//! An amdgcn machine.

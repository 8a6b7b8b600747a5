//! Runs real machine code, made by LLVM 22's assembler and by clang, on the machine.

mod buffers;
mod conversions;
mod differential;
mod division;
mod faults;
mod generations;
mod instructions;
mod loader;
mod matrix;
mod memory;
mod scheduling;
mod support;
mod transfers;

// The registers that a kernel and device-lib agree to leave alone, and what they hold.
//
// passes/amdgcn/spared.rs gives the functions these attributes.

#pragma once

#include "by_name.h"

// It has no other use for one vector register: a large kernel, or what that calls of device-lib.
inline bool lendsLanes(const llvm::Function &function) { return function.hasFnAttribute("hipsan-lends-lanes"); }

// A verdict for such kernels.
inline bool savesScalars(const llvm::Function &function) { return function.hasFnAttribute("hipsan-saves-scalars"); }

// An entry point that does not touch the scalar registers in which a kernel starts.
inline bool sparesFirstScalars(const llvm::Function &function) { return function.hasFnAttribute("hipsan-spares-first-scalars"); }

// The first that a verdict has no other use for.
inline llvm::MCRegister lanesOf(const llvm::MachineFunction &function) { return registerNamed(function, "VGPR18"); }

inline llvm::MCRegister scalarNumbered(const llvm::MachineFunction &function, unsigned number) {
  return registerNamed(function, ("SGPR" + llvm::Twine(number)).str());
}

constexpr unsigned FirstScalars = 16;
// The first lanes hold the launch's inputs, and the others a verdict's saves.
constexpr unsigned InputLanes = 5;

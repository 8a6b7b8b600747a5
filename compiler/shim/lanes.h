// The vector register that a large kernel lends to device-lib, whose lanes then hold scalars.
//
// passes/amdgcn/saved_scalars.rs chooses the kernels, and gives the functions these attributes.

#pragma once

#include "by_name.h"

// It has no other use for that register: a kernel, and what that calls of device-lib.
inline bool lendsLanes(const llvm::Function &function) { return function.hasFnAttribute("hipsan-lends-lanes"); }

// A verdict for such kernels.
inline bool savesScalars(const llvm::Function &function) { return function.hasFnAttribute("hipsan-saves-scalars"); }

// The first that a verdict has no other use for.
inline llvm::MCRegister lanesOf(const llvm::MachineFunction &function) { return registerNamed(function, "VGPR18"); }

// The first lanes hold the launch's inputs, and the others a verdict's saves.
constexpr unsigned InputLanes = 5;

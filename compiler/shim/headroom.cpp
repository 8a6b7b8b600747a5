// Keeps the scheduler away from a kernel's last vector registers.
//
// Once a kernel has its lowest occupancy, the scheduler moves loads up until it has used all registers
// but three. It does not know that one is lent, and that nothing can stay in the first ones across a
// verdict. The allocator would then have to spill.

#include "by_name.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"

using namespace llvm;

namespace {

// A kernel that may use fewer needs them all to hide its loads' latency.
constexpr unsigned ManyRegisters = 200;
// One in so many is hidden. With one in four, ggml's attention still spills.
constexpr unsigned Share = 3;

struct LeaveHeadroom : MachineFunctionPass {
  static inline char ID;
  LeaveHeadroom() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: leave headroom"; }

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  // The allocator asks the target anew what is reserved, and so gets them back.
  bool runOnMachineFunction(MachineFunction &function) override {
    if (!function.getFunction().hasFnAttribute("hipsan-forks"))
      return false;
    MachineRegisterInfo &registers = function.getRegInfo();
    auto usable = to_vector(make_filter_range(classNamed(function, "VGPR_32"), [&](MCPhysReg it) { return !registers.isReserved(it); }));
    auto hidden = ArrayRef(usable).take_back(usable.size() < ManyRegisters ? 0 : usable.size() / Share);
    // Assembly may name one, and LLVM does not follow what a reserved register holds.
    if (any_of(hidden, [&](MCPhysReg it) { return registers.isPhysRegUsed(it, /*SkipRegMaskTest=*/true); }))
      return false;
    for (MCPhysReg it : hidden)
      registers.reserveReg(it, registers.getTargetRegisterInfo());
    return false;
  }
};

} // namespace

void leaveHeadroom(TargetPassConfig &passes) { passes.insertPass(&RenameIndependentSubregsID, new LeaveHeadroom); }

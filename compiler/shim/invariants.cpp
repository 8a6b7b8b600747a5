// Has a crowded loop compute its cheapest invariants anew.
//
// LLVM takes out of a loop all that does not change in it, and each such value then holds a register
// throughout. Checks add many, and forks part what would have been derived from one. Where registers
// are short, a few more instructions in a long loop cost less than a wave of occupancy, or a spill.

#include "repeatable.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace {

// A loop is crowded if so many registers hold values from one iteration to the next.
constexpr unsigned ManyVectors = 32, ManyScalars = 56;
// It may grow by one instruction in so many: usually, and if it is around others and its scalars do not fit.
constexpr unsigned UsualGrowth = 20, OverfullGrowth = 7;
constexpr unsigned AllScalars = 92;
// A low guess at how often a loop inside it runs.
constexpr unsigned InnerIterations = 4;
// The most instructions that one register is worth: usually, and where so many are held that a spill is near.
constexpr unsigned UsualPrice = 3, MaxPrice = 8;
constexpr unsigned NearlyAllVectors = 128, NearlyAllScalars = 72;
// The same in a loop around others, where the value would be held through all their iterations.
constexpr unsigned OuterPrice = 32;
// An operand that so many values are made from pays for a register of its own.
constexpr unsigned ManyUsers = 4;
constexpr unsigned MaxDepth = 6;

// The instructions that compute a value, in their order.
using Recipe = SmallSetVector<MachineInstr *, 8>;
using UsesByBlock = MapVector<MachineBasicBlock *, SmallVector<MachineOperand *>>;

class CrowdedLoop {
  const MachineLoop &loop;
  const MachineLoopInfo &loops;
  const MachineDominatorTree &dominators;
  MachineFunction &function = *loop.getHeader()->getParent();
  MachineRegisterInfo &registers = function.getRegInfo();
  const TargetRegisterInfo &kinds = *function.getSubtarget().getRegisterInfo();
  // The values from before the loop that it uses.
  SetVector<Register> inputs;
  // The blocks that call device-lib, and so are off the usual path.
  SmallPtrSet<const MachineBasicBlock *, 16> cold;
  // How many scalar registers are held, and how many vector ones.
  unsigned held[2] = {};
  unsigned usualLength = 0, added = 0, growth = UsualGrowth;

  bool isVector(Register value) const { return kinds.isDivergentRegClass(registers.getRegClass(value)); }
  unsigned words(Register value) const { return divideCeil(kinds.getRegSizeInBits(*registers.getRegClass(value)), 32); }
  bool isShort(Register value) const { return held[isVector(value)] > (isVector(value) ? ManyVectors : ManyScalars); }

  bool comesFromBefore(Register value, const MachineLoop &within) const {
    MachineInstr *source = value.isVirtual() ? registers.getVRegDef(value) : nullptr;
    return source && !within.contains(source) && !source->isImplicitDef();
  }

  void addInputsOf(const MachineInstr &user) {
    for (const MachineOperand &operand : user.all_uses())
      if (Register value = operand.getReg(); !operand.isUndef() && comesFromBefore(value, loop) && inputs.insert(value))
        held[isVector(value)] += words(value);
  }

  // Those that the loops around this one use are held all through it too.
  void countScalarsAround() {
    DenseSet<Register> counted(inputs.begin(), inputs.end());
    const MachineLoop &outermost = *loop.getOutermostLoop();
    for (MachineBasicBlock *block : outermost.blocks())
      for (MachineInstr &instruction : *block)
        for (const MachineOperand &operand : instruction.all_uses())
          if (Register value = operand.getReg(); comesFromBefore(value, outermost) && !isVector(value) && counted.insert(value).second)
            held[0] += words(value);
  }

  // Adds what computes `value` from inputs, and from operands that are worth becoming such.
  bool findRecipe(Register value, unsigned depth, Recipe &recipe) const {
    MachineInstr *source = registers.getVRegDef(value);
    if (!source || depth == MaxDepth || !canRepeat(*source, *loop.getHeader(), loops))
      return false;
    for (const MachineOperand &operand : source->all_uses()) {
      Register part = operand.getReg();
      if (!part.isVirtual() || operand.isUndef() || inputs.contains(part) || !isShort(part) || !registers.hasAtMostUserInstrs(part, ManyUsers - 1))
        continue;
      if (!findRecipe(part, depth + 1, recipe))
        return false;
    }
    recipe.insert(source);
    return true;
  }

  // Where to compute a value for a use in `block`: before any other loop that would repeat that.
  MachineBasicBlock *placeFor(MachineBasicBlock *block) const {
    // See `canRepeat`: the value may come from the loop around this one.
    if (!loop.isOutermost() && !loop.getParentLoop()->contains(block))
      return nullptr;
    for (MachineLoop *other; block && (other = loops.getLoopFor(block)) && !other->contains(&loop);)
      block = other->getLoopPreheader();
    return block;
  }

  // Empty if some use has no such place.
  UsesByBlock usesOf(Register value) const {
    UsesByBlock uses;
    for (MachineOperand &use : registers.use_nodbg_operands(value)) {
      MachineBasicBlock *block = use.getParent()->getParent();
      // An undefined use needs no value, and `follow` would find no place for one.
      if (use.isUndef() || dominators.properlyDominates(block, loop.getHeader()))
        continue;
      block = placeFor(block);
      if (!block || use.getParent()->isPHI() || dominators.properlyDominates(block, loop.getHeader()))
        return {};
      uses[block].push_back(&use);
    }
    return uses;
  }

  void follow(const Recipe &recipe, MachineBasicBlock &block, ArrayRef<MachineOperand *> uses) {
    Register value = uses.front()->getReg();
    auto isUser = [&](MachineInstr &it) { return it.readsVirtualRegister(value); };
    auto place = whereToRepeat(recipe.getArrayRef(), block, isUser);
    DenseMap<Register, Register> renamed;
    for (MachineInstr *step : recipe) {
      MachineInstr *copy = function.CloneMachineInstr(step);
      for (MachineOperand &operand : copy->operands()) {
        if (!operand.isReg() || !operand.getReg().isVirtual())
          continue;
        Register old = operand.getReg();
        if (operand.isDef())
          renamed[old] = registers.cloneVirtualRegister(old);
        operand.setReg(renamed.lookup_or(old, old));
      }
      block.insert(place, copy);
      for (MachineOperand &operand : copy->all_uses())
        if (operand.getReg().isVirtual())
          registers.clearKillFlags(operand.getReg());
      // Outside the loop, a step's operands would pass for values from before it.
      if (loop.contains(&block))
        addInputsOf(*copy);
    }
    for (MachineOperand *use : uses)
      use->setReg(renamed[value]);
  }

  unsigned highestPrice(Register value) const {
    bool isSpillNear = held[isVector(value)] > (isVector(value) ? NearlyAllVectors : NearlyAllScalars);
    return !loop.isInnermost() ? OuterPrice : isSpillNear ? MaxPrice : UsualPrice;
  }

  void repeatIfCheap(Register value, unsigned price) {
    Recipe recipe;
    if (!isShort(value) || price > highestPrice(value) || !findRecipe(value, 0, recipe))
      return;
    UsesByBlock uses = usesOf(value);
    unsigned cost = count_if(uses, [&](auto &it) { return !cold.contains(it.first); }) *
                    count_if(recipe, [](MachineInstr *step) { return !step->isTransient(); });
    if (uses.empty() || cost > price * words(value) || (added + cost) * growth > usualLength)
      return;
    for (auto &[block, own] : uses)
      follow(recipe, *block, own);
    added += cost;
    inputs.remove(value);
    held[isVector(value)] -= words(value);
  }

public:
  CrowdedLoop(const MachineLoop &loop, const MachineLoopInfo &loops, const MachineDominatorTree &dominators)
      : loop(loop), loops(loops), dominators(dominators) {
    for (MachineBasicBlock *block : loop.blocks()) {
      if (any_of(*block, [](const MachineInstr &it) { return it.isCall(); }))
        cold.insert(block);
      for (MachineInstr &instruction : *block) {
        if (instruction.isPHI() && block == loop.getHeader())
          held[isVector(instruction.getOperand(0).getReg())] += words(instruction.getOperand(0).getReg());
        else if (!instruction.isDebugInstr())
          addInputsOf(instruction);
        if (!cold.contains(block) && !instruction.isTransient())
          usualLength += loops.getLoopFor(block) == &loop ? 1 : InnerIterations;
      }
    }
    if (!cold.empty() && !loop.isOutermost())
      countScalarsAround();
    if (!loop.isInnermost() && held[0] > AllScalars)
      growth = OverfullGrowth;
  }

  // The last input goes first, since it may be made from an earlier one.
  void relieve() {
    for (unsigned price = 0; price <= OuterPrice && !cold.empty(); price += price < MaxPrice ? 1 : MaxPrice)
      for (Register value : SmallVector<Register>(reverse(inputs)))
        repeatIfCheap(value, price);
  }
};

struct RepeatInvariants : MachineFunctionPass {
  static inline char ID;
  RepeatInvariants() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: repeat invariants"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!function.getFunction().hasFnAttribute("hipsan-forks"))
      return false;
    MachineDominatorTree dominators(function);
    MachineLoopInfo loops(dominators);
    auto outerFirst = loops.getLoopsInPreorder();
    for (MachineLoop *loop : reverse(outerFirst))
      CrowdedLoop(*loop, loops, dominators).relieve();
    return !loops.empty();
  }
};

} // namespace

// This is after the last pass that hoists, and before one that erases what is no longer used.
void repeatInvariants(TargetPassConfig &passes) { passes.insertPass(&DetectDeadLanesID, new RepeatInvariants); }

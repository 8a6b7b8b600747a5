// Has a kernel that would spill scalar registers read or compute some values again instead.
//
// A tuned kernel fills the scalar registers without our help, so the answers about its pointers do not
// fit. But much of what it holds through its busiest loop is an argument, or a step or two away from
// one, and is only used outside that loop. LLVM's allocator would repeat a single instruction at most.
// Unrolled code also holds a mask for each `first + 1 < n`, `first + 2 < n` and so on, where `first` would do.

#include "live_scalars.h"
#include "repeatable.h"
#include "spared.h"
#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineBranchProbabilityInfo.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"

#include <map>

using namespace llvm;

namespace {

// So many live words still fit, though what is loaded together must be aligned, and a call takes a few.
constexpr unsigned Room = 84;
// A kernel with more spills whatever is done.
constexpr unsigned Hopeless = 150;
constexpr unsigned MaxRounds = 4, MaxDepth = 4;
// In instructions. The wave waits for a load.
constexpr unsigned LoadPrice = 4;
// A block is off a loop's usual path if it runs in fewer than one of so many iterations.
constexpr unsigned Seldom = 16;
// A value with so many uses is worth keeping for the masks that can be made from it.
constexpr unsigned ManyUses = 8;

using UsesByBlock = MapVector<MachineBasicBlock *, SmallVector<MachineOperand *>>;

bool comparesLanes(const MachineInstr &instruction) { return nameOf(instruction).starts_with("V_CMP_"); }
bool compares(const MachineInstr &instruction) { return comparesLanes(instruction) || nameOf(instruction).starts_with("S_CMP_"); }

// One round of relief for one block.
class CrowdedBlock {
  MachineBasicBlock &crowded;
  LiveScalars &live;
  const MachineLoopInfo &loops;
  const MachineBlockFrequencyInfo &frequencies;
  MachineFunction &function = *crowded.getParent();
  MachineRegisterInfo &registers = function.getRegInfo();
  const Register flag = registerNamed(function, "SCC"), activeLanes = registerNamed(function, "EXEC");
  // Only the uses in these blocks keep a value alive in the crowded one.
  df_iterator_default_set<MachineBasicBlock *> later;

  // Such as the address of the arguments. The kernel cannot get it again, and it serves many loads.
  bool comesWithLaunch(Register value) const {
    const MachineInstr &source = *registers.getVRegDef(value);
    return source.getParent()->isEntryBlock() && source.isCopy() && function.front().isLiveIn(source.getOperand(1).getReg());
  }

  bool loadsArgument(const MachineInstr &source) const {
    StringRef name = nameOf(source);
    return name.starts_with("S_LOAD_DWORD") && name.contains("_IMM") && !name.contains("SGPR") &&
           source.isDereferenceableInvariantLoad() && source.hasOneMemOperand() && comesWithLaunch(source.getOperand(1).getReg());
  }

  double runsOf(const MachineBasicBlock &block) const { return frequencies.getBlockFreqRelativeToEntryBlock(&block); }

  bool isInUsualIteration(const MachineBasicBlock &block) const {
    const MachineLoop *loop = loops.getLoopFor(&block);
    return loop && loop->isInnermost() && runsOf(block) * Seldom > runsOf(*loop->getHeader());
  }

  bool isVector(Register value) const { return registers.getTargetRegisterInfo()->isDivergentRegClass(registers.getRegClass(value)); }

  bool isAtHand(const MachineOperand &operand, const MachineBasicBlock &place) const {
    Register value = operand.getReg();
    if (!value.isVirtual() || operand.isUndef())
      return true;
    // The copies may go to the start of the block.
    const MachineInstr *source = registers.getVRegDef(value);
    if (!source || source->getParent() == &place)
      return false;
    if (isVector(value))
      return hasNItemsOrMore(registers.use_nodbg_operands(value), ManyUses);
    auto isAlike = [&](const MachineOperand &it) { return it.getSubReg() == operand.getSubReg() && compares(*it.getParent()); };
    return live.isLiveInto(place, Piece::of(operand)) || isAlike(operand) && count_if(registers.use_nodbg_operands(value), isAlike) >= ManyUses;
  }

  // A vector instruction gives its old result only in the lanes that are active where it is repeated.
  // So the use must not look at others, as the merging of masks and a ballot do.
  bool readsOnlyActiveLanes(const MachineOperand &use) const {
    StringRef name = nameOf(*use.getParent());
    return isVector(use.getReg()) || name == "SI_IF" || name == "V_CNDMASK_B32_e64" && &use == &use.getParent()->getOperand(5);
  }

  // The instruction that gives `use` its value, after the comparison or the addition whose flag it reads. Empty if they cannot be repeated.
  SmallVector<const MachineInstr *, 2> stepsFor(const MachineOperand &use, const MachineBasicBlock &place) const {
    const MachineInstr &source = *registers.getVRegDef(use.getReg());
    auto canRunWith = [&](const MachineInstr &it, Register state) {
      auto readsOtherState = [&](const MachineOperand &own) { return own.getReg().isPhysical() && own.getReg() != state; };
      return canRepeat(it, place, loops, state) && it.getNumExplicitDefs() <= 1 && none_of(it.all_uses(), readsOtherState);
    };
    if (isVector(use.getReg()) || comparesLanes(source)) {
      auto isAllLanes = [&](const MachineOperand &it) { return it.isReg() && it.getReg() == activeLanes; };
      if (!readsOnlyActiveLanes(use) || !canRunWith(source, activeLanes) || any_of(source.explicit_operands(), isAllLanes))
        return {};
      return {&source};
    }
    auto canRun = [&](const MachineInstr &it) { return canRunWith(it, flag); };
    if (!canRun(source) || place.isLiveIn(flag))
      return {};
    if (!source.readsRegister(flag, nullptr))
      return {&source};
    const MachineInstr *setter = source.getPrevNode();
    while (setter && !setter->definesRegister(flag, nullptr))
      setter = setter->getPrevNode();
    if (!setter || !canRun(*setter) || setter->readsRegister(flag, nullptr))
      return {};
    return {setter, &source};
  }

  // The instructions that it takes to make what `use` reads at `place`, if that can be done.
  std::optional<unsigned> priceOf(const MachineOperand &use, const MachineBasicBlock &place, unsigned depth = 0) const {
    const MachineInstr *source = registers.getVRegDef(use.getReg());
    if (!source || depth == MaxDepth)
      return std::nullopt;
    if (loadsArgument(*source))
      return Piece::of(use).count > 2 || isInUsualIteration(place) ? std::nullopt : std::optional(LoadPrice);
    std::optional<unsigned> price;
    for (const MachineInstr *step : stepsFor(use, place)) {
      price = price.value_or(0) + !step->isTransient();
      for (const MachineOperand &operand : step->all_uses()) {
        std::optional<unsigned> own = isAtHand(operand, place) ? 0 : priceOf(operand, place, depth + !step->isTransient());
        if (!own)
          return std::nullopt;
        *price += *own;
      }
    }
    return price;
  }

  // What has been made for one block, in the order in which it is to run.
  struct Made {
    SmallVector<MachineInstr *> steps;
    std::map<Piece, Register> values;
  };

  // Loads no more than `piece`, where the source may have loaded sixteen words.
  MachineInstr *loadAgain(const MachineInstr &source, const Piece &piece, Register result) {
    unsigned skipped = 4 * piece.first;
    return BuildMI(function, source.getDebugLoc(), opcodeNamed(function, piece.count == 1 ? "S_LOAD_DWORD_IMM" : "S_LOAD_DWORDX2_IMM_ec"), result)
        .addReg(source.getOperand(1).getReg())
        .addImm(source.getOperand(2).getImm() + skipped)
        .add(source.getOperand(3))
        .addMemOperand(function.getMachineMemOperand(source.memoperands().front(), skipped, LocationSize::precise(4 * piece.count)));
  }

  // Has `use` read a copy that is made at `place`. It is `original`, or that operand in a copy of its instruction.
  void redirect(MachineOperand &use, const MachineOperand &original, const MachineBasicBlock &place, Made &made) {
    Piece piece = Piece::of(original);
    const MachineInstr &source = *registers.getVRegDef(piece.value);
    bool isLoad = loadsArgument(source);
    Register &result = made.values[isLoad ? piece : Piece::of(source.getOperand(0))];
    if (!result && isLoad) {
      result = registers.createVirtualRegister(&classNamed(function, piece.count == 1 ? "SGPR_32" : "SGPR_64"));
      made.steps.push_back(loadAgain(source, piece, result));
    } else if (!result) {
      // All operands are made first, so that nothing comes between a flag and its reader.
      SmallVector<MachineInstr *, 2> copies;
      for (const MachineInstr *step : stepsFor(original, place)) {
        MachineInstr *copy = copies.emplace_back(function.CloneMachineInstr(step));
        for (MachineOperand &own : copy->defs())
          own.setReg(result = registers.cloneVirtualRegister(own.getReg()));
        for (const MachineOperand &operand : step->all_uses())
          if (!isAtHand(operand, place))
            redirect(copy->getOperand(operand.getOperandNo()), operand, place, made);
      }
      made.steps.append(copies);
    }
    use.setReg(result);
    if (isLoad)
      use.setSubReg(0);
  }

  void repeatFor(MachineBasicBlock &place, ArrayRef<MachineOperand *> uses) {
    auto isUser = [&](MachineInstr &it) { return any_of(uses, [&](MachineOperand *use) { return use->getParent() == &it; }); };
    Made made;
    for (MachineOperand *use : uses)
      redirect(*use, *use, place, made);
    auto before = whereToRepeat(made.steps, place, isUser);
    for (MachineInstr *step : made.steps) {
      place.insert(before, step);
      for (MachineOperand &operand : step->all_uses())
        if (operand.getReg().isVirtual())
          registers.clearKillFlags(operand.getReg());
    }
    for (MachineOperand *use : uses)
      use->setIsKill(false);
  }

  // Before any loop that would repeat the work, and in which the register is not missed.
  MachineBasicBlock *placeFor(MachineBasicBlock *block) const {
    for (MachineLoop *loop; (loop = loops.getLoopFor(block)) && !loop->contains(&crowded) && loop->getLoopPreheader();)
      block = loop->getLoopPreheader();
    return block;
  }

  UsesByBlock laterUsesOf(const Piece &word) const {
    UsesByBlock uses;
    const MachineBasicBlock *home = registers.getVRegDef(word.value)->getParent();
    for (MachineOperand &use : registers.use_nodbg_operands(word.value)) {
      MachineBasicBlock *block = LiveScalars::blockOf(use);
      if (!use.isUndef() && Piece::of(use).overlaps(word) && block != home && later.contains(block))
        uses[placeFor(block)].push_back(&use);
    }
    return uses;
  }

  // The instructions that a wave can expect to run more, if the word can be done without.
  std::optional<double> costOf(const UsesByBlock &uses) const {
    double cost = 0;
    for (auto &[place, own] : uses) {
      unsigned dearest = 0;
      for (MachineOperand *use : own) {
        std::optional<unsigned> price = priceOf(*use, *place);
        if (!price || place == &crowded)
          return std::nullopt;
        dearest = std::max(dearest, *price);
      }
      // Those that never run still take room.
      cost += dearest * (runsOf(*place) + 1.0 / Seldom);
    }
    return cost;
  }

public:
  CrowdedBlock(MachineBasicBlock &crowded, LiveScalars &live, const MachineLoopInfo &loops, const MachineBlockFrequencyInfo &frequencies)
      : crowded(crowded), live(live), loops(loops), frequencies(frequencies) {
    for ([[maybe_unused]] MachineBasicBlock *block : depth_first_ext(&crowded, later))
      ;
  }

  // Lets go of the cheapest words, up to `excess`. False if there were none.
  bool relieve(unsigned excess) {
    std::multimap<double, Piece> byCost;
    for (const Piece &word : live.after(crowded))
      if (std::optional<double> cost = costOf(laterUsesOf(word)))
        byCost.emplace(*cost, word);
    unsigned freed = 0;
    for (auto &[_, word] : byCost) {
      // It may have counted on a word that has gone since.
      UsesByBlock uses = laterUsesOf(word);
      if (!costOf(uses))
        continue;
      for (auto &[place, own] : uses)
        repeatFor(*place, own);
      live.forget(word);
      if (++freed == excess)
        break;
    }
    return freed > 0;
  }
};

// Null if all have room. Loops come first: the block before one is full of what was hoisted from it.
std::pair<MachineBasicBlock *, unsigned> mostCrowded(MachineFunction &function, const LiveScalars &live, const MachineLoopInfo &loops) {
  MachineBasicBlock *worst = nullptr;
  std::pair highest(false, 0u);
  for (MachineBasicBlock &block : function)
    if (std::pair own(loops.getLoopFor(&block) != nullptr, live.peakIn(block)); own.second > Room && own > highest)
      std::tie(worst, highest) = std::pair(&block, own);
  return {worst, highest.second};
}

struct AvoidScalarSpills : MachineFunctionPass {
  static inline char ID;
  AvoidScalarSpills() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: avoid scalar spills"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!lendsLanes(function.getFunction()) || !function.getFunction().hasFnAttribute("hipsan-forks"))
      return false;
    MachineDominatorTree dominators(function);
    MachineLoopInfo loops(dominators);
    std::optional<MachineBlockFrequencyInfo> frequencies;
    MachineBranchProbabilityInfo probabilities;
    for (unsigned round = 0; round < MaxRounds; ++round) {
      LiveScalars live(function);
      auto [worst, peak] = mostCrowded(function, live, loops);
      if (!worst || peak > Hopeless)
        return round > 0;
      if (!frequencies)
        frequencies.emplace(function, probabilities, loops);
      if (!CrowdedBlock(*worst, live, loops, *frequencies).relieve(peak - Room))
        return round > 0;
    }
    return true;
  }
};

} // namespace

// It follows invariants.cpp, and measures what that has left.
void avoidScalarSpills(TargetPassConfig &passes) { passes.insertPass(&DetectDeadLanesID, new AvoidScalarSpills); }

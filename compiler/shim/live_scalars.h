// Finds which words of a function's scalar values are live where, before registers are allocated.

#pragma once

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"

// Some neighbouring words of a value.
struct Piece {
  llvm::Register value;
  unsigned first, count;

  // What an operand reads or writes.
  static Piece of(const llvm::MachineOperand &operand) {
    const llvm::MachineRegisterInfo &registers = operand.getParent()->getMF()->getRegInfo();
    const llvm::TargetRegisterInfo &kinds = *registers.getTargetRegisterInfo();
    if (unsigned part = operand.getSubReg())
      return {operand.getReg(), kinds.getSubRegIdxOffset(part) / 32, llvm::divideCeil(kinds.getSubRegIdxSize(part), 32)};
    return {operand.getReg(), 0, llvm::divideCeil(unsigned(kinds.getRegSizeInBits(*registers.getRegClass(operand.getReg()))), 32)};
  }

  auto words() const { return llvm::seq(first, first + count); }
  bool overlaps(const Piece &other) const { return first < other.first + other.count && other.first < first + count; }
  bool operator<(const Piece &other) const { return std::tie(value, first, count) < std::tie(other.value, other.first, other.count); }
};

class LiveScalars {
  const llvm::MachineRegisterInfo &registers;
  // Each value's words have numbers in a row. Those that leave their block come first, and only they are in the sets.
  llvm::DenseMap<llvm::Register, unsigned> firstNumber;
  std::vector<Piece> leaving;
  unsigned numbers = 0;
  // By the number of the block.
  std::vector<llvm::BitVector> atStart, atEnd;

  bool needsRegister(llvm::Register value) const {
    const llvm::MachineInstr *source = registers.getVRegDef(value);
    return source && !source->isImplicitDef() && !registers.getTargetRegisterInfo()->isDivergentRegClass(registers.getRegClass(value));
  }

  void numberWords() {
    for (bool leaves : {true, false})
      for (unsigned index : llvm::seq(registers.getNumVirtRegs())) {
        llvm::Register value = llvm::Register::index2VirtReg(index);
        if (!needsRegister(value) || firstNumber.contains(value))
          continue;
        const llvm::MachineOperand &result = *registers.def_begin(value);
        auto isElsewhere = [&](auto &user) { return user.isPHI() || user.getParent() != result.getParent()->getParent(); };
        if (leaves && llvm::none_of(registers.use_nodbg_instructions(value), isElsewhere))
          continue;
        firstNumber[value] = numbers;
        for (unsigned word : Piece::of(result).words()) {
          ++numbers;
          if (leaves)
            leaving.push_back({value, word, 1});
        }
      }
  }

  llvm::iota_range<unsigned> numbersOf(const llvm::MachineOperand &operand) const {
    auto found = firstNumber.find(operand.getReg());
    if (found == firstNumber.end() || operand.isUndef())
      return llvm::seq(0u);
    Piece piece = Piece::of(operand);
    return llvm::seq(found->second + piece.first, found->second + piece.first + piece.count);
  }

  // Makes a word live from its source to the start of `block`.
  void reach(unsigned number, const llvm::MachineBasicBlock *block) {
    const llvm::MachineBasicBlock *home = registers.getVRegDef(leaving[number].value)->getParent();
    for (llvm::SmallVector<const llvm::MachineBasicBlock *> left{block}; !left.empty();) {
      block = left.pop_back_val();
      if (block == home || atStart[block->getNumber()].test(number))
        continue;
      atStart[block->getNumber()].set(number);
      for (const llvm::MachineBasicBlock *before : block->predecessors()) {
        atEnd[before->getNumber()].set(number);
        left.push_back(before);
      }
    }
  }

public:
  explicit LiveScalars(const llvm::MachineFunction &function) : registers(function.getRegInfo()) {
    numberWords();
    atStart.assign(function.getNumBlockIDs(), llvm::BitVector(leaving.size()));
    atEnd = atStart;
    for (unsigned number : llvm::seq(leaving.size()))
      for (llvm::MachineOperand &use : registers.use_nodbg_operands(leaving[number].value)) {
        if (use.isUndef() || !Piece::of(use).overlaps(leaving[number]))
          continue;
        if (use.getParent()->isPHI())
          atEnd[blockOf(use)->getNumber()].set(number);
        reach(number, blockOf(use));
      }
  }

  // A phi reads its operand at the end of the block before it.
  static llvm::MachineBasicBlock *blockOf(llvm::MachineOperand &use) {
    llvm::MachineInstr &user = *use.getParent();
    return user.isPHI() ? user.getOperand(use.getOperandNo() + 1).getMBB() : user.getParent();
  }

  // The most words that are live at once.
  unsigned peakIn(const llvm::MachineBasicBlock &block) const {
    llvm::BitVector live = atEnd[block.getNumber()];
    unsigned count = live.count(), peak = count;
    live.resize(numbers);
    for (const llvm::MachineInstr &instruction : llvm::reverse(block)) {
      if (instruction.isPHI() || instruction.isDebugInstr())
        continue;
      // Results come first.
      for (const llvm::MachineOperand &operand : instruction.operands())
        for (unsigned number : operand.isReg() ? numbersOf(operand) : llvm::seq(0u)) {
          count += operand.isUse() - live.test(number);
          live[number] = operand.isUse();
        }
      peak = std::max(peak, count);
    }
    return peak;
  }

  // The words that outlive the block.
  std::vector<Piece> after(const llvm::MachineBasicBlock &block) const {
    std::vector<Piece> words;
    for (unsigned number : atEnd[block.getNumber()].set_bits())
      words.push_back(leaving[number]);
    return words;
  }

  bool isLiveInto(const llvm::MachineBasicBlock &block, const Piece &piece) const {
    auto found = firstNumber.find(piece.value);
    return found != firstNumber.end() && found->second < leaving.size() &&
           llvm::all_of(piece.words(), [&](unsigned word) { return atStart[block.getNumber()].test(found->second + word); });
  }

  // Call it when the word is no longer to be relied on anywhere.
  void forget(const Piece &word) {
    for (llvm::BitVector &live : atStart)
      live.reset(firstNumber.at(word.value) + word.first);
  }
};

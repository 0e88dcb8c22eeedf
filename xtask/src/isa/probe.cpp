// Tells what LLVM knows about gfx1250 encodings. It is C++ because LLVM's C API does not expose
// instruction descriptors.
//
// Input: one 128-bit hex number a line. Output: "-" where that does not decode, or these
// tab-separated columns: text, bits as LLVM encodes them, registers written, registers read,
// implicit writes, implicit reads, control flow.
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCFixup.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/raw_ostream.h"
#include <iostream>

using namespace llvm;

int main() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  Triple triple("amdgcn-amd-amdhsa");
  std::string line;
  const Target *target = TargetRegistry::lookupTarget(triple, line);
  auto *registers = target->createMCRegInfo(triple);
  auto *syntax = target->createMCAsmInfo(*registers, triple, MCTargetOptions());
  auto *chip = target->createMCSubtargetInfo(triple, "gfx1250", "+real-true16");
  auto *descriptors = target->createMCInstrInfo();
  MCContext context(triple, syntax, registers, chip);
  auto *decoder = target->createMCDisassembler(*chip, context);
  auto *encoder = target->createMCCodeEmitter(*descriptors, context);
  auto *printer = target->createMCInstPrinter(triple, 0, *syntax, *descriptors, *registers);

  while (std::getline(std::cin, line)) {
    std::string bytes = fromHex(line);
    std::reverse(bytes.begin(), bytes.end());
    MCInst inst;
    uint64_t size;
    if (decoder->getInstruction(inst, size, arrayRefFromStringRef(bytes), 0, nulls()) !=
        MCDisassembler::Success) {
      std::cout << "-" << std::endl;
      continue;
    }
    std::string text, writes, reads;
    raw_string_ostream textOut(text);
    printer->printInst(&inst, 0, "", *chip, textOut);
    if (StringRef(text).contains("/*")) {
      std::cout << "-" << std::endl;
      continue;
    }

    const MCInstrDesc &descriptor = descriptors->get(inst.getOpcode());
    for (unsigned i = 0; i < descriptor.getNumOperands(); ++i) {
      int tie = descriptor.getOperandConstraint(i, MCOI::TIED_TO);
      unsigned source = tie < 0 ? i : tie;
      if (source >= inst.getNumOperands() || !inst.getOperand(source).isReg() ||
          !inst.getOperand(source).getReg())
        continue;
      (i < descriptor.getNumDefs() ? writes : reads) +=
          StringRef(registers->getName(inst.getOperand(source).getReg())).lower() + ' ';
    }
    SmallVector<char> encoded;
    SmallVector<MCFixup> fixups;
    encoder->encodeInstruction(inst, encoded, fixups, *chip);
    std::reverse(encoded.begin(), encoded.end());

    std::cout << StringRef(text).trim().str() << '\t'
              << toHex(StringRef(encoded.data(), encoded.size())) << '\t' << writes << '\t'
              << reads << '\t';
    for (auto implicit : {descriptor.implicit_defs(), descriptor.implicit_uses()}) {
      for (MCPhysReg reg : implicit)
        std::cout << StringRef(registers->getName(reg)).lower() << ' ';
      std::cout << '\t';
    }
    std::cout << (descriptor.isCall()                  ? "call"
                  : descriptor.isConditionalBranch()   ? "branch_if"
                  : descriptor.isUnconditionalBranch() ? "branch"
                  : descriptor.isReturn()              ? "end"
                                                       : "next")
              << std::endl;
  }
}

// Loads a code object into memory by the ROCm loader's rules. What it would refuse fails a check.
#pragma once

#include "check.h"
#include <cstring>
#include <elf.h>
#include <map>
#include <string>
#include <string_view>
#include <vector>

class Image {
public:
  // It is relocated for `address`, or else for where it lies.
  explicit Image(std::string_view file, uint64_t address = 0) : file(file), address(address) {
    auto header = read<Elf64_Ehdr>(0);
    CHECK(header.e_machine == EM_AMDGPU);
    map_segments(header);
    std::vector<Elf64_Shdr> sections;
    for (int i = 0; i < header.e_shnum; i++)
      sections.push_back(read<Elf64_Shdr>(header.e_shoff, i));
    // The loader takes the end of this table for the end of the file.
    CHECK(header.e_shoff + sections.size() * sizeof(Elf64_Shdr) == file.size());
    for (auto &section : sections) {
      CHECK((section.sh_type == SHT_NULL) == (&section == &sections[0]));
      if (section.sh_type == SHT_SYMTAB) add_symbols(section, sections.at(section.sh_link));
      if (section.sh_type == SHT_RELA && section.sh_info == 0)
        relocate(section, sections.at(section.sh_link));
    }
  }
  Image(const Image &) = delete;

  std::string_view bytes() const { return {memory.data(), memory.size()}; }

  uint64_t address_of(const std::string &symbol) const { return base() + symbols.at(symbol); }

private:
  std::string_view file;
  uint64_t address;
  std::vector<char> memory;
  std::map<std::string, uint64_t> symbols;

  uint64_t base() const { return address ? address : reinterpret_cast<uint64_t>(memory.data()); }

  template <class T> T read(size_t table, size_t index = 0) const {
    T value;
    CHECK(file.copy(reinterpret_cast<char *>(&value), sizeof value, table + index * sizeof value) ==
          sizeof value);
    return value;
  }

  void write(uint64_t offset, const void *bytes, size_t size) {
    CHECK(offset + size <= memory.size());
    memcpy(memory.data() + offset, bytes, size);
  }

  // One zeroed block, sized by the last segment in the table's order.
  void map_segments(const Elf64_Ehdr &header) {
    std::vector<Elf64_Phdr> loads;
    for (int i = 0; i < header.e_phnum; i++)
      if (auto segment = read<Elf64_Phdr>(header.e_phoff, i); segment.p_type == PT_LOAD)
        loads.push_back(segment);
    CHECK(!loads.empty() && loads.front().p_vaddr == 0);
    memory.resize(loads.back().p_vaddr + loads.back().p_memsz);
    for (auto &load : loads) {
      CHECK(load.p_offset + load.p_filesz <= file.size());
      write(load.p_vaddr, file.data() + load.p_offset, load.p_filesz);
    }
  }

  void add_symbols(const Elf64_Shdr &table, const Elf64_Shdr &names) {
    for (size_t i = 1; i < table.sh_size / sizeof(Elf64_Sym); i++) {
      auto symbol = read<Elf64_Sym>(table.sh_offset, i);
      bool is_new =
          symbols.emplace(&file.at(names.sh_offset + symbol.st_name), symbol.st_value).second;
      CHECK(is_new || symbol.st_info != ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT));
    }
  }

  void relocate(const Elf64_Shdr &table, const Elf64_Shdr &symbol_table) {
    enum { ABS32_LO = 1, ABS32_HI = 2, ABS64 = 3, ABS32 = 6, RELATIVE64 = 13 };
    for (size_t i = 0; i < table.sh_size / sizeof(Elf64_Rela); i++) {
      auto entry = read<Elf64_Rela>(table.sh_offset, i);
      auto symbol = read<Elf64_Sym>(symbol_table.sh_offset, ELF64_R_SYM(entry.r_info));
      CHECK(ELF64_ST_TYPE(symbol.st_info) <= STT_FUNC);
      unsigned type = ELF64_R_TYPE(entry.r_info);
      uint64_t value = base() + entry.r_addend + (type == RELATIVE64 ? 0 : symbol.st_value);
      if (type == ABS32_HI) value >>= 32;
      bool is_wide = type == ABS64 || type == RELATIVE64;
      CHECK(is_wide || type == ABS32_LO || type == ABS32_HI || type == ABS32);
      write(entry.r_offset, &value, is_wide ? 8 : 4);
    }
  }
};

// The runtime under test predates gfx1250, so a gfx1201 stands in for it. This library shows the
// runtime's loader a gfx1250 object as a gfx1201 one, and, as the tool nearest to the runtime,
// shows a gfx1201 agent as a gfx1250. No byte of an object or of the runtime is changed.
#include <cstring>
#include <dlfcn.h>
#include <gelf.h>
#include <hsa_api_trace.h>

enum { GFX1250 = 0x49, GFX1201 = 0x4e };

// The loader reads the processor from this copy of the header.
extern "C" GElf_Ehdr *gelf_getehdr(Elf *elf, GElf_Ehdr *copy) {
  auto original = reinterpret_cast<decltype(&gelf_getehdr)>(dlsym(RTLD_NEXT, "gelf_getehdr"));
  GElf_Ehdr *header = original(elf, copy);
  // gfx1201 has none of the features that the other bits stand for.
  if (header && (header->e_flags & 0xff) == GFX1250) header->e_flags = GFX1201;
  return header;
}

// By the order of the runtimes in the process.
static decltype(&hsa_isa_get_info_alt) originals[2];

template <int RUNTIME>
static hsa_status_t isa_info(hsa_isa_t isa, hsa_isa_info_t attribute, void *value) {
  hsa_status_t status = originals[RUNTIME](isa, attribute, value);
  uint32_t length;
  if (!status && attribute == HSA_ISA_INFO_NAME &&
      !originals[RUNTIME](isa, HSA_ISA_INFO_NAME_LENGTH, &length))
    if (void *processor = memmem(value, length, "gfx1201", 7)) memcpy(processor, "gfx1250", 7);
  return status;
}

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
  auto &entry = table->core_->hsa_isa_get_info_alt_fn;
  bool is_second = originals[0] && originals[0] != entry;
  originals[is_second] = entry;
  entry = is_second ? isa_info<1> : isa_info<0>;
  return true;
}

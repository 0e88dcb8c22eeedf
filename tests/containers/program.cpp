// The host's own code. It needs its zeroed data, and its program headers to catch an exception.
#include <cstdio>
#include <elf.h>
#include <link.h>

static volatile char zeros[1 << 20];

static int count_loads(dl_phdr_info *image, size_t, void *count) {
  for (int index = 0; index < image->dlpi_phnum; index++)
    *static_cast<int *>(count) += image->dlpi_phdr[index].p_type == PT_LOAD;
  return 0;
}

extern "C" int run() {
  int loads = 0, sum = 0;
  dl_iterate_phdr(count_loads, &loads);
  for (auto &byte : zeros)
    sum += byte, byte = 1;
  try {
    throw loads > 0 ? 42 + sum : 0;
  } catch (int answer) {
    return printf("%d\n", answer) < 0;
  }
}

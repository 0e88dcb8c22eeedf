// Stands in for the HIP runtime: saves each bundle that is registered, as seen-0, seen-1 and so on.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct wrapper {
  uint32_t magic, version;
  const char *bundle;
  void *unused;
};

static uint64_t number(const char *at, int width) {
  uint64_t value = 0;
  memcpy(&value, at, width);
  return value;
}

static uint64_t bundle_size(const char *bundle) {
  if (memcmp(bundle, "CCOB", 4) == 0)
    return number(bundle + 8, number(bundle + 4, 2) == 2 ? 4 : 8);
  if (memcmp(bundle, "__CLANG_OFFLOAD_BUNDLE__", 24) != 0)
    abort();
  uint64_t size = 0;
  const char *entry = bundle + 32;
  for (uint64_t left = number(bundle + 24, 8); left > 0; left--) {
    uint64_t end = number(entry, 8) + number(entry + 8, 8);
    size = end > size ? end : size;
    entry += 24 + number(entry + 16, 8);
  }
  return size;
}

void *__hipRegisterFatBinary(const struct wrapper *wrapper) {
  static int count;
  char name[32];
  if (wrapper->magic != 0x48495046 || wrapper->version != 1 || (uintptr_t)wrapper->bundle % 4096)
    abort();
  snprintf(name, sizeof name, "seen-%d", count++);
  FILE *file = fopen(name, "wb");
  if (!file || !fwrite(wrapper->bundle, bundle_size(wrapper->bundle), 1, file) || fclose(file))
    abort();
  return &count;
}

void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}

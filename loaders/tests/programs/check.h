/* What the test programs share, in the common part of C and C++. */
#pragma once

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                      \
      abort();                                                                                     \
    }                                                                                              \
  } while (0)

/* The block has the file's exact size, so that the memory checker sees any read past it. */
static inline char *read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  CHECK(file && fseek(file, 0, SEEK_END) == 0);
  *size = (size_t)ftell(file);
  rewind(file);
  char *bytes = (char *)malloc(*size);
  CHECK(fread(bytes, 1, *size, file) == *size && fclose(file) == 0);
  return bytes;
}

static inline void write_file(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wb");
  CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

/* Leaves the process 8 MiB to grow by, and returns the old limit. It is also kept to one core, so
 * that no threads' stacks use that up. */
static inline struct rlimit run_short_of_memory(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  size_t pages;
  FILE *status = fopen("/proc/self/statm", "r");
  CHECK(status && fscanf(status, "%zu", &pages) == 1 && fclose(status) == 0);
  struct rlimit old, limit;
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0 && getrlimit(RLIMIT_AS, &old) == 0);
  limit = old;
  limit.rlim_cur = pages * sysconf(_SC_PAGESIZE) + (8 << 20);
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  return old;
}

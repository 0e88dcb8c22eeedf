/* A client of comgr's rewrite functions.
 *
 *   comgr_rewrite misuse FILE               checks what bad arguments give
 *   comgr_rewrite starved FILE              checks what a lack of memory gives
 *   comgr_rewrite isa FILE                  prints the ISA name
 *   comgr_rewrite FILE SOURCE TARGET FLAGS  prints the status; writes out.co
 */
#include "check.h"
#include <amd_comgr.h>
#include <string.h>

/* Debian's header is older than these. */
typedef struct {
  size_t size;
  uint64_t flags;
} options_t;
amd_comgr_status_t amd_comgr_hotswap_rewrite(amd_comgr_data_t, const char *, const char *,
                                             amd_comgr_data_t *);
amd_comgr_status_t amd_comgr_hotswap_rewrite_with_options(amd_comgr_data_t, const char *,
                                                          const char *, const options_t *,
                                                          amd_comgr_data_t *);

#define OK(call) CHECK(amd_comgr_##call == AMD_COMGR_STATUS_SUCCESS)
#define INVALID(call) CHECK(amd_comgr_##call == AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT)

static const uint64_t UNTOUCHED = 0xdeadbeef;

static amd_comgr_data_t data_of(amd_comgr_data_kind_t kind, const char *bytes, size_t size) {
  amd_comgr_data_t data;
  OK(create_data(kind, &data));
  if (bytes) OK(set_data(data, size, bytes));
  return data;
}

static char *bytes_of(amd_comgr_data_t data, size_t *size) {
  OK(get_data(data, size, NULL));
  char *bytes = malloc(*size);
  OK(get_data(data, size, bytes));
  return bytes;
}

static void misuse(amd_comgr_data_t input, const char *bytes, size_t size) {
  const char *isa = "amdgcn-amd-amdhsa--gfx1250";
  amd_comgr_data_t output = {UNTOUCHED}, none = {0};
  INVALID(hotswap_rewrite(none, NULL, NULL, NULL));
  INVALID(hotswap_rewrite_with_options(none, NULL, NULL, NULL, NULL));
  INVALID(hotswap_rewrite(none, isa, isa, &output));
  INVALID(hotswap_rewrite(input, NULL, isa, &output));
  INVALID(hotswap_rewrite(input, isa, NULL, &output));
  INVALID(hotswap_rewrite(input, isa, isa, NULL));
  INVALID(hotswap_rewrite_with_options(input, isa, isa, NULL, &output));
  const options_t bad[] = {{0, 0}, {15, 0}, {16, 4}, {16, 1ull << 63}};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
    INVALID(hotswap_rewrite_with_options(input, isa, isa, &bad[i], &output));

  amd_comgr_data_t empty = data_of(AMD_COMGR_DATA_KIND_EXECUTABLE, NULL, 0);
  amd_comgr_data_t other_kind = data_of(AMD_COMGR_DATA_KIND_RELOCATABLE, bytes, size);
  INVALID(hotswap_rewrite(empty, isa, isa, &output));
  INVALID(hotswap_rewrite(other_kind, isa, isa, &output));
  OK(release_data(empty));
  OK(release_data(other_kind));
  INVALID(hotswap_rewrite(empty, isa, isa, &output));
  INVALID(release_data(empty));
  CHECK(output.handle == UNTOUCHED);

  const options_t larger[2] = {{sizeof larger, 0}};
  OK(hotswap_rewrite_with_options(input, isa, isa, larger, &output));
  OK(release_data(output));

  /* comgr promises nothing for these two, so comgr_data.c cannot ask them. */
  INVALID(get_data_kind(input, NULL));
  size_t room = size + 100;
  char *roomy = malloc(room);
  OK(get_data(input, &room, roomy));
  CHECK(room == size + 100 && !memcmp(roomy, bytes, size));
  free(roomy);

  /* The last kind, SPIR-V, is newer than Debian's header. */
  OK(release_data(data_of(0x15, NULL, 0)));
  size_t major, minor;
  amd_comgr_get_version(NULL, NULL);
  amd_comgr_get_version(&major, &minor);
  CHECK(major == 3 && minor == 4);
}

static void starved(amd_comgr_data_t input, const char *bytes, size_t size) {
  const char *isa = "amdgcn-amd-amdhsa--gfx1250";
  const amd_comgr_status_t expected = AMD_COMGR_STATUS_ERROR_OUT_OF_RESOURCES;
  amd_comgr_data_t output = {UNTOUCHED};
  struct rlimit plenty = run_short_of_memory();
  CHECK(amd_comgr_set_data(input, size, bytes) == expected);
  CHECK(amd_comgr_hotswap_rewrite(input, isa, isa, &output) == expected);
  CHECK(output.handle == UNTOUCHED && setrlimit(RLIMIT_AS, &plenty) == 0);

  /* Room for the output, and not for a copy of it. */
  void *room = malloc(size);
  run_short_of_memory();
  free(room);
  OK(hotswap_rewrite(input, isa, isa, &output));
  OK(release_data(output));
  CHECK(setrlimit(RLIMIT_AS, &plenty) == 0);
}

static void print_isa(amd_comgr_data_t input) {
  size_t size, part = 3;
  INVALID(get_data_isa_name(input, NULL, NULL));
  if (amd_comgr_get_data_isa_name(input, &size, NULL) != AMD_COMGR_STATUS_SUCCESS) return;
  char *name = malloc(size), start[] = ".....";
  OK(get_data_isa_name(input, &size, name));
  OK(get_data_isa_name(input, &part, start));
  CHECK(size == strlen(name) + 1 && part == size && !strcmp(start, "amd.."));
  puts(name);
  free(name);
}

static void rewrite(amd_comgr_data_t input, const char *source, const char *target, int flags) {
  amd_comgr_data_t output = {UNTOUCHED};
  options_t options = {sizeof options, flags};
  amd_comgr_status_t status =
      flags ? amd_comgr_hotswap_rewrite_with_options(input, source, target, &options, &output)
            : amd_comgr_hotswap_rewrite(input, source, target, &output);
  const char *name;
  OK(status_string(status, &name));
  puts(name);
  CHECK((status == AMD_COMGR_STATUS_SUCCESS) == (output.handle != UNTOUCHED));
  if (status != AMD_COMGR_STATUS_SUCCESS) return;

  amd_comgr_data_kind_t kind;
  OK(get_data_kind(output, &kind));
  CHECK(kind == AMD_COMGR_DATA_KIND_EXECUTABLE && output.handle != input.handle);
  size_t size;
  char *bytes = bytes_of(output, &size);
  write_file("out.co", bytes, size);
  free(bytes);
  /* This must not reach the input. */
  OK(set_data(output, 1, "x"));
  OK(release_data(output));
}

int main(int argc, char **argv) {
  CHECK(argc == 3 || argc == 5);
  size_t size, size_after;
  char *bytes = read_file(argv[argc == 3 ? 2 : 1], &size);
  amd_comgr_data_t input = data_of(AMD_COMGR_DATA_KIND_EXECUTABLE, bytes, size);
  if (argc == 5) rewrite(input, argv[2], argv[3], atoi(argv[4]));
  else if (!strcmp(argv[1], "isa")) print_isa(input);
  else if (!strcmp(argv[1], "starved")) starved(input, bytes, size);
  else misuse(input, bytes, size);

  char *after = bytes_of(input, &size_after);
  CHECK(size_after == size && !memcmp(after, bytes, size));
  OK(release_data(input));
  free(after);
  free(bytes);
}

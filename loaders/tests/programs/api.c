/* A client of the C API.
 *
 *   api misuse FILE            checks what bad arguments give
 *   api starved FILE           checks what a lack of memory gives
 *   api FILE [FIELD VALUE]...  prints verdict, error and skipped; writes out.co and out.json
 */
#include "check.h"
#include <hotswap.h>
#include <string.h>

static hotswap_error_t error_of(const void *input, size_t size, const hotswap_options_t *options) {
  hotswap_result_t *result;
  hotswap_verdict_t verdict = hotswap_rewrite(input, size, options, &result);
  hotswap_error_t error = hotswap_result_error(result);
  int has_failed = verdict == HOTSWAP_FAILED;
  CHECK(has_failed == (error != HOTSWAP_ERROR_NONE));
  CHECK(has_failed == !hotswap_result_bytes(result, NULL));
  CHECK(!has_failed || *hotswap_result_message(result));
  CHECK(*hotswap_result_json(result) == '{');
  hotswap_result_free(result);
  return error;
}

static void misuse(const char *input, size_t size) {
  const hotswap_error_t invalid = HOTSWAP_ERROR_INVALID_ARGUMENT;
  CHECK(hotswap_rewrite(input, size, NULL, NULL) == HOTSWAP_FAILED);
  CHECK(error_of(input, size, NULL) == HOTSWAP_ERROR_NONE);
  CHECK(error_of(NULL, size, NULL) == invalid);
  CHECK(error_of(input, SIZE_MAX, NULL) == invalid);
  CHECK(error_of(input, 0, NULL) == HOTSWAP_ERROR_WRONG_INPUT);
  CHECK(error_of(input, size / 2, NULL) == HOTSWAP_ERROR_MALFORMED);

  const size_t whole = sizeof(hotswap_options_t);
  const hotswap_options_t bad[] = {
      {.size = 0},
      {.size = 47}, /* less than any version has */
      {.size = SIZE_MAX},
      {.size = whole, .flags = 1u << 31},
      {.size = whole, .placement = 3},
      {.size = whole, .on_failure = 2},
      {.size = whole, .preset = 3},
      {.size = whole, .device_name = 3},
      {.size = whole, .flags = HOTSWAP_FLAG_DETAILS | HOTSWAP_FLAG_COUNTS_ONLY},
      {.size = whole, .rules = "clause-nop"},
      {.size = whole, .rules = "clause-nop=\xff"},
      {.size = whole, .source_isa = ""},
      {.size = whole, .target_isa = "amdgcn-amd-amdhsa--gfx942"},
  };
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
    CHECK(error_of(input, size, &bad[i]) == invalid);

  struct {
    hotswap_options_t known;
    uint64_t added;
  } newer = {{.size = sizeof newer}, 0};
  CHECK(error_of(input, size, &newer.known) == HOTSWAP_ERROR_NONE);
  newer.added = 1;
  CHECK(error_of(input, size, &newer.known) == invalid);

  CHECK(!hotswap_result_bytes(NULL, &size) && size == 0);
  CHECK(hotswap_result_error(NULL) == invalid && hotswap_result_skipped(NULL) == 0);
  CHECK(*hotswap_result_message(NULL) && !hotswap_result_json(NULL));
  hotswap_result_free(NULL);
  printf("%s\n", hotswap_version());
}

static void starved(const char *input, size_t size) {
  run_short_of_memory();
  CHECK(error_of(input, size, NULL) == HOTSWAP_ERROR_OUT_OF_MEMORY);
}

/* Programs that are already built hold these numbers, so the tests give them as numbers. */
static void set(hotswap_options_t *options, const char *field, const char *value) {
  if (!strcmp(field, "source_isa")) options->source_isa = value;
  else if (!strcmp(field, "target_isa")) options->target_isa = value;
  else if (!strcmp(field, "rules")) options->rules = value;
  else if (!strcmp(field, "placement")) options->placement = atoi(value);
  else if (!strcmp(field, "on_failure")) options->on_failure = atoi(value);
  else if (!strcmp(field, "flags")) options->flags = atoi(value);
  else if (!strcmp(field, "preset")) options->preset = atoi(value);
  else if (!strcmp(field, "device_name")) options->device_name = atoi(value);
  else CHECK(!"a known field");
}

static void rewrite(const char *input, size_t size, char **fields) {
  hotswap_options_t options = {.size = sizeof options};
  for (; *fields; fields += 2) set(&options, fields[0], fields[1]);
  hotswap_result_t *result;
  hotswap_verdict_t verdict = hotswap_rewrite(input, size, &options, &result);
  printf("%d %d %zu\n", verdict, hotswap_result_error(result), hotswap_result_skipped(result));
  fputs(hotswap_result_message(result), stderr);

  const char *json = hotswap_result_json(result);
  const void *output = hotswap_result_bytes(result, &size);
  CHECK((verdict == HOTSWAP_UNCHANGED) == (output == input));
  if (output) write_file("out.co", output, size);
  write_file("out.json", json, strlen(json));
  hotswap_result_free(result);
}

int main(int argc, char **argv) {
  CHECK(argc >= 2);
  int is_misuse = !strcmp(argv[1], "misuse"), is_starved = !strcmp(argv[1], "starved");
  size_t size;
  char *input = read_file(argv[is_misuse || is_starved ? 2 : 1], &size);
  if (is_misuse) misuse(input, size);
  else if (is_starved) starved(input, size);
  else rewrite(input, size, argv + 2);
  free(input);
}

/* A client that was written for release 0.1.0. It is built with that release's declarations, as a
 * program that is already installed, and with today's header, as one that is built again. */
#include "check.h"
#include <string.h>
#ifdef TODAYS_HEADER
#include <hotswap.h>
#else
#include "hotswap_0_1.h"
#endif

static void expect(const char *path, const hotswap_options_t *options, hotswap_verdict_t verdict,
                   hotswap_error_t error) {
  size_t size, new_size;
  char *input = read_file(path, &size);
  hotswap_result_t *result;
  CHECK(hotswap_rewrite(input, size, options, &result) == verdict);
  CHECK(hotswap_result_error(result) == error && hotswap_result_skipped(result) == 0);
  CHECK(strstr(hotswap_result_json(result), "\"files\""));
  const void *output = hotswap_result_bytes(result, &new_size);
  if (verdict == HOTSWAP_FAILED) CHECK(!output && !new_size && *hotswap_result_message(result));
  if (verdict == HOTSWAP_UNCHANGED) CHECK(output == input && new_size == size);
  if (verdict == HOTSWAP_REWRITTEN) write_file("out.co", output, new_size);
  hotswap_result_free(result);
  free(input);
}

#define OPTIONS(...) (&(hotswap_options_t){.size = sizeof(hotswap_options_t), __VA_ARGS__})

int main(void) {
  const char *a0 = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific-";
  const char *b0 = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";
  const hotswap_verdict_t same = HOTSWAP_UNCHANGED, new = HOTSWAP_REWRITTEN, no = HOTSWAP_FAILED;
  const hotswap_error_t none = HOTSWAP_ERROR_NONE;
  CHECK(*hotswap_version());
  CHECK(HOTSWAP_ERROR_MALFORMED == 3 && HOTSWAP_ERROR_TOO_LARGE == 4);
  CHECK(HOTSWAP_ERROR_OUT_OF_MEMORY == 5 && HOTSWAP_ERROR_INTERNAL == 7);

  expect("safe.co", NULL, same, none);
  expect("safe.co", OPTIONS(.flags = HOTSWAP_FLAG_DETAILS), same, none);
  expect("safe.co", OPTIONS(.flags = HOTSWAP_FLAG_ENTRY_TRAMPOLINES), new, none);
  expect("gfx942.co", NULL, no, HOTSWAP_ERROR_WRONG_INPUT);
  expect("unfixable.co", OPTIONS(.on_failure = HOTSWAP_ON_FAILURE_ERROR), no,
         HOTSWAP_ERROR_UNFIXABLE);
  expect("unfixable.co", OPTIONS(.on_failure = HOTSWAP_ON_FAILURE_TRAP), new, none);
  expect("unfixable.co", OPTIONS(.rules = "barrier-isfirst=always"), new, none);
  expect("faulty.co", OPTIONS(.rules = "all=sideways"), no, HOTSWAP_ERROR_INVALID_ARGUMENT);
  expect("faulty.co", OPTIONS(.source_isa = a0), same, none);
  expect("faulty.co", OPTIONS(.target_isa = b0), same, none);
  expect("faulty.co", OPTIONS(.target_isa = b0, .flags = HOTSWAP_FLAG_STRICT_MODE), new, none);
  expect("faulty.co", OPTIONS(.placement = HOTSWAP_PLACEMENT_TRAMPOLINE), new, none);
  expect("faulty.co", OPTIONS(.placement = HOTSWAP_PLACEMENT_INLINE), new, none);

  /* What follows an old caller's struct is no field, whatever has been added since. */
  struct {
    hotswap_options_t options;
    unsigned char after[256];
  } frame = {*OPTIONS(.placement = HOTSWAP_PLACEMENT_AUTO, .jobs = 1), {0}};
  memset(frame.after, 0xff, sizeof frame.after);
  expect("faulty.co", &frame.options, new, none);
}

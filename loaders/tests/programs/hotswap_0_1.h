/* The declarations of hotswap.h as release 0.1.0 had them. Programs were built with these, so this
 * file never changes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HOTSWAP_PLACEMENT_AUTO 0
#define HOTSWAP_PLACEMENT_TRAMPOLINE 1
#define HOTSWAP_PLACEMENT_INLINE 2
#define HOTSWAP_ON_FAILURE_ERROR 0
#define HOTSWAP_ON_FAILURE_TRAP 1
#define HOTSWAP_FLAG_ENTRY_TRAMPOLINES 1
#define HOTSWAP_FLAG_STRICT_MODE 2
#define HOTSWAP_FLAG_DETAILS 4
typedef enum {
  HOTSWAP_UNCHANGED = 0,
  HOTSWAP_REWRITTEN = 1,
  HOTSWAP_FAILED = 2,
} hotswap_verdict_t;
typedef enum {
  HOTSWAP_ERROR_NONE = 0,
  HOTSWAP_ERROR_INVALID_ARGUMENT = 1,
  HOTSWAP_ERROR_WRONG_INPUT = 2,
  HOTSWAP_ERROR_MALFORMED = 3,
  HOTSWAP_ERROR_TOO_LARGE = 4,
  HOTSWAP_ERROR_OUT_OF_MEMORY = 5,
  HOTSWAP_ERROR_UNFIXABLE = 6,
  HOTSWAP_ERROR_INTERNAL = 7,
} hotswap_error_t;
typedef struct hotswap_result_t hotswap_result_t;
typedef struct {
  size_t size;
  const char *source_isa;
  const char *target_isa;
  const char *rules;
  uint32_t placement;
  uint32_t on_failure;
  uint32_t flags;
  uint32_t jobs;
} hotswap_options_t;
hotswap_verdict_t hotswap_rewrite(const void *input,
                                  size_t size,
                                  const hotswap_options_t *options,
                                  hotswap_result_t **result);
const char *hotswap_version(void);
const void *hotswap_result_bytes(const hotswap_result_t *result, size_t *size);
hotswap_error_t hotswap_result_error(const hotswap_result_t *result);
size_t hotswap_result_skipped(const hotswap_result_t *result);
const char *hotswap_result_message(const hotswap_result_t *result);
const char *hotswap_result_json(const hotswap_result_t *result);
void hotswap_result_free(hotswap_result_t *result);

/* Rewrites AMD gfx1250 code objects built for the B0 stepping so that they run on A0.
 * Every function is thread-safe, and none reads the environment. */

#ifndef HOTSWAP_H
#define HOTSWAP_H

/* Generated from loaders/c/src by `cargo xtask loaders header`. Do not edit. */

#include <stddef.h>
#include <stdint.h>

// Trampolines outside loops; a function that grows inside a loop is moved.
#define HOTSWAP_PLACEMENT_AUTO 0

// Trampolines everywhere.
#define HOTSWAP_PLACEMENT_TRAMPOLINE 1

// Every function that grows is moved.
#define HOTSWAP_PLACEMENT_INLINE 2

// A site that cannot be fixed fails the rewrite.
#define HOTSWAP_ON_FAILURE_ERROR 0

// A site that cannot be fixed stops the wave that reaches it, and gives a warning.
#define HOTSWAP_ON_FAILURE_TRAP 1

// Start each kernel with a harmless memory instruction.
#define HOTSWAP_FLAG_ENTRY_TRAMPOLINES 1

// For a B0 target, clear the multicast mask of tensor loads outside a cluster.
#define HOTSWAP_FLAG_STRICT_MODE 2

// List every kernel in the JSON report. This takes time.
#define HOTSWAP_FLAG_DETAILS 4

// Keep the JSON report to counts, failures and warnings. This saves time and memory.
#define HOTSWAP_FLAG_COUNTS_ONLY 8

// Keep each kernel's occupancy and scratch memory, for a runtime that launches by the original's metadata.
#define HOTSWAP_FLAG_KEEP_LAUNCH_LIMITS 16

// Without the waits and pads that AMD's manual or compiler shows to be needless.
#define HOTSWAP_PRESET_STANDARD 0

// Every wait and pad. Try this first when a result is in doubt.
#define HOTSWAP_PRESET_CAUTIOUS 1

// Also without those that are likely needless.
#define HOTSWAP_PRESET_FAST 2

// The runtime calls an A0 gfx1250. Nothing is renamed.
#define HOTSWAP_DEVICE_NAME_GFX1250 0

// It calls it gfx1250-strict. Entries get that name, and code objects are marked as built for it.
#define HOTSWAP_DEVICE_NAME_STRICT 1

// Either. Each gfx1250 entry stays, and gets a gfx1250-strict twin.
#define HOTSWAP_DEVICE_NAME_BOTH 2

// How a rewrite ended. There will be no further values.
typedef enum {
  // The bytes to load are the input's.
  HOTSWAP_UNCHANGED = 0,
  // The bytes to load are new.
  HOTSWAP_REWRITTEN = 1,
  // There is nothing to load.
  HOTSWAP_FAILED = 2,
} hotswap_verdict_t;

// Why a rewrite failed. Later versions may add values.
typedef enum {
  // It did not fail.
  HOTSWAP_ERROR_NONE = 0,
  // A pointer is NULL, or an option is not valid.
  HOTSWAP_ERROR_INVALID_ARGUMENT = 1,
  // The input is neither a code object for the source processor nor a container.
  HOTSWAP_ERROR_WRONG_INPUT = 2,
  // The input is damaged or cut short.
  HOTSWAP_ERROR_MALFORMED = 3,
  // The input or the output passes a limit of the library or of its format.
  HOTSWAP_ERROR_TOO_LARGE = 4,
  // There is no memory for the output.
  HOTSWAP_ERROR_OUT_OF_MEMORY = 5,
  // The input holds an A0 fault that cannot be fixed.
  HOTSWAP_ERROR_UNFIXABLE = 6,
  // The library has a bug.
  HOTSWAP_ERROR_INTERNAL = 7,
} hotswap_error_t;

// The outcome of hotswap_rewrite. It owns what its functions return, and many threads may read
// it at once. They treat a NULL result as a failure.
typedef struct hotswap_result_t hotswap_result_t;

// How to rewrite. Zero is each field's default, so start from
// `hotswap_options_t options = {.size = sizeof options};`. Later versions add fields at the end.
// A library that is older than the caller accepts them while they are zero, and a newer one takes
// those that the caller lacks as zero.
typedef struct {
  // sizeof(hotswap_options_t)
  size_t size;
  // comgr's name for what the input was built for. NULL is gfx1250 B0.
  const char *source_isa;
  // comgr's name for what it is to run on. NULL is gfx1250 A0.
  const char *target_isa;
  // Rule modes, such as "all=off,wmma-k128=scaled". Later ones win.
  const char *rules;
  // A HOTSWAP_PLACEMENT_ value.
  uint32_t placement;
  // A HOTSWAP_ON_FAILURE_ value.
  uint32_t on_failure;
  // HOTSWAP_FLAG_ bits.
  uint32_t flags;
  // The most threads to use. 0 allows one for each core; 1 starts none.
  uint32_t jobs;
  // A HOTSWAP_PRESET_ value. `rules` overrides it.
  uint32_t preset;
  // A HOTSWAP_DEVICE_NAME_ value.
  uint32_t device_name;
} hotswap_options_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Rewrites the `size` bytes at `input`: a code object, or a container of code objects.
//
// `options` may be NULL, for the defaults. `*result` is set whatever the verdict; free it with
// hotswap_result_free. It refers to the input, which must stay valid and unchanged until then.
// With a NULL `result` the call only fails.
hotswap_verdict_t hotswap_rewrite(const void *input,
                                  size_t size,
                                  const hotswap_options_t *options,
                                  hotswap_result_t **result);

// The library's version, such as "0.1.0".
const char *hotswap_version(void);

// The bytes to load, and in `*size` their number. NULL and 0 after a failure.
const void *hotswap_result_bytes(const hotswap_result_t *result, size_t *size);

// Why the rewrite failed.
hotswap_error_t hotswap_result_error(const hotswap_result_t *result);

// How many parts of a container a gfx1250 may run although they could not be examined, such as
// SPIR-V. Unless this is 0, a rewrite that succeeded has not made the input safe for A0.
size_t hotswap_result_skipped(const hotswap_result_t *result);

// Lines for the user, with no newline at the end: why the rewrite failed, or else what it skipped
// and warns of. Empty if there is nothing to tell; never NULL. The wording may change.
const char *hotswap_result_message(const hotswap_result_t *result);

// The report as a JSON document, after a failure too. NULL only if `result` is.
const char *hotswap_result_json(const hotswap_result_t *result);

// Frees the result, and all that its functions returned.
void hotswap_result_free(hotswap_result_t *result);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HOTSWAP_H */

/* Rewrites one file for A0.
 *
 *   cc example.c $(pkg-config --cflags --libs hotswap) -o example
 *   ./example b0.co a0.co
 */
#include <hotswap.h>
#include <stdio.h>
#include <stdlib.h>

static void *read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  if (!file) return NULL;
  long end = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  void *bytes = end >= 0 ? malloc((size_t)end + 1) : NULL;
  rewind(file);
  if (bytes && (*size = fread(bytes, 1, (size_t)end, file)) != (size_t)end) {
    free(bytes);
    bytes = NULL;
  }
  fclose(file);
  return bytes;
}

static int write_file(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wb");
  if (!file) return 0;
  size_t written = fwrite(bytes, 1, size, file);
  return fclose(file) == 0 && written == size;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s INPUT OUTPUT\n", argv[0]);
    return 2;
  }
  size_t size;
  void *input = read_file(argv[1], &size);
  if (!input) {
    perror(argv[1]);
    return 2;
  }

  hotswap_options_t options = {.size = sizeof options, .jobs = 1};
  hotswap_result_t *result;
  hotswap_verdict_t verdict = hotswap_rewrite(input, size, &options, &result);

  /* A success may come with warnings. */
  const char *message = hotswap_result_message(result);
  if (*message) fprintf(stderr, "%s\n", message);
  fputs(hotswap_result_json(result), stdout);

  int status = verdict == HOTSWAP_FAILED || hotswap_result_skipped(result) != 0;
  const void *output = hotswap_result_bytes(result, &size);
  if (status == 0 && !write_file(argv[2], output, size)) {
    perror(argv[2]);
    status = 2;
  }

  hotswap_result_free(result); /* before the input, which it refers to */
  free(input);
  return status;
}

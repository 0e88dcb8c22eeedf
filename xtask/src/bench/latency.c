/* Times hotswap_rewrite and hotswap_result_free on one file, as a C caller sees them. Prints the
 * verdict and, in milliseconds, the process's first call and the median of the later ones. */
#include <hotswap.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LATER_CALLS = 101 };

/* A small object is rewritten on one thread, so this is wall time less other programs' turns. */
static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int by_value(const void *a, const void *b) {
  double difference = *(const double *)a - *(const double *)b;
  return (difference > 0) - (difference < 0);
}

int main(int argc, char **argv) {
  static char input[1 << 20];
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file) return 2;
  size_t size = fread(input, 1, sizeof input, file);

  double times[1 + LATER_CALLS];
  hotswap_verdict_t verdict;
  for (int call = 0; call <= LATER_CALLS; call++) {
    hotswap_result_t *result;
    double start = milliseconds();
    verdict = hotswap_rewrite(input, size, NULL, &result);
    if (verdict == HOTSWAP_FAILED) {
      fprintf(stderr, "%s\n", hotswap_result_message(result));
      return 1;
    }
    hotswap_result_free(result);
    times[call] = milliseconds() - start;
  }
  qsort(times + 1, LATER_CALLS, sizeof *times, by_value);
  printf("%s %.3f %.3f\n", verdict == HOTSWAP_REWRITTEN ? "rewritten" : "unchanged", times[0],
         times[1 + LATER_CALLS / 2]);
}

/* A user's own C program. */
#include <stdio.h>
#include <stepwatch/stepwatch.h>

int main(void) {
  for (int step = 0; step < 3; ++step) {
    stepwatch_section forward = stepwatch_section_begin(NULL, "forward", STEPWATCH_NO_LAYER);
    stepwatch_add(NULL, "kernel", 0.5, STEPWATCH_NO_LAYER);
    stepwatch_section_end(&forward);
    stepwatch_work(NULL, STEPWATCH_TOKENS, 10);
    stepwatch_step(NULL);
  }
  char* table = stepwatch_report_and_reset(NULL, "from C");
  const int written = fputs(table, stdout);
  stepwatch_free(table);
  return written < 0;
}

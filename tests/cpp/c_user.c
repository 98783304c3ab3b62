/* Compiled as C, to show that the header is. */
#include <stepwatch/stepwatch.h>

/* NOLINTNEXTLINE(misc-use-internal-linkage): called from the tests */
void record_from_c(stepwatch_recorder* recorder) {
  stepwatch_section section = stepwatch_section_begin(recorder, "decode", STEPWATCH_NO_LAYER);
  stepwatch_add(recorder, "kernel", 0.25, 3);
  stepwatch_section_end(&section);
  stepwatch_section_end(&section);
  stepwatch_bump(recorder, "requests", 2);
  stepwatch_bump_real(recorder, "requests", 0.5);
  stepwatch_gauge(recorder, "queue", 4);
  stepwatch_work(recorder, STEPWATCH_SAMPLES, 8);
  stepwatch_step(recorder);
}

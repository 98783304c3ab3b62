#define STEPWATCH_DISABLE
#include <stepwatch/stepwatch.h>

int record_with_calls_compiled_out(void);

int main(void) {
  stepwatch_section section = stepwatch_section_begin(NULL, "c", STEPWATCH_NO_LAYER);
  stepwatch_bump(NULL, "counter", 1);
  stepwatch_work(NULL, STEPWATCH_TOKENS, 1);
  stepwatch_section_end(&section);
  stepwatch_step(NULL);
  return record_with_calls_compiled_out() == 12 ? 0 : 1;
}

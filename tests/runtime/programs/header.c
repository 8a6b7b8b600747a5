#include <hipsan.h>
#include <stdio.h>

int main(void) {
  static char block[16];
  hipsan_mark_allocated(block, 8, sizeof block);
  hipsan_set_name(block, "block");
  hipsan_mark_freed(block, NULL);
  hipsan_set_label("label");
  if (hipsan_settle(1000) && hipsan_finding_count() == 0) puts("ok");
  return 0;
}

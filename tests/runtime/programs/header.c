#include <hipsan.h>
#include <stdio.h>

int main(void) {
  static char block[16];
  hipsan_mark_allocated(block, 8, sizeof block);
  hipsan_set_name(block, "block");
  hipsan_mark_freed(block, NULL);
  puts("ok");
  return 0;
}

// Runs a kernel with a bug, does to its descriptors what its argument says, and runs another.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int main(int count, char** arguments) {
  int (*ramp)(int) = (int (*)(int))dlsym(dlopen("./libramp.so", RTLD_NOW), "ramp");
  ramp(64);
  if (strcmp(arguments[1], "fill") == 0) {
    // Its reader starts once the file is there.
    char block[4096] = {0};
    fcntl(2, F_SETFL, O_NONBLOCK);
    while (write(2, block, sizeof block) > 0) {}
    close(creat("full", 0666));
  } else {
    closefrom(3);
    int own = creat("own", 0666);
    if (strcmp(arguments[1], "replace") == 0) {
      for (int number = own + 1; number < 900; number++) dup2(own, number);
    }
    if (chdir("/") != 0) return 3;
  }
  ramp(63);
}

# The same code base as CMakeLists.txt builds.
HIPCC ?= hipcc
HIPFLAGS = -O2 -Wall -Werror -MD --offload-arch=gfx942 --offload-arch=gfx1100

app: main.o ramp.o
	$(HIPCC) $^ -o $@

ramp.o: ramp.cpp
	$(HIPCC) $(HIPFLAGS) -c $< -o $@

check: app
	./app 64
	./app 63 | grep 'last 62'

-include ramp.d

// Correct, unless its argument names a bug.
#include <Kokkos_Core.hpp>

#include <cstdio>
#include <string>

// Its bytes are no multiple of 8.
constexpr int kCount = 1001;

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  const std::string bug = argc > 1 ? argv[1] : "";
  Kokkos::View<float*> x("x", kCount), y("y", kCount);
  const int shift = bug == "underflow" ? -1 : bug == "overflow" ? 1 : 0;
  Kokkos::parallel_for("ramp", kCount, KOKKOS_LAMBDA(int i) {
    x(i + shift) = i;  // <- ramp
  });
  Kokkos::deep_copy(y, x);

  Kokkos::View<float*, Kokkos::MemoryTraits<Kokkos::Unmanaged>> terms = y;
  if (bug == "freed") y = {};
  float sum = 0;
  Kokkos::parallel_reduce("total", kCount, KOKKOS_LAMBDA(int i, float& partial) {
    partial += terms(i);  // <- total
  }, sum);
  Kokkos::resize(x, 2 * kCount);
  std::printf("%g %g\n", sum, Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), x)(kCount - 1));
}

# Kokkos as a subproject, and a program that knows nothing of hipsan.
cmake_minimum_required(VERSION 3.22)
project(views CXX)
add_subdirectory(${KOKKOS_SOURCE} kokkos EXCLUDE_FROM_ALL)
add_executable(views views.cpp)
target_link_libraries(views PRIVATE Kokkos::kokkoscore)

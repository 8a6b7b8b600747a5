# All that large projects ask of a toolchain.
cmake_minimum_required(VERSION 3.21)
project(everything C CXX)

find_library(HIP_BY_NAME amdhip64 REQUIRED)
find_library(HSA_BY_NAME hsa-runtime64 REQUIRED)
find_package(hip REQUIRED)
find_package(OpenMP REQUIRED)
find_package(GTest REQUIRED)

add_library(host STATIC count.c)
# gcc has no such warning.
target_compile_options(host PRIVATE -Werror -Wunreachable-code-break)
target_link_libraries(host PUBLIC OpenMP::OpenMP_C ${HIP_BY_NAME} ${HSA_BY_NAME})

add_executable(suite suite.cpp)
target_link_libraries(suite PRIVATE host hip::device OpenMP::OpenMP_CXX GTest::gtest_main)
target_precompile_headers(host PRIVATE <stdio.h>)

if(MATH)
  foreach(package IN ITEMS hipblas rocblas rocrand hiprand)
    find_package(${package} REQUIRED)
  endforeach()
  add_executable(random random.cpp)
  target_link_libraries(random PRIVATE hip::device roc::hipblas roc::rocblas roc::rocrand hip::hiprand)
endif()

# A small code base that knows nothing of hipsan, in both of CMake's styles for HIP.
cmake_minimum_required(VERSION 3.21)
project(ramp CXX)

if(STYLE STREQUAL "language")
  enable_language(HIP)
  add_library(ramp STATIC ramp.cpp)
  set_source_files_properties(ramp.cpp PROPERTIES LANGUAGE HIP)
else()
  find_package(hip 6 REQUIRED)
  add_library(ramp SHARED ramp.cpp)
  if(NOT STYLE STREQUAL "hipcc")
    find_package(rocprim REQUIRED)
    target_link_libraries(ramp PRIVATE hip::device roc::rocprim)
  else()
    # Counts on hipcc to treat every file as HIP.
    target_link_libraries(ramp PRIVATE hip::host)
  endif()
endif()
add_executable(app main.cpp)
target_link_libraries(app PRIVATE ramp)

enable_testing()
add_test(NAME fits COMMAND app 64)
add_test(NAME no-gpu COMMAND app 0)
# A driver that reads the output passes this test, whatever the exit status.
add_test(NAME short COMMAND app 63)
set_tests_properties(short PROPERTIES PASS_REGULAR_EXPRESSION "last 62")

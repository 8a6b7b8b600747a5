# The targets and variables of find_package(hip).
include("${CMAKE_CURRENT_LIST_DIR}/../../../sdk.cmake")

set(HIP_PLATFORM amd)
set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)
foreach(prefix IN ITEMS hip HIP)
  set(${prefix}_INCLUDE_DIR "${HIPSAN_ROCM}/include")
  set(${prefix}_INCLUDE_DIRS "${HIPSAN_ROCM}/include")
  set(${prefix}_LIB_INSTALL_DIR "${HIPSAN_ROCM_LIB}")
  set(${prefix}_BIN_INSTALL_DIR "${HIPSAN_ROCM}/bin")
  set(${prefix}_LIBRARY hip::host hip::device)
  set(${prefix}_LIBRARIES hip::host hip::device)
  get_filename_component(${prefix}_HIPCC_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/../../../bin/hipsan-cc" ABSOLUTE)
endforeach()

if(TARGET hip::host)
  return()
endif()

add_library(hip::amdhip64 SHARED IMPORTED)
set_target_properties(hip::amdhip64 PROPERTIES
  IMPORTED_LOCATION "${HIPSAN_ROCM_LIB}/libamdhip64.so"
  INTERFACE_INCLUDE_DIRECTORIES "${HIPSAN_ROCM}/include")

add_library(hip::host INTERFACE IMPORTED)
target_compile_definitions(hip::host INTERFACE __HIP_PLATFORM_AMD__=1)
target_link_libraries(hip::host INTERFACE hip::amdhip64)

add_library(hip::device INTERFACE IMPORTED)
target_link_libraries(hip::device INTERFACE hip::host)
target_compile_options(hip::device INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-xhip>")
# With neither list, `hipsan cc` takes the GPU present, else the emulator's default.
if(NOT GPU_TARGETS AND AMDGPU_TARGETS)
  set(GPU_TARGETS ${AMDGPU_TARGETS})
endif()
foreach(arch IN LISTS GPU_TARGETS)
  target_compile_options(hip::device INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:--offload-arch=${arch}>")
  target_link_options(hip::device INTERFACE "$<$<LINK_LANGUAGE:CXX>:--offload-arch=${arch}>")
endforeach()

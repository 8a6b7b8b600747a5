# What enable_language(HIP) links into every target that has HIP sources.
include("${CMAKE_CURRENT_LIST_DIR}/../../../sdk.cmake")

if(NOT TARGET hip-lang::device)
  foreach(target IN ITEMS amdhip64 host device)
    add_library(hip-lang::${target} SHARED IMPORTED)
    set_target_properties(hip-lang::${target} PROPERTIES IMPORTED_LOCATION "${HIPSAN_ROCM_LIB}/libamdhip64.so")
  endforeach()
endif()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)

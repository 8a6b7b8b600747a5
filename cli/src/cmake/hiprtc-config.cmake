# The target of find_package(hiprtc).
include("${CMAKE_CURRENT_LIST_DIR}/../../../sdk.cmake")

if(NOT TARGET hiprtc::hiprtc)
  add_library(hiprtc::hiprtc SHARED IMPORTED)
  set_target_properties(hiprtc::hiprtc PROPERTIES
    IMPORTED_LOCATION "${HIPSAN_ROCM_LIB}/libhiprtc.so"
    INTERFACE_INCLUDE_DIRECTORIES "${HIPSAN_ROCM}/include")
endif()

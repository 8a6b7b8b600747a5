# Builds a project's HIP, C++ and C sources with `hipsan cc`. Written by `hipsan cmake-toolchain`.
include("${CMAKE_CURRENT_LIST_DIR}/sdk.cmake")

# With find_package(hip), the C++ compiler builds the kernels. In either style it may link them.
set(CMAKE_HIP_COMPILER "${CMAKE_CURRENT_LIST_DIR}/bin/hipsan-clang++")
# A project gives its C compiler the flags that it has found its C++ compiler to take.
set(CMAKE_C_COMPILER "${CMAKE_CURRENT_LIST_DIR}/bin/hipsan-clang")
if(HIPSAN_LIKE_HIPCC)
  set(CMAKE_CXX_COMPILER "${CMAKE_CURRENT_LIST_DIR}/bin/hipsan-cc")
else()
  set(CMAKE_CXX_COMPILER "${CMAKE_HIP_COMPILER}")
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES HIPSAN_LIKE_HIPCC)

# The scanner for C++20 modules would read our command lines as clang's own.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF CACHE BOOL "Scan C++ sources for modules")

set(CMAKE_HIP_PLATFORM amd CACHE STRING "The GPU vendor")
set(CMAKE_HIP_COMPILER_ROCM_ROOT "${CMAKE_CURRENT_LIST_DIR}")
# These hold even where a project puts /opt/rocm first in its search path.
foreach(package IN ITEMS hip HIP hiprtc)
  string(TOLOWER ${package} folder)
  set(${package}_DIR "${CMAKE_CURRENT_LIST_DIR}/lib/cmake/${folder}" CACHE PATH "hipsan's package")
endforeach()
# For find_library(amdhip64), and for rocPRIM, hipCUB, rocBLAS and the like.
list(APPEND CMAKE_PREFIX_PATH "${CMAKE_CURRENT_LIST_DIR}" "${HIPSAN_ROCM}")
# That folder has only linker scripts, which must be on no program's search path.
list(APPEND CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}/lib")

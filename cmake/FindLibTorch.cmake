# Finds LibTorch in a conda prefix, a wheel's torch/ folder or an unpacked libtorch/, named by LibTorch_ROOT or
# CMAKE_PREFIX_PATH. Defines LibTorch::LibTorch, LibTorch_VERSION and, if it has CUDA, LibTorch::CUDA.
#
# Torch's own package file is not used: for a CUDA wheel it demands a CUDA toolkit of everyone, even of a CPU build
# and of a plugin that touches no tensor.

find_library(LibTorch_CPU_LIBRARY torch_cpu HINTS ${LibTorch_HINT} PATH_SUFFIXES lib)
get_filename_component(LibTorch_LIBRARY_DIR "${LibTorch_CPU_LIBRARY}" DIRECTORY)
get_filename_component(LibTorch_PREFIX "${LibTorch_LIBRARY_DIR}" DIRECTORY)
find_path(LibTorch_INCLUDE_DIR torch/csrc/api/include/torch/torch.h PATHS "${LibTorch_PREFIX}/include" NO_DEFAULT_PATH)

if(LibTorch_INCLUDE_DIR)
  file(STRINGS "${LibTorch_INCLUDE_DIR}/torch/headeronly/version.h" _lines REGEX "define TORCH_VERSION_(MAJOR|MINOR|PATCH)")
  string(REGEX MATCHALL "[0-9]+" _numbers "${_lines}")
  list(JOIN _numbers "." LibTorch_VERSION)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch
  REQUIRED_VARS LibTorch_CPU_LIBRARY LibTorch_INCLUDE_DIR
  VERSION_VAR LibTorch_VERSION
  HANDLE_VERSION_RANGE
  REASON_FAILURE_MESSAGE "Set LibTorch_ROOT to the folder that holds LibTorch's lib/ and include/.")

if(LibTorch_FOUND AND NOT TARGET LibTorch::LibTorch)
  add_library(LibTorch::LibTorch INTERFACE IMPORTED GLOBAL)
  target_include_directories(LibTorch::LibTorch INTERFACE
    "${LibTorch_INCLUDE_DIR}" "${LibTorch_INCLUDE_DIR}/torch/csrc/api/include")
  target_link_libraries(LibTorch::LibTorch INTERFACE "${LibTorch_CPU_LIBRARY}" "${LibTorch_LIBRARY_DIR}/libc10.so")
  # conda's LibTorch needs the C++ library beside it, which may be newer than the compiler's.
  if(EXISTS "${LibTorch_LIBRARY_DIR}/libstdc++.so.6")
    target_link_libraries(LibTorch::LibTorch INTERFACE "${LibTorch_LIBRARY_DIR}/libstdc++.so.6")
    target_link_options(LibTorch::LibTorch INTERFACE "LINKER:-rpath,${LibTorch_LIBRARY_DIR}")
  endif()

  if(EXISTS "${LibTorch_LIBRARY_DIR}/libtorch_cuda.so")
    add_library(LibTorch::CUDA INTERFACE IMPORTED GLOBAL)
    # libtorch_cuda only registers its kernels, so the linker would drop it as unused.
    target_link_libraries(LibTorch::CUDA INTERFACE "${LibTorch_LIBRARY_DIR}/libc10_cuda.so"
      "-Wl,--push-state,--no-as-needed,${LibTorch_LIBRARY_DIR}/libtorch_cuda.so,--pop-state")
  endif()
endif()

# The one file that sees c10d's back ends, and the headers that those need.
hookline_add_part(backends parallel/groups.cpp)
target_link_libraries(hookline_backends PRIVATE LibTorch::LibTorch)
target_compile_definitions(hookline_backends PRIVATE USE_C10D_GLOO)

set(gloo_headers "${PROJECT_BINARY_DIR}/gloo_headers")
foreach(header IN ITEMS algorithm.h common/error.h context.h rendezvous/store.h transport/device.h)
  file(CONFIGURE OUTPUT "${gloo_headers}/gloo/${header}" CONTENT "#include <hookline/parallel/gloo_declarations.h>\n")
endforeach()
target_include_directories(hookline_backends BEFORE PRIVATE "${gloo_headers}")

if(HOOKLINE_CUDA)
  # PyTorch's wheel depends on NCCL's, which stands beside it.
  find_path(HOOKLINE_NCCL_INCLUDE_DIR nccl.h HINTS "${LibTorch_PREFIX}/../nvidia/nccl/include" "${LibTorch_INCLUDE_DIR}"
    ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} REQUIRED)
  target_compile_definitions(hookline_backends PRIVATE USE_C10D_NCCL)
  target_include_directories(hookline_backends SYSTEM PRIVATE "${HOOKLINE_NCCL_INCLUDE_DIR}"
    ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} "${LibTorch_PREFIX}/../nvidia/cu13/include")
endif()

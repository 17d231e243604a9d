# The update's CPU kernels are compiled once for each instruction set, and chosen at run time.
# With no fused multiply-adds but those that are written out, all of them give the same bits.
function(hookline_add_cpu_kernels isa)
  hookline_add_part(kernels_${isa} optim/kernels/cpu_kernels.cpp)
  target_compile_definitions(hookline_kernels_${isa} PRIVATE HOOKLINE_KERNELS=${isa}_kernels)
  target_compile_options(hookline_kernels_${isa} PRIVATE -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math
    -fopenmp-simd ${ARGN})
  target_link_libraries(hookline_kernels_${isa} PRIVATE LibTorch::LibTorch)
endfunction()

hookline_add_cpu_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  hookline_add_cpu_kernels(avx2 -mavx2 -mfma -mf16c)
  hookline_add_cpu_kernels(avx512 -mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma -mf16c -mprefer-vector-width=512)
endif()

# With the back ends, these are the only files that differ in a build for CUDA.
hookline_add_part(cuda_switch ${cuda_switch_sources})
target_link_libraries(hookline_cuda_switch PRIVATE LibTorch::LibTorch)
set_target_properties(hookline_cuda_switch PROPERTIES UNITY_BUILD ${HOOKLINE_UNITY})

if(HOOKLINE_CUDA)
  if(NOT TARGET LibTorch::CUDA)
    message(FATAL_ERROR "HOOKLINE_CUDA needs a CUDA build of LibTorch, and ${LibTorch_PREFIX} is not one")
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  hookline_add_part(cuda optim/kernels/cuda_kernels.cu)
  set_target_properties(hookline_cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(hookline_cuda PRIVATE --fmad=false)
  target_sources(hookline_cuda_switch PRIVATE optim/kernels/cuda_engine.cpp)
  target_compile_definitions(hookline_cuda_switch PRIVATE HOOKLINE_CUDA)
  target_include_directories(hookline_cuda_switch SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  find_library(HOOKLINE_CUDART cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
  target_link_libraries(hookline PRIVATE LibTorch::CUDA "${HOOKLINE_CUDART}" rt)
endif()

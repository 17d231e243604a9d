cmake_minimum_required(VERSION 3.25)

file(STRINGS core/version.h version_line REGEX "define HOOKLINE_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(hookline VERSION ${version} DESCRIPTION "A training runner on LibTorch in the style of mmcv" LANGUAGES CXX)

option(HOOKLINE_CUDA "Build the CUDA kernels; needs nvcc and a CUDA LibTorch" OFF)
option(HOOKLINE_DEVELOP "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(HOOKLINE_FUZZ "Build the fuzzer, and all else with ASan and UBSan; needs clang" OFF)
option(HOOKLINE_PYTHON_PACKAGE "Build the Python package into python/; needs a Python with this LibTorch as its torch" OFF)
option(HOOKLINE_UNITY "Compile each folder as one file: a faster first build, and slower rebuilds" ON)
option(HOOKLINE_WERROR "Treat warnings as errors" OFF)
set(HOOKLINE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize; needs clang")
set(HOOKLINE_TEST_PYTHON python3 CACHE STRING "A Python with torch, for the tests that compare with it")
set(HOOKLINE_DASHBOARDS_PYTHON "" CACHE STRING "A Python with tensorboard and mlflow; without one their test is left out")

if(HOOKLINE_FUZZ)
  set(HOOKLINE_SANITIZE address,undefined)
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed")
include(GNUInstallDirs)
include(Dependencies)
include(Compile)
include(HooklinePlugin)

# Headers stand beside their sources and are included as <hookline/folder/name.h>.
set(HOOKLINE_INCLUDE_DIR "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${HOOKLINE_INCLUDE_DIR}/hookline")
set(folders core formats parallel optim data models runner hooks recipe)
foreach(folder IN LISTS folders ITEMS python tests tools)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${HOOKLINE_INCLUDE_DIR}/hookline/${folder}" SYMBOLIC)
endforeach()

# The converter is part of the library, so that the command works wherever it is copied.
set(converter "")
foreach(module IN ITEMS values syntax history loader main)  # Each after those that it imports.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/hookline/_converter/${module}.py)
  file(READ python/hookline/_converter/${module}.py code)
  string(APPEND converter "\"${module}\", R\"python(${code})python\",\n")
endforeach()
file(CONFIGURE OUTPUT "${HOOKLINE_INCLUDE_DIR}/hookline/generated/converter.inc" CONTENT "@converter@" @ONLY)

add_library(hookline SHARED)
add_library(hookline::hookline ALIAS hookline)
hookline_compile_settings(hookline)
set_target_properties(hookline PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_compile_features(hookline PUBLIC cxx_std_20)
target_include_directories(hookline INTERFACE
  "$<BUILD_INTERFACE:${HOOKLINE_INCLUDE_DIR};${PROJECT_BINARY_DIR}/released>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
# at::parallel_for is inline, and stays on one thread in a file that is compiled without OpenMP.
set(dependencies archive crypto curl deflate jpeg opencv pcre2 png rapidjson signals2 utf8proc zip)
list(TRANSFORM dependencies PREPEND hookline_deps::)
list(APPEND dependencies OpenMP::OpenMP_CXX Threads::Threads ZLIB::ZLIB nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# A user's linker need not find our private dependencies: the library knows where they are at run time.
target_link_options(hookline INTERFACE LINKER:--allow-shlib-undefined)
if(NOT HOOKLINE_SANITIZE)  # A sanitizer's runtime is in the program.
  target_link_options(hookline PRIVATE LINKER:--no-undefined)
endif()
target_link_libraries(hookline PUBLIC LibTorch::LibTorch PRIVATE ${dependencies} spdlog::spdlog hookline_deps::yaml)

list(TRANSFORM folders APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS ${patterns} tools/cli/*.cpp)
set(command_sources tools/cli/arguments.cpp tools/cli/command.cpp)
set(pixel_sources data/vision/images/colour.cpp data/vision/images/pillow_resize.cpp data/vision/transforms/pixel_steps.cpp)
set(layer_sources models/kernels/average_pool.cpp models/kernels/tanh.cpp models/kernels/tasks.cpp)
set(cuda_switch_sources core/cuda_build.cpp optim/kernels/engine.cpp)
list(REMOVE_ITEM sources tools/cli/main.cpp ${command_sources} ${cuda_switch_sources} ${pixel_sources} ${layer_sources})
list(FILTER sources EXCLUDE REGEX "^optim/kernels/(cpu_kernels|cuda_)|^models/kernels/simd/|^core/log\\.cpp|^parallel/groups\\.cpp")

hookline_add_part(main ${sources})
target_link_libraries(hookline_main PRIVATE LibTorch::LibTorch ${dependencies} hookline_deps::yaml)
target_precompile_headers(hookline_main PRIVATE <ATen/ATen.h> <torch/nn.h>)
hookline_unite_by_folder(hookline_main ${sources})

# Inner loops. At -O2, GCC leaves them scalar.
hookline_add_part(pixels ${pixel_sources})
target_link_libraries(hookline_pixels PRIVATE LibTorch::LibTorch ${dependencies})
target_compile_options(hookline_pixels PRIVATE -O3)
set_target_properties(hookline_pixels PROPERTIES UNITY_BUILD ${HOOKLINE_UNITY})
# Without contraction into fused multiply-adds, every instruction set gives the same bits.
hookline_add_part(layers ${layer_sources})
target_link_libraries(hookline_layers PRIVATE LibTorch::LibTorch OpenMP::OpenMP_CXX)
target_compile_options(hookline_layers PRIVATE -O3 -ffp-contract=off -fno-trapping-math)
set_target_properties(hookline_layers PROPERTIES UNITY_BUILD ${HOOKLINE_UNITY})
if(HOOKLINE_SANITIZE)  # Its checks keep a loop from being vectorised as asked.
  target_compile_options(hookline_layers PRIVATE -Wno-pass-failed)
endif()

# Apart, because PyTorch's wheel ships a copy of fmt that would shadow the one that spdlog was built with.
hookline_add_part(log core/log.cpp)
target_link_libraries(hookline_log PRIVATE spdlog::spdlog)

include(Kernels)
include(Backends)

# For the executable, and for python -m hookline.
add_library(hookline_cli OBJECT ${command_sources})
hookline_compile_settings(hookline_cli)
target_link_libraries(hookline_cli PRIVATE hookline hookline_deps::cli11)

add_executable(hookline_command tools/cli/main.cpp)
add_executable(hookline::command ALIAS hookline_command)
hookline_compile_settings(hookline_command)
set_target_properties(hookline_command PROPERTIES OUTPUT_NAME hookline EXPORT_NAME command
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
target_link_libraries(hookline_command PRIVATE hookline hookline_cli)
# It runs once, and CLI11 takes long to optimise.
set_source_files_properties(tools/cli/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

include(Install)

if(HOOKLINE_PYTHON_PACKAGE)
  add_subdirectory(python python_build)
endif()

if(HOOKLINE_DEVELOP)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  # Only so that the linters see them: tools/package_check.sh builds and runs them as a user would.
  foreach(example IN ITEMS custom_data custom_hook custom_model embedded)
    add_subdirectory(examples/${example} EXCLUDE_FROM_ALL)
  endforeach()
  set_target_properties(embedded PROPERTIES CXX_SCAN_FOR_MODULES OFF)
endif()

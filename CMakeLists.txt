cmake_minimum_required(VERSION 3.25)

file(STRINGS core/version.h version_line REGEX "define HOOKLINE_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(hookline VERSION ${version} DESCRIPTION "A training runner on LibTorch in the style of mmcv" LANGUAGES CXX)

option(HOOKLINE_CUDA "Build the CUDA kernels; needs nvcc and a CUDA LibTorch" OFF)
option(HOOKLINE_DEVELOP "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(HOOKLINE_FUZZ "Build the fuzz targets; needs clang" OFF)
option(HOOKLINE_UNITY "Compile each folder as one file: a faster first build, and slower rebuilds" OFF)
option(HOOKLINE_WERROR "Treat warnings as errors" OFF)
set(HOOKLINE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize; needs clang")
set(HOOKLINE_TEST_PYTHON python3 CACHE STRING "A Python with torch, for the tests that compare with it")
set(HOOKLINE_DASHBOARDS_PYTHON "" CACHE STRING "A Python with tensorboard and mlflow; without one their test is left out")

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
foreach(folder IN LISTS folders ITEMS tests tools)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${HOOKLINE_INCLUDE_DIR}/hookline/${folder}" SYMBOLIC)
endforeach()

# The converter is part of the library, so that the command works wherever it is copied.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/convert_recipe.py)
file(READ tools/convert_recipe.py converter)
file(CONFIGURE OUTPUT "${HOOKLINE_INCLUDE_DIR}/hookline/generated/convert_recipe.inc" CONTENT "R\"python(@converter@)python\"\n" @ONLY)

add_library(hookline SHARED)
add_library(hookline::hookline ALIAS hookline)
hookline_compile_settings(hookline)
set_target_properties(hookline PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_compile_features(hookline PUBLIC cxx_std_20)
target_include_directories(hookline INTERFACE
  "$<BUILD_INTERFACE:${HOOKLINE_INCLUDE_DIR};${PROJECT_BINARY_DIR}/released>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
# at::parallel_for is inline, and stays on one thread in a file that is compiled without OpenMP.
set(dependencies OpenMP::OpenMP_CXX Threads::Threads Iconv::Iconv ZLIB::ZLIB nlohmann_json::nlohmann_json hookline_deps::opencv
  hookline_deps::jpeg hookline_deps::curl hookline_deps::pcre2 hookline_deps::signals2 hookline_deps::utf8proc
  hookline_deps::zip ${CMAKE_DL_LIBS})
list(APPEND dependencies hookline_deps::crypto)
# A user's linker need not find our private dependencies: the library knows where they are at run time.
target_link_options(hookline INTERFACE LINKER:--allow-shlib-undefined)
if(NOT HOOKLINE_SANITIZE)  # A sanitizer's runtime is in the program.
  target_link_options(hookline PRIVATE LINKER:--no-undefined)
endif()
target_link_libraries(hookline PUBLIC LibTorch::LibTorch PRIVATE ${dependencies} spdlog::spdlog hookline_deps::yaml)

list(TRANSFORM folders APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS ${patterns} tools/cli/*.cpp)
set(command_sources tools/cli/arguments.cpp tools/cli/main.cpp)
list(REMOVE_ITEM sources ${command_sources})
list(FILTER sources EXCLUDE REGEX "^optim/kernels/(cpu_kernels|cuda_)|^core/log\\.cpp|^parallel/groups\\.cpp")

# These files use no tensors, and compile faster without the precompiled header than with it.
set(tensor_free "^core/(config|encoding|json|problems|text)|^formats/(atomic|byte|mapped_file|zip|pickle|tfevents|download|tar)|^optim/(schedules|regex|loss_scaler)")
string(APPEND tensor_free "|^runner/(hook\\.|event|heap|priority|log_buffer|checkpoint/(ancestry|folder_lock|previous_files))|^recipe/(class_names|dialects|plugins|python|report)|^tools/cli/(plot|results|training_log)")
string(APPEND tensor_free "|^parallel/(membership|network|rendezvous)")
string(APPEND tensor_free "|^hooks/(early|iter_timer|profiler|signal|loggers/(mlflow|tensorboard|text))")
string(APPEND tensor_free "|^data/vision/(images|transforms/[^f]|datasets/(image_list|list_|folder_))")
string(APPEND tensor_free "|^formats/(http|hubs)")
set(light_sources ${sources})
list(FILTER light_sources INCLUDE REGEX "${tensor_free}")
list(FILTER sources EXCLUDE REGEX "${tensor_free}")
hookline_add_part(light ${light_sources})
hookline_add_part(tensors ${sources})
# At -O2, GCC leaves the loops over pixels scalar.
set_source_files_properties(data/vision/images/pillow_resize.cpp data/vision/images/colour.cpp data/vision/transforms/pixel_steps.cpp
  PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(hookline_light PRIVATE LibTorch::LibTorch ${dependencies} hookline_deps::yaml)
target_link_libraries(hookline_tensors PRIVATE LibTorch::LibTorch ${dependencies})
# Without contraction into fused multiply-adds, every instruction set gives the same bits.
set_source_files_properties(models/kernels/tanh.cpp models/kernels/average_pool.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)
if(HOOKLINE_SANITIZE)  # Its checks keep a loop from being vectorised as asked.
  set_property(SOURCE models/kernels/tanh.cpp models/kernels/average_pool.cpp APPEND PROPERTY COMPILE_OPTIONS -Wno-pass-failed)
endif()
hookline_unite_by_folder(hookline_tensors ${sources})
target_precompile_headers(hookline_tensors PRIVATE <ATen/ATen.h> <torch/nn.h>)

# Apart, because PyTorch's wheel ships a copy of fmt that would shadow the one that spdlog was built with.
hookline_add_part(log core/log.cpp)
target_link_libraries(hookline_log PRIVATE spdlog::spdlog)

include(Kernels)
include(Backends)

add_executable(hookline_command ${command_sources})
add_executable(hookline::command ALIAS hookline_command)
hookline_compile_settings(hookline_command)
set_target_properties(hookline_command PROPERTIES OUTPUT_NAME hookline EXPORT_NAME command
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
target_link_libraries(hookline_command PRIVATE hookline hookline_deps::cli11)

include(Install)

if(HOOKLINE_DEVELOP)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  # Only so that the linters see them: tools/package_check.sh builds and runs them as a user would.
  foreach(example IN ITEMS custom_hook custom_model embedded)
    add_subdirectory(examples/${example} EXCLUDE_FROM_ALL)
  endforeach()
  set_target_properties(embedded PROPERTIES CXX_SCAN_FOR_MODULES OFF)
endif()

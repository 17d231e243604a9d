if(HOOKLINE_FUZZ)
  add_subdirectory(fuzz)
endif()

find_package(GTest REQUIRED CONFIG)

# Tests spend their time in the library, and compile in half the time unoptimised. They and their plugins share one
# precompiled header, and so must share their flags.
function(hookline_test_settings target)
  hookline_compile_settings(${target})
  target_link_libraries(${target} PRIVATE hookline GTest::gmock)
  target_compile_options(${target} PRIVATE -O0)
endfunction()

add_library(hookline_test_support OBJECT)
file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS support/*.cpp)
target_sources(hookline_test_support PRIVATE ${sources})
hookline_test_settings(hookline_test_support)
hookline_unite_by_folder(hookline_test_support ${sources})
target_precompile_headers(hookline_test_support PRIVATE <torch/torch.h> <gmock/gmock.h>)
set_source_files_properties(support/paths.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";BINARY_DIR=\"${PROJECT_BINARY_DIR}\";PYTHON=\"${HOOKLINE_TEST_PYTHON}\"")

file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS */*_test.cpp)
add_library(hookline_test_cases OBJECT ${sources})
hookline_unite_by_folder(hookline_test_cases ${sources})
# One binary, since each costs a link against LibTorch.
add_executable(hookline_tests)
target_link_libraries(hookline_tests PRIVATE hookline_test_cases hookline_test_support hookline GTest::gmock
  GTest::gtest_main ZLIB::ZLIB)
if(HOOKLINE_SANITIZE)
  target_link_options(hookline_tests PRIVATE -fsanitize=${HOOKLINE_SANITIZE})
endif()

hookline_add_plugin(everything recipe/plugins/everything.cpp)
hookline_add_plugin(awkward parallel/plugins/awkward.cpp)
hookline_add_plugin(steps contracts/plugins/steps.cpp)
hookline_add_plugin(example_sentences ../examples/custom_data/sentences.cpp)
set(plugins everything awkward steps example_sentences)
foreach(target IN LISTS plugins ITEMS hookline_test_cases)
  hookline_test_settings(${target})
  set_target_properties(${target} PROPERTIES DEFINE_SYMBOL "")
  target_precompile_headers(${target} REUSE_FROM hookline_test_support)
endforeach()
foreach(fault IN ITEMS no_entry other_abi other_torch missing_symbol duplicate)
  hookline_add_plugin(${fault} recipe/plugins/faulty.cpp)
  hookline_compile_settings(${fault})
  string(TOUPPER ${fault} macro)
  target_compile_definitions(${fault} PRIVATE ${macro})
  target_compile_options(${fault} PRIVATE -O0)
  list(APPEND plugins ${fault})
endforeach()
add_dependencies(hookline_tests hookline_command ${plugins})

# It takes the place of LibTorch's CUDA, and a sanitizer would object to its memory.
if(NOT TARGET LibTorch::CUDA AND NOT HOOKLINE_SANITIZE)
  add_subdirectory(simulated_cuda)
endif()

file(GENERATE OUTPUT suites.cmake CONTENT
  "set(tests \"$<TARGET_FILE:hookline_tests>\")\nset(is_simulated OFF)\ninclude(\"${CMAKE_CURRENT_SOURCE_DIR}/add_suites.cmake\")\n")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/suites.cmake")

# The kernels of the instruction sets that this machine would not choose.
foreach(capability IN ITEMS default avx2)
  add_test(NAME FusedUpdate.With_${capability}_kernels COMMAND hookline_tests --gtest_filter=*FusedUpdate*cpu)
  set_tests_properties(FusedUpdate.With_${capability}_kernels PROPERTIES
    ENVIRONMENT "ATEN_CPU_CAPABILITY=${capability};OMP_NUM_THREADS=1")
endforeach()

add_test(NAME SimdKernels.With_avx2_kernels COMMAND hookline_tests --gtest_filter=SimdKernels.*)
set_tests_properties(SimdKernels.With_avx2_kernels PROPERTIES ENVIRONMENT "ATEN_CPU_CAPABILITY=avx2;OMP_NUM_THREADS=1")

add_test(NAME KillAndResume COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/kill_and_resume.py"
  $<TARGET_FILE:hookline_command> --kills 10)
set_tests_properties(KillAndResume PROPERTIES COST 50)

add_test(NAME ExportedAgainstPython COMMAND "${HOOKLINE_TEST_PYTHON}" "${PROJECT_SOURCE_DIR}/bench/exported.py"
  $<TARGET_FILE:hookline_command>)
add_test(NAME Exporter COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/exporter.py" $<TARGET_FILE:hookline_command>)
set_tests_properties(ExportedAgainstPython Exporter PROPERTIES COST 50
  ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/python;OMP_NUM_THREADS=1")

# Python has no sanitizer's runtime.
if(HOOKLINE_PYTHON_PACKAGE AND NOT HOOKLINE_SANITIZE)
  function(hookline_python_test name)
    add_test(NAME Python.${name} COMMAND "${HOOKLINE_TEST_PYTHON}" ${ARGN})
    set_tests_properties(Python.${name} PROPERTIES COST 60 TIMEOUT 900 ENVIRONMENT
      "PYTHONPATH=${PROJECT_BINARY_DIR}/python;HOOKLINE_COMMAND=$<TARGET_FILE:hookline_command>;OMP_NUM_THREADS=1")
  endfunction()
  file(GLOB files CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    hookline_python_test(${name} -m pytest -q -p no:cacheprovider "${file}")
  endforeach()
  hookline_python_test(examples "${PROJECT_SOURCE_DIR}/bench/python_examples.py" --small)
  # HOOKLINE_PEERS is the environment of bench/peers.sh, which has a folder for each generation of upstream's packages.
  if(HOOKLINE_PEERS)
    foreach(generation IN ITEMS mmcv mmengine)
      add_test(NAME Upstream.${generation} COMMAND "${HOOKLINE_PEERS}/bin/python" -m pytest -q -p no:cacheprovider -W ignore
        "${CMAKE_CURRENT_SOURCE_DIR}/upstream")
      set_tests_properties(Upstream.${generation} PROPERTIES COST 200 TIMEOUT 1500 ENVIRONMENT
        "PYTHONPATH=${HOOKLINE_PEERS}/${generation}:${PROJECT_BINARY_DIR}/python;OMP_NUM_THREADS=1;HOOKLINE_COMMAND=$<TARGET_FILE:hookline_command>")
    endforeach()
  endif()
endif()

add_test(NAME CudaSetup COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/cuda_setup.py")

add_test(NAME TwoHosts COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/two_hosts.py"
  $<TARGET_FILE:hookline_command> --fsdp)
set_tests_properties(TwoHosts PROPERTIES SKIP_RETURN_CODE 77 COST 50 TIMEOUT 600)

# A program without a sanitizer cannot link a library that has one.
file(GLOB releases CONFIGURE_DEPENDS released/*/interface.txt)
if(NOT HOOKLINE_SANITIZE)
  foreach(release IN LISTS releases)
    cmake_path(GET release PARENT_PATH folder)
    cmake_path(GET folder FILENAME commit)
    add_test(NAME Released.${commit} COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/released/check.py"
      "${folder}" "${PROJECT_BINARY_DIR}" "${CMAKE_COMMAND}" "-G${CMAKE_GENERATOR}"
      "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}")
    set_tests_properties(Released.${commit} PROPERTIES COST 100 TIMEOUT 900 ENVIRONMENT OMP_NUM_THREADS=1)
  endforeach()
endif()

if(HOOKLINE_DASHBOARDS_PYTHON)
  add_test(NAME Dashboards COMMAND "${HOOKLINE_DASHBOARDS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/dashboards.py"
    $<TARGET_FILE:hookline_command>)
  set_tests_properties(Dashboards PROPERTIES COST 50 TIMEOUT 600)
endif()

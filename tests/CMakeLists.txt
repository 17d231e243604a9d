if(HOOKLINE_FUZZ)
  add_subdirectory(fuzz)
endif()

find_package(GTest REQUIRED CONFIG)
include(GoogleTest)

# One binary, since each costs a precompiled header and a link against LibTorch.
file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp support/*.cpp)
add_executable(hookline_tests ${sources})
hookline_compile_settings(hookline_tests)
target_link_libraries(hookline_tests PRIVATE hookline GTest::gmock GTest::gtest_main ZLIB::ZLIB)
hookline_unite_by_folder(hookline_tests ${sources})
target_precompile_headers(hookline_tests PRIVATE <torch/torch.h> <gmock/gmock.h>)
# Tests spend their time in the library, and compile in half the time unoptimised.
target_compile_options(hookline_tests PRIVATE -O0)
set_source_files_properties(support/paths.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";BINARY_DIR=\"${PROJECT_BINARY_DIR}\";PYTHON=\"${HOOKLINE_TEST_PYTHON}\"")

hookline_add_plugin(everything recipe/plugins/everything.cpp)
hookline_add_plugin(awkward parallel/plugins/awkward.cpp)
set(plugins everything awkward)
foreach(fault IN ITEMS no_entry other_abi other_torch missing_symbol duplicate)
  hookline_add_plugin(${fault} recipe/plugins/faulty.cpp)
  string(TOUPPER ${fault} macro)
  target_compile_definitions(${fault} PRIVATE ${macro})
  list(APPEND plugins ${fault})
endforeach()
foreach(plugin IN LISTS plugins)
  hookline_compile_settings(${plugin})
  target_compile_options(${plugin} PRIVATE -O0)
endforeach()
add_dependencies(hookline_tests hookline_command ${plugins})

# Tests run side by side, so each keeps to one thread unless it asks for more.
gtest_discover_tests(hookline_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
  PROPERTIES TIMEOUT 600 ENVIRONMENT OMP_NUM_THREADS=1)

# The kernels of the instruction sets that this machine would not choose.
foreach(capability IN ITEMS default avx2)
  add_test(NAME FusedUpdate.With_${capability}_kernels COMMAND hookline_tests --gtest_filter=*FusedUpdate*cpu)
  set_tests_properties(FusedUpdate.With_${capability}_kernels PROPERTIES
    ENVIRONMENT "ATEN_CPU_CAPABILITY=${capability};OMP_NUM_THREADS=1")
endforeach()

add_test(NAME KillAndResume COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/kill_and_resume.py"
  $<TARGET_FILE:hookline_command> --kills 10)

add_test(NAME ExportedAgainstPython COMMAND "${HOOKLINE_TEST_PYTHON}" "${PROJECT_SOURCE_DIR}/bench/exported.py"
  $<TARGET_FILE:hookline_command>)
add_test(NAME Exporter COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/exporter.py" $<TARGET_FILE:hookline_command>)
set_tests_properties(ExportedAgainstPython Exporter PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/tools;OMP_NUM_THREADS=1")

add_test(NAME TwoHosts COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/two_hosts.py"
  $<TARGET_FILE:hookline_command> --fsdp)
set_tests_properties(TwoHosts PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

# A program without a sanitizer cannot link a library that has one.
file(GLOB releases CONFIGURE_DEPENDS released/*/interface.txt)
if(NOT HOOKLINE_SANITIZE)
  foreach(release IN LISTS releases)
    cmake_path(GET release PARENT_PATH folder)
    cmake_path(GET folder FILENAME commit)
    add_test(NAME Released.${commit} COMMAND "${HOOKLINE_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/released/check.py"
      "${folder}" "${PROJECT_BINARY_DIR}" "${CMAKE_COMMAND}" "-G${CMAKE_GENERATOR}"
      "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}")
    set_tests_properties(Released.${commit} PROPERTIES TIMEOUT 900 ENVIRONMENT OMP_NUM_THREADS=1)
  endforeach()
endif()

if(HOOKLINE_DASHBOARDS_PYTHON)
  add_test(NAME Dashboards COMMAND "${HOOKLINE_DASHBOARDS_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/dashboards.py"
    $<TARGET_FILE:hookline_command>)
  set_tests_properties(Dashboards PROPERTIES TIMEOUT 600)
endif()

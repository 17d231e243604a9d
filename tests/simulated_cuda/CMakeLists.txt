# The library, the command and the tests once more, in simulated/. The library has the same object files, but for those
# that see CUDA's headers: they get the ones in include/.
set(folder "${PROJECT_BINARY_DIR}/simulated")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/optim/kernels/cuda_kernels.cu")
file(READ "${PROJECT_SOURCE_DIR}/optim/kernels/cuda_kernels.cu" kernels)
string(REGEX REPLACE "([a-z_]+)<<<([^>]*)>>>" "launch(\\1, \\2)" kernels "${kernels}")
file(CONFIGURE OUTPUT cuda_kernels.cc CONTENT "@kernels@" @ONLY)
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/cuda_kernels.cc" PROPERTIES
  COMPILE_OPTIONS "-O2;-ffp-contract=off;-Wno-unknown-pragmas" SKIP_UNITY_BUILD_INCLUSION ON)

list(TRANSFORM cuda_switch_sources PREPEND "${PROJECT_SOURCE_DIR}/" OUTPUT_VARIABLE switched)
add_library(simulated_library SHARED batch_norm.cpp memory.cpp operators.cpp streams.cpp ${switched}
  "${CMAKE_CURRENT_BINARY_DIR}/cuda_kernels.cc" "${PROJECT_SOURCE_DIR}/optim/kernels/cuda_engine.cpp"
  "${PROJECT_SOURCE_DIR}/parallel/groups.cpp")
hookline_compile_settings(simulated_library)
set_target_properties(simulated_library PROPERTIES OUTPUT_NAME hookline LIBRARY_OUTPUT_DIRECTORY "${folder}/lib"
  UNITY_BUILD ${HOOKLINE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(simulated_library PRIVATE -O0 -Wno-pedantic)  # For the macros that register with LibTorch.
target_compile_definitions(simulated_library PRIVATE HOOKLINE_CUDA USE_C10D_GLOO USE_C10D_NCCL)
target_include_directories(simulated_library BEFORE PRIVATE include "${gloo_headers}")
get_target_property(parts hookline SOURCES)
list(FILTER parts EXCLUDE REGEX "hookline_(cuda_switch|backends)")
target_sources(simulated_library PRIVATE ${parts})
target_link_libraries(simulated_library PUBLIC LibTorch::LibTorch PRIVATE ${dependencies} spdlog::spdlog hookline_deps::yaml)
target_link_options(simulated_library INTERFACE LINKER:--allow-shlib-undefined)

# The command finds the library beside itself, and a plugin takes the one that is loaded.
add_custom_target(simulated_command
  "${CMAKE_COMMAND}" -E copy_if_different $<TARGET_FILE:hookline_command> "${folder}/bin/hookline")

add_library(simulated_cases OBJECT tests/budgets_test.cpp tests/checks_test.cpp tests/faults_test.cpp tests/memory_test.cpp)
set_target_properties(simulated_cases PROPERTIES UNITY_BUILD ${HOOKLINE_UNITY})
hookline_add_plugin(simulated_hooks tests/hooks.cpp)
foreach(target IN ITEMS simulated_cases simulated_hooks)
  hookline_test_settings(${target})
  set_target_properties(${target} PROPERTIES DEFINE_SYMBOL "")
  target_precompile_headers(${target} REUSE_FROM hookline_test_support)
endforeach()

add_executable(simulated_tests $<TARGET_OBJECTS:hookline_test_cases> $<TARGET_OBJECTS:hookline_test_support>
  $<TARGET_OBJECTS:simulated_cases>)
set_target_properties(simulated_tests PROPERTIES OUTPUT_NAME hookline_tests RUNTIME_OUTPUT_DIRECTORY "${folder}/bin")
target_link_libraries(simulated_tests PRIVATE simulated_library GTest::gmock GTest::gtest_main ZLIB::ZLIB)
add_dependencies(simulated_tests simulated_command simulated_hooks ${plugins})

file(GENERATE OUTPUT suites.cmake CONTENT
  "set(tests \"$<TARGET_FILE:simulated_tests>\")\nset(is_simulated ON)\ninclude(\"${PROJECT_SOURCE_DIR}/tests/add_suites.cmake\")\n")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/suites.cmake")

# The readers are compiled again with instrumentation, with the little of core/ that they use.
file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/formats/*.cpp")
foreach(name IN ITEMS encoding error json python_literals text value)
  list(APPEND sources "${PROJECT_SOURCE_DIR}/core/${name}.cpp")
endforeach()
add_library(fuzzed_readers STATIC ${sources})
hookline_compile_settings(fuzzed_readers)
target_link_libraries(fuzzed_readers PUBLIC LibTorch::LibTorch ${dependencies})
target_compile_options(fuzzed_readers PUBLIC -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
  -fno-sanitize=vptr -fno-sanitize-recover=all)
target_compile_definitions(fuzzed_readers PUBLIC _GLIBCXX_ASSERTIONS)
target_link_options(fuzzed_readers PUBLIC -fsanitize=fuzzer,address,undefined)

foreach(reader IN ITEMS pickle pth safetensors npy idx)
  add_executable(fuzz_${reader} fuzz_reader.cpp)
  hookline_compile_settings(fuzz_${reader})
  target_compile_definitions(fuzz_${reader} PRIVATE READER="${reader}")
  target_link_libraries(fuzz_${reader} PRIVATE fuzzed_readers)
endforeach()

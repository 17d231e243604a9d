# Readers are in the main part. The inner loops of the others would only become slow.
target_compile_options(hookline_main PRIVATE -fsanitize=fuzzer-no-link)

# From the library's objects, since it does not export every reader.
add_executable(fuzz_reader fuzz_reader.cpp $<TARGET_PROPERTY:hookline,SOURCES>)
hookline_compile_settings(fuzz_reader)
target_link_libraries(fuzz_reader PRIVATE $<TARGET_PROPERTY:hookline,LINK_LIBRARIES>)
target_link_options(fuzz_reader PRIVATE -fsanitize=fuzzer)

# CTest includes this. Each suite of the binary `tests` is one test, and its GPU cases are another: a process for each
# case would spend more time loading LibTorch than testing.
execute_process(COMMAND "${tests}" --gtest_list_tests OUTPUT_VARIABLE listing RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${tests} does not list its tests; build it first")
endif()
string(REGEX REPLACE " +#[^\n]*" "" listing "${listing}")
string(REGEX MATCHALL "[A-Za-z0-9_/]+\\.\n(  [^\n]+\n)+" suites "${listing}")
if(NOT suites)
  message(FATAL_ERROR "${tests} has no tests")
endif()

# Tests run side by side, so each keeps to one thread unless it asks for more.
function(add_suite name filter)
  add_test(${name} "${tests}" "--gtest_filter=${filter}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 ENVIRONMENT OMP_NUM_THREADS=1 ${ARGN})
endfunction()

foreach(cases IN LISTS suites)
  string(REGEX MATCH "^[^.]+" suite "${cases}")
  add_suite(${suite} "${suite}.*-*/cuda")
  if(cases MATCHES "/cuda\n")
    add_suite(${suite}/cuda "${suite}.*/cuda" SKIP_REGULAR_EXPRESSION "no GPU")
  endif()
endforeach()

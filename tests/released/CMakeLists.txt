# A user's project, written for RELEASE and built against today's installed package by check.py.
cmake_minimum_required(VERSION 3.25)
project(released LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(hookline REQUIRED)

add_library(uses SHARED uses.cpp)
target_include_directories(uses PRIVATE "${RELEASE}")
target_link_libraries(uses PRIVATE hookline::hookline)
target_link_options(uses PRIVATE LINKER:--no-undefined)

# Each builds where its own config looks for it.
file(GLOB examples "${FILES}/examples/*")
foreach(example IN LISTS examples)
  add_subdirectory("${example}" "${example}/build")
endforeach()

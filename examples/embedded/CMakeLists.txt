cmake_minimum_required(VERSION 3.25)
project(embedded LANGUAGES CXX)

if(NOT TARGET hookline::hookline)
  find_package(hookline REQUIRED)
endif()

add_executable(embedded main.cpp)
target_link_libraries(embedded PRIVATE hookline::hookline)

cmake_minimum_required(VERSION 3.25)
project(custom_data LANGUAGES CXX)

if(NOT TARGET hookline::hookline)
  find_package(hookline REQUIRED)
endif()

hookline_add_plugin(sentences sentences.cpp)

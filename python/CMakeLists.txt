# The package, importable from python/ in the build folder. docs/python.md says how a wheel is made of it.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_library(HOOKLINE_TORCH_PYTHON torch_python PATHS "${LibTorch_LIBRARY_DIR}" NO_DEFAULT_PATH REQUIRED)
# The one that torch was built with, since torch's types pass through it.
find_path(HOOKLINE_PYBIND11_INCLUDE_DIR pybind11/pybind11.h PATHS "${LibTorch_INCLUDE_DIR}" NO_DEFAULT_PATH REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/hookline")
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
Python_add_library(hookline_python MODULE WITH_SOABI ${sources})
hookline_compile_settings(hookline_python)
set_target_properties(hookline_python PROPERTIES OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY "${package}"
  UNITY_BUILD ${HOOKLINE_UNITY} UNITY_BUILD_BATCH_SIZE 0
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/../../lib;${LibTorch_LIBRARY_DIR}")
# It only passes calls on, and pybind11's templates take twice as long at -O2.
target_compile_options(hookline_python PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_link_libraries(hookline_python PRIVATE hookline hookline_cli "${HOOKLINE_TORCH_PYTHON}")

set(needs_cuda False)
if(HOOKLINE_CUDA)
  set(needs_cuda True)
endif()
file(CONFIGURE OUTPUT "${package}/_build.py" @ONLY CONTENT
  "VERSION = \"@PROJECT_VERSION@\"\nTORCH_VERSION = \"@LibTorch_VERSION@\"\nNEEDS_CUDA = @needs_cuda@\n")

if(SKBUILD)
  set_target_properties(hookline hookline_python PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/../torch/lib")
  install(TARGETS hookline hookline_python LIBRARY DESTINATION hookline COMPONENT python)
  install(FILES "${package}/_build.py" DESTINATION hookline COMPONENT python)
  return()
endif()
file(GLOB files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS hookline/*.py hookline/*.pyi hookline/py.typed)
foreach(file IN LISTS files ITEMS hookline/_onnx hookline/_upstream hookline_export)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${file}" "${PROJECT_BINARY_DIR}/python/${file}" SYMBOLIC)
endforeach()

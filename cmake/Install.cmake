include(CMakePackageConfigHelpers)

# The prefix finds its own library relative to itself, and its dependencies where they were at build time. The build
# tree has the same layout and the same paths: CMake would pad others with empty entries, which mean the working folder.
file(RELATIVE_PATH bin_to_lib "/${CMAKE_INSTALL_BINDIR}" "/${CMAKE_INSTALL_LIBDIR}")
set_target_properties(hookline hookline_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
set_target_properties(hookline PROPERTIES INSTALL_RPATH "${LibTorch_LIBRARY_DIR}")
set_target_properties(hookline_command PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/../lib;${LibTorch_LIBRARY_DIR}")

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/hookline")
install(TARGETS hookline hookline_command EXPORT hooklineTargets)
install(EXPORT hooklineTargets NAMESPACE hookline:: DESTINATION "${package_dir}")
install(DIRECTORY configs DESTINATION "${CMAKE_INSTALL_DATADIR}/hookline")
install(DIRECTORY python/hookline_export DESTINATION "${CMAKE_INSTALL_DATADIR}/hookline/python" PATTERN __pycache__ EXCLUDE)

file(STRINGS cmake/public_headers.txt public_headers REGEX "^[a-z]")
foreach(header IN LISTS public_headers)
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES ${header} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/hookline/${folder}")
endforeach()

file(STRINGS cmake/released_headers.txt moved_headers REGEX "^[a-z]")
foreach(move IN LISTS moved_headers)
  string(REPLACE " " ";" move "${move}")
  list(POP_FRONT move old new)
  file(CONFIGURE OUTPUT "released/hookline/${old}" CONTENT "#pragma once\n\n#include <hookline/${new}>\n")
endforeach()
install(DIRECTORY "${PROJECT_BINARY_DIR}/released/hookline" TYPE INCLUDE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/public_headers.txt cmake/released_headers.txt)

configure_package_config_file(cmake/hooklineConfig.cmake.in package/hooklineConfig.cmake
  INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(package/hooklineConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/package/hooklineConfig.cmake"
  "${PROJECT_BINARY_DIR}/package/hooklineConfigVersion.cmake" cmake/FindLibTorch.cmake cmake/HooklinePlugin.cmake
  DESTINATION "${package_dir}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "hookline-${PROJECT_VERSION}-torch${LibTorch_VERSION}-${CMAKE_SYSTEM_PROCESSOR}")
  include(CPack)
endif()

find_program(HOOKLINE_CCACHE ccache)

# The settings that all of the project's own targets share.
function(hookline_compile_settings target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON
    COMPILE_WARNING_AS_ERROR ${HOOKLINE_WERROR})
  target_include_directories(${target} PRIVATE "${HOOKLINE_INCLUDE_DIR}")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wno-missing-field-initializers>"
    # A project that fetches us and names no build type still wants a fast library.
    "$<$<CONFIG:>:-O2>"
    # These two misfire inside libstdc++ and LibTorch when GCC optimises.
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-maybe-uninitialized>"
    "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  if(HOOKLINE_SANITIZE)
    target_compile_options(${target} PRIVATE -O1 -gline-tables-only -fno-omit-frame-pointer
      -fsanitize=${HOOKLINE_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -DHOOKLINE_SANITIZE)
    target_link_options(${target} PRIVATE -fsanitize=${HOOKLINE_SANITIZE})
  endif()
  if(HOOKLINE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER "${HOOKLINE_CCACHE}")
  endif()
endfunction()

# With HOOKLINE_UNITY, a top-level folder's files are compiled as one, and so are those in its vision/. So their private
# names must differ. A compiler spends most of its time on a file in LibTorch's templates, even when they are precompiled.
function(hookline_unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${HOOKLINE_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    string(REGEX MATCH "^[a-z]+(/vision)?" folder ${source})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# A part of the shared library. The parts differ in the headers that they see or precompile.
function(hookline_add_part name)
  add_library(hookline_${name} OBJECT ${ARGN})
  hookline_compile_settings(hookline_${name})
  target_sources(hookline PRIVATE $<TARGET_OBJECTS:hookline_${name}>)
endfunction()

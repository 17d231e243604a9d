# hookline_add_plugin(name source...) builds lib<name>.so, for `custom_imports` or `--plugin`.
function(hookline_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE hookline::hookline)
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON CXX_SCAN_FOR_MODULES OFF)
endfunction()

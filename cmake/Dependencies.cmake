# Finding what the build needs, and saying how to install what is missing.

file(STRINGS ${PROJECT_SOURCE_DIR}/tools/packages.txt lines REGEX "^build ")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/packages.txt)
list(TRANSFORM lines REPLACE "^build " "")
list(JOIN lines " " packages)
set(SENNIT_INSTALL_LINE "sudo apt-get install ${packages}")

function(sennit_report_missing what)
  if(SENNIT_BUILD_PYTHON)
    string(APPEND SENNIT_INSTALL_LINE " python3-dev")
  endif()
  message(FATAL_ERROR "Sennit needs ${what}, which is missing. On Debian or Ubuntu, run:\n"
                      "  ${SENNIT_INSTALL_LINE}\nElsewhere, install the equivalents.")
endfunction()

# As find_package(NAME ... REQUIRED).
macro(sennit_find name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    sennit_report_missing(${name})
  endif()
endmacro()

# Makes the target PkgConfig::NAME.
macro(sennit_find_with_pkg_config name module)
  sennit_find(PkgConfig)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${module})
  if(NOT ${name}_FOUND)
    sennit_report_missing(${module})
  endif()
endmacro()

# Makes the target NAME::NAME, for a C library that ships nothing for CMake or pkg-config.
function(sennit_find_library name header)
  find_library(${name}_LIBRARY ${name})
  find_path(${name}_INCLUDE_DIR ${header})
  if(NOT ${name}_LIBRARY OR NOT ${name}_INCLUDE_DIR)
    sennit_report_missing(lib${name})
  endif()
  add_library(${name}::${name} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(${name}::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
                                                    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

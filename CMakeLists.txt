cmake_minimum_required(VERSION 3.25)
project(sennit VERSION 0.2.0 DESCRIPTION "The network stack for AI training" LANGUAGES C CXX)

option(SENNIT_BUILD_TESTS "Build the tests" OFF)
option(SENNIT_WITH_MPI "Let sweeps run under mpirun, if MPI is installed" ON)
option(SENNIT_BUILD_PYTHON "Build the Python package" OFF)
option(SENNIT_WITH_CUDA "Offer the target `cuda`, which needs nvcc" OFF)
option(SENNIT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(SENNIT_SANITIZERS "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Modules.cmake)

find_package(Threads REQUIRED)
sennit_find(fmt)

add_subdirectory(src)
add_subdirectory(bench EXCLUDE_FROM_ALL)
if(SENNIT_WITH_CUDA)
  include(cmake/Cuda.cmake)
endif()

if(SENNIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(SENNIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# A second libsennit, with the CUDA path, and the program that tries it on a GPU. Both go to cuda/ in
# the build folder, and are built only as the target `cuda`.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPUs to build for")
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  # Or else neither a later `make build` nor a later `make cuda` would work.
  unset(CMAKE_CUDA_COMPILER CACHE)
  set(SENNIT_WITH_CUDA OFF CACHE BOOL "" FORCE)
  message(FATAL_ERROR "The CUDA path needs nvcc, of CUDA 12 or later. Put it on PATH.")
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake learnt this in 3.25.2.

# Sums and FP8 must round as on a CPU, so nothing may be fused, flushed or approximated.
set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} --expt-relaxed-constexpr --fmad=false --ftz=false --prec-div=true")
if(SENNIT_WARNINGS_AS_ERRORS)
  string(APPEND CMAKE_CUDA_FLAGS " --Werror=all-warnings")
endif()
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

# The host compiler's options mean nothing to nvcc, so the kernels have a target of their own.
function(sennit_kernels name source)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(${name} PROPERTIES COMPILE_OPTIONS "")
endfunction()
sennit_kernels(cuda_kernels src/comm/cuda/kernels.cu)
sennit_kernels(cuda_joint_kernels bench/cuda/joint_kernels.cu)

file(GLOB host_sources CONFIGURE_DEPENDS src/comm/cuda/*.cpp)
add_library(cuda_host OBJECT EXCLUDE_FROM_ALL ${host_sources})
target_link_libraries(cuda_host PUBLIC sennit_comm CUDA::cudart_static)

add_library(cuda_library SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:sennit_comm>)
target_link_libraries(cuda_library PRIVATE cuda_host cuda_kernels)
get_target_property(link_options sennit LINK_OPTIONS)
set_target_properties(
  cuda_library
  PROPERTIES OUTPUT_NAME sennit VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_OPTIONS "${link_options}"
             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda)
install(TARGETS cuda_library LIBRARY COMPONENT cuda EXCLUDE_FROM_ALL)

add_executable(bench_cuda EXCLUDE_FROM_ALL bench/cuda/main.cpp bench/cuda/joint.cpp tests/cuda_support/trial.cpp)
target_include_directories(bench_cuda PRIVATE tests)
target_link_libraries(bench_cuda PRIVATE cuda_host cuda_kernels cuda_joint_kernels)
set_target_properties(bench_cuda PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda)

set_target_properties(cuda_host bench_cuda PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_target_properties(cuda_library bench_cuda PROPERTIES LINKER_LANGUAGE CXX)
add_custom_target(cuda DEPENDS cuda_library bench_cuda)

# sennit_mpi.so, which the program loads only for a sweep under mpirun. Without MPI, all else builds.
set(plugin_folder ${CMAKE_INSTALL_LIBDIR}/sennit)
file(RELATIVE_PATH from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/sennit)
target_compile_definitions(sennit_study PRIVATE SENNIT_PLUGINS_FROM_PROGRAM="${from_program}")

# MPI itself does not pass the sanitizers.
if(SENNIT_WITH_MPI AND NOT SENNIT_SANITIZERS)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
endif()
if(MPI_CXX_FOUND)
  add_library(sennit_mpi MODULE study/mpi/main.cpp)
  target_include_directories(sennit_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(sennit_mpi PRIVATE MPI::MPI_CXX)
  set_target_properties(sennit_mpi PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                              INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(sennit_program sennit_mpi)
  install(TARGETS sennit_mpi DESTINATION ${plugin_folder})
endif()

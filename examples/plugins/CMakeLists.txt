cmake_minimum_required(VERSION 3.16)
project(sennit_plugins CXX)

find_package(sennit 0.2 REQUIRED)

# Each source file is one plug-in: NAME.cpp makes libNAME.so.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE sennit::plugin)
endforeach()

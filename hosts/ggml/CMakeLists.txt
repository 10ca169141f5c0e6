# The plug-in for llama.cpp, built against the private headers in TWOFOUR_LLAMA_CPP. This is a part
# of the project, and in the Python package also a project of its own: see cmake/Kit.cmake.
if(NOT TARGET twofour_static)
  cmake_minimum_required(VERSION 3.21)
  project(twofour_ggml CXX)
  include(${TWOFOUR_KIT}/library.cmake)
endif()

set(ggml ${TWOFOUR_LLAMA_CPP}/ggml)
file(STRINGS ${ggml}/CMakeLists.txt numbers REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" numbers "${numbers}")
list(JOIN numbers . ggml_version)

# It links to no ggml: the program that loads it has one.
add_library(twofour-ggml MODULE
  buffer.cpp host.cpp layout.cpp pages.cpp plugin.cpp product.cpp stock.cpp weight.cpp)
target_compile_features(twofour-ggml PRIVATE cxx_std_20)
target_compile_definitions(twofour-ggml PRIVATE TWOFOUR_GGML_VERSION="${ggml_version}")
target_include_directories(twofour-ggml SYSTEM PRIVATE ${ggml}/include ${ggml}/src ${ggml}/src/ggml-cpu)
target_link_libraries(twofour-ggml PRIVATE twofour_static ${CMAKE_DL_LIBS})
# ggml keeps pointers into it, even if it is told to unload it.
target_link_options(twofour-ggml PRIVATE
  LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(COMMAND twofour_configure)
  twofour_configure(twofour-ggml)
endif()

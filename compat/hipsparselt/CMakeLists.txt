twofour_add_front_end(twofour-hipsparselt api.cpp cpu.cpp product.cpp runtime.cpp)
# The same over AMD's runtime. It is a library of its own, since that one defines hipMalloc too.
if(TARGET twofour_hip)
  twofour_add_front_end(twofour-hipsparselt-rocm api.cpp gpu.cpp product.cpp)
  target_link_libraries(twofour-hipsparselt-rocm PRIVATE twofour_hip)
  # AMD's headers come first, and ours fill in those that are not installed.
  set_property(TARGET twofour-hipsparselt-rocm PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  target_compile_options(twofour-hipsparselt-rocm INTERFACE -idirafter${CMAKE_CURRENT_SOURCE_DIR}/include)
endif()
include(cmake/Install.cmake)

# The operator library for ONNX Runtime. It needs nothing of the runtime to build, so the Python
# package ships it.
#
# It runs on the session's threads. With a threads.cpp of its own, compiled without OpenMP, the
# archive's is left out, and the library loads where there is no libgomp.
find_package(Threads REQUIRED)
add_library(twofour-onnxruntime MODULE
  layer.cpp operators.cpp runtime.cpp ${PROJECT_SOURCE_DIR}/src/core/threads.cpp)
twofour_configure(twofour-onnxruntime)
target_include_directories(twofour-onnxruntime PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
add_dependencies(twofour-onnxruntime twofour_static)
target_link_libraries(twofour-onnxruntime PRIVATE $<TARGET_FILE:twofour_static> Threads::Threads)
# The runtime unloads it with a session's options, while its threads still hold our scratch.
target_link_options(twofour-onnxruntime PRIVATE
  LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(twofour-onnxruntime PROPERTIES LINK_DEPENDS $<TARGET_FILE:twofour_static>)

if(TWOFOUR_PYTHON)
  set_target_properties(twofour-onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${python_output})
  add_dependencies(python_modules twofour-onnxruntime)
  install(TARGETS twofour-onnxruntime LIBRARY DESTINATION twofour COMPONENT python EXCLUDE_FROM_ALL)
endif()
if(NOT SKBUILD)
  install(TARGETS twofour-onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

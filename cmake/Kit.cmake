# What the Python package needs to build a plug-in against a user's own host: the library as an
# archive, its headers, and the plug-in's sources. python/twofour/_hosts/plugins.py does that.
set(kit ${python_output}/_kit)
set_target_properties(twofour_static PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${kit})
add_dependencies(python_modules twofour_static)

get_target_property(needs twofour_objects LINK_LIBRARIES)
if(OpenMP::OpenMP_CXX IN_LIST needs)
  set(find_openmp "find_package(OpenMP REQUIRED)")
endif()
file(CONFIGURE OUTPUT ${kit}/library.cmake @ONLY CONTENT [[
find_package(Threads REQUIRED)
@find_openmp@
add_library(twofour_static INTERFACE)
target_include_directories(twofour_static INTERFACE ${TWOFOUR_KIT}/include)
target_link_libraries(twofour_static INTERFACE ${TWOFOUR_KIT}/libtwofour_static.a @needs@)
]])

foreach(folder include hosts)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${kit}/${folder} SYMBOLIC)
endforeach()
install(DIRECTORY include hosts DESTINATION twofour/_kit COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${kit}/library.cmake $<TARGET_FILE:twofour_static>
  DESTINATION twofour/_kit COMPONENT python EXCLUDE_FROM_ALL)

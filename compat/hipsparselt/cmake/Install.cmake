# Someone who built only the target twofour installs only that.
install(CODE [[
  if(NOT EXISTS "$<TARGET_FILE:twofour-hipsparselt>")
    message(STATUS "Not built, so not installed: twofour-hipsparselt")
    return()
  endif()
]])

# No installed file has a path that ROCm uses, and none records the prefix.
install(TARGETS twofour-hipsparselt)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/twofour-hipsparselt)

file(RELATIVE_PATH lib_to_headers
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR}/twofour-hipsparselt)
file(RELATIVE_PATH lib_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_PREFIX})
set(library_file ${CMAKE_SHARED_LIBRARY_PREFIX}twofour-hipsparselt${CMAKE_SHARED_LIBRARY_SUFFIX})

configure_file(cmake/twofour-hipsparselt.pc.in twofour-hipsparselt.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/twofour-hipsparselt.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# find_package looks in every folder whose name starts with the package's, so one serves both.
function(twofour_install_rocm_package package version_header)
  file(STRINGS include/${version_header} lines REGEX "^#define [A-Za-z_]+ [0-9]+$")
  list(TRANSFORM lines REPLACE ".* " "")
  list(SUBLIST lines 0 3 numbers)
  list(JOIN numbers . package_version)
  string(TOUPPER ${package} package_in_capitals)
  foreach(name IN ITEMS config config-version)
    configure_file(cmake/${name}.cmake.in ${package}-${name}.cmake @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${package}-${name}.cmake
      DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/hipsparselt-twofour)
  endforeach()
endfunction()

twofour_install_rocm_package(hip hip/hip_version.h)
twofour_install_rocm_package(hipsparselt hipsparselt/hipsparselt-version.h)

if(NOT TARGET twofour-hipsparselt-rocm)
  return()
endif()

# Only hipsparselt/ goes ahead of ROCm's headers, and find_package looks in no such folder unasked.
install(TARGETS twofour-hipsparselt-rocm)
install(DIRECTORY include/hipsparselt DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/twofour-hipsparselt-rocm)
configure_file(cmake/twofour-hipsparselt-rocm.pc.in twofour-hipsparselt-rocm.pc @ONLY)
configure_file(cmake/rocm-config.cmake.in rocm/hipsparselt-config.cmake @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/twofour-hipsparselt-rocm.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rocm/hipsparselt-config.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/rocm-twofour)

# What every maker's back end shares. It needs no GPU toolkit, so every build of the tests has it.
add_library(twofour_gpu STATIC EXCLUDE_FROM_ALL
  convert.cpp device.cpp matmul.cpp plan.cpp search.cpp steps.cpp trust.cpp upload.cpp)
twofour_configure(twofour_gpu)
target_include_directories(twofour_gpu PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)

# twofour_add_device_library(MAKER RPATH): libtwofour-MAKER, from twofour_MAKER_objects. The checks of
# arguments are private to libtwofour, so they are compiled into both.
function(twofour_add_device_library maker rpath)
  set(library twofour_${maker})
  add_library(${library} SHARED
    ../gpu/public/c_api.cpp ../core/checks.cpp ../core/conversion_checks.cpp ../core/problem.cpp)
  add_library(twofour::${maker} ALIAS ${library})
  twofour_configure(${library})
  twofour_export_only_api(${library})
  target_link_libraries(${library} PUBLIC twofour PRIVATE ${library}_objects)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME twofour-${maker} EXPORT_NAME ${maker} INSTALL_RPATH "${rpath}")
  install(TARGETS ${library} EXPORT twofour)
  twofour_install_pkg_config(twofour-${maker}.pc.in)
endfunction()

if(TWOFOUR_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/gpu ${PROJECT_BINARY_DIR}/tests/gpu)
endif()

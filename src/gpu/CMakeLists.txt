# What every maker's back end shares. It needs no GPU toolkit, so every build of the tests has it.
add_library(twofour_gpu STATIC EXCLUDE_FROM_ALL
  convert.cpp device.cpp matmul.cpp plan.cpp search.cpp steps.cpp trust.cpp upload.cpp)
twofour_configure(twofour_gpu)
target_include_directories(twofour_gpu PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)

if(TWOFOUR_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/gpu ${PROJECT_BINARY_DIR}/tests/gpu)
endif()

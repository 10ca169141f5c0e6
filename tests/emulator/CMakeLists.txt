# add_cuda_test(NAME DEVICE SOURCES ... FLAGS ...): a GoogleTest program that nvcc compiles and the
# emulator runs, as the device sm_DEVICE.
function(add_cuda_test name device)
  cmake_parse_arguments(ARG "" "" "SOURCES;FLAGS" ${ARGN})
  set(gtest_includes $<TARGET_PROPERTY:GTest::gtest,INTERFACE_INCLUDE_DIRECTORIES>)
  foreach(source IN LISTS ARG_SOURCES)
    cmake_path(GET source STEM stem)
    twofour_compile_cuda(${source} ${stem}.o -std=c++17 ${ARG_FLAGS}
      "-Xcompiler=-idirafter,$<JOIN:${gtest_includes},$<COMMA>-idirafter$<COMMA>>"
      -I${PROJECT_SOURCE_DIR}/emulator/include)
    list(APPEND objects ${stem}.o)
  endforeach()
  twofour_add_test(${name} emulator SOURCES ${objects} LIBRARIES twofour_emulator)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT TWOFOUR_EMULATOR_DEVICE=sm_${device})
endfunction()

# run_on_emulator(NAME PROGRAM FILTER SETTING=VALUE...)
function(run_on_emulator name program filter)
  twofour_run_test(${name} emulator ${program} --gtest_filter=${filter})
  list(TRANSFORM ARGN PREPEND TWOFOUR_EMULATOR_)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${ARGN}")
endfunction()

twofour_add_test(emulator_ptx_test emulator
  SOURCES
    ptx/arithmetic_test.cpp
    ptx/async_test.cpp
    ptx/checks_test.cpp
    ptx/counters_test.cpp
    ptx/fuzzer.cpp
    ptx/harness.cpp
    ptx/matrix_test.cpp
    ptx/parser_test.cpp
  LIBRARIES twofour_emulator_core)

if(TWOFOUR_SANITIZE)
  return()  # code from nvcc is tested in the build without sanitizers
endif()

add_cuda_test(emulator_cuda_test 80
  SOURCES cuda/faults_test.cu cuda/kernels_test.cu cuda/runtime_test.cu
  FLAGS -arch=sm_80 -lineinfo)

add_cuda_test(emulator_conversion_test 89
  SOURCES cuda/conversion_test.cu
  FLAGS -arch=sm_89 -O1)

add_subdirectory(../cutlass cutlass)
if(TARGET cutlass_kernels)
  twofour_add_gtest(emulator_cutlass_async_test
    SOURCES cuda/cutlass_async_test.cpp ../../emulator/base/real.cpp ../../emulator/base/type.cpp
    LIBRARIES cutlass_kernels twofour_emulator)
  target_include_directories(emulator_cutlass_async_test PRIVATE ../../emulator)
  run_on_emulator(emulator_hopper_test emulator_cutlass_async_test "Hopper.*" DEVICE=sm_90 SMS=2)
  run_on_emulator(emulator_blackwell_test emulator_cutlass_async_test "Blackwell.*"
    DEVICE=sm_100 SMS=2 RACES=report)
  add_cuda_test(emulator_cutlass_test 89
    SOURCES cuda/cutlass_test.cu
    FLAGS -arch=compute_89 -O2 --expt-relaxed-constexpr -isystem ${TWOFOUR_CUTLASS_INCLUDE})
else()
  skip_aloud(emulator_cutlass_test "TWOFOUR_CUTLASS_INCLUDE does not name CUTLASS's headers")
endif()

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  twofour_run_test(emulator_install_test emulator ${CMAKE_COMMAND}
    -DBUILD=${PROJECT_BINARY_DIR}/emulator -DLIBDIR=${CMAKE_INSTALL_LIBDIR}
    -DWORK=${CMAKE_CURRENT_BINARY_DIR}/installed
    -DNVCC=${CUDAToolkit_NVCC_EXECUTABLE} -DPKG_CONFIG=${PKG_CONFIG_EXECUTABLE}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/install/check.cmake)
else()
  skip_aloud(emulator_install_test "pkg-config was not found")
endif()

function(twofour_add_compat_program name library)
  add_executable(${name} ${ARGN})
  twofour_configure(${name})
  set_target_properties(${name} PROPERTIES C_STANDARD 99)
  target_compile_options(${name} PRIVATE -O0 -Wpedantic)  # it builds in a third of the time
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

function(twofour_add_hip_test name)
  twofour_add_compat_program(${name} twofour-hipsparselt ${ARGN})
  twofour_run_test(${name} compat ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

twofour_add_hip_test(hipsparselt_test results_test.cpp amd_results_test.cpp)
target_link_libraries(hipsparselt_test PRIVATE twofour_test_main)
twofour_add_hip_test(hipsparselt_contract_test contract_test.c)
twofour_add_hip_test(hip_runtime_test runtime_test.c)
twofour_add_hip_test(hipsparselt_example ../../examples/hipsparselt/sparse_layer.cpp)

# The same sources on AMD's GPU or its emulator, with AMD's own runtime headers.
function(twofour_add_rocm_test name)
  twofour_add_compat_program(${name} "twofour-hipsparselt-rocm;hip_test_runtime" ${ARGN})
  twofour_run_test(${name} hip ${name})
  add_dependencies(hip_programs ${name})
endfunction()

if(TARGET hip_test_runtime)
  twofour_add_rocm_test(hipsparselt_rocm_test results_test.cpp amd_results_test.cpp)
  target_link_libraries(hipsparselt_rocm_test PRIVATE twofour_test_main)
  twofour_add_rocm_test(hipsparselt_rocm_example ../../examples/hipsparselt/sparse_layer.cpp)
endif()
if(TARGET hip_test_runtime AND NOT TWOFOUR_TEST_ON_AMD_GPU)
  twofour_run_test(hipsparselt_rocm_gfx90a_test hip hipsparselt_rocm_example)
  set_tests_properties(hipsparselt_rocm_gfx90a_test PROPERTIES ENVIRONMENT TWOFOUR_EMULATOR_GFX=90a
    PASS_REGULAR_EXPRESSION "hipsparseLtInit.&handle. returned 4")  # ARCH_MISMATCH
endif()

if(NOT TARGET twofour-cusparselt)
  return()
elseif(NOT TWOFOUR_TEST_ON_GPU AND NOT TARGET twofour_emulator)
  skip_aloud(cusparselt_tests "they need the emulator, or TWOFOUR_TEST_ON_GPU")
  return()
endif()

# It runs on each of the emulator's DEVICES, or once on the hardware.
function(twofour_add_cusparselt_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEVICES" ${ARGN})
  twofour_add_compat_program(${name} twofour-cusparselt ${ARG_SOURCES})
  target_compile_definitions(${name} PRIVATE TEST_CUSPARSELT)
  if(TWOFOUR_TEST_ON_GPU)
    target_link_libraries(${name} PRIVATE CUDA::cudart)
    add_dependencies(cuda_programs ${name})
    twofour_run_test(${name} cuda ${name})
    return()
  endif()
  target_link_libraries(${name} PRIVATE twofour_emulator)
  foreach(device IN LISTS ARG_DEVICES)
    twofour_run_test(${name}_${device} compat ${name})
    set_tests_properties(${name}_${device} PROPERTIES ENVIRONMENT TWOFOUR_EMULATOR_DEVICE=${device})
  endforeach()
endfunction()

twofour_add_cusparselt_test(cusparselt_test SOURCES results_test.cpp nvidia_results_test.cpp
  DEVICES sm_89 sm_90)
target_link_libraries(cusparselt_test PRIVATE twofour_test_main)
if(NOT TWOFOUR_TEST_ON_GPU)
  set(devices sm_90 sm_100)
  set(kernels hopper blackwell)
  foreach(device kernel IN ZIP_LISTS devices kernels)
    twofour_run_test(cusparselt_${kernel}_test compat cusparselt_test --gtest_filter=*.AWideProduct*)
    set_tests_properties(cusparselt_${kernel}_test PROPERTIES
      ENVIRONMENT "TWOFOUR_EMULATOR_DEVICE=${device};TWOFOUR_VERBOSE=1"
      PASS_REGULAR_EXPRESSION "${device} ${kernel}.*PASSED  . 1 test")
  endforeach()
endif()
twofour_add_cusparselt_test(cusparselt_contract_test SOURCES contract_test.c
  DEVICES sm_80 sm_89 sm_90)
twofour_add_cusparselt_test(cusparselt_example SOURCES ../../examples/cusparselt/sparse_layer.cpp
  DEVICES sm_80)

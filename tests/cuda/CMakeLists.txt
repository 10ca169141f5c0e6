# Each program links the real runtime. CTest puts the emulator in front of it, unless
# TWOFOUR_TEST_ON_GPU is set, and then the same programs run on the hardware.
option(TWOFOUR_TEST_ON_GPU "Run the CUDA back end's tests on a GPU, not in the emulator" OFF)
if(NOT TWOFOUR_TEST_ON_GPU AND NOT TARGET twofour_emulator)
  skip_aloud(cuda_tests "they need the emulator, or TWOFOUR_TEST_ON_GPU")
  return()
endif()

function(add_cuda_program name)
  twofour_add_gtest(${name} SOURCES ${ARGN} LIBRARIES twofour_cuda library_harness CUDA::cudart)
endfunction()

# run_cuda_test(NAME PROGRAM FILTER [EMULATOR_SETTING=VALUE ...] [ALSO_ON_GPU]). With settings, it
# is about one emulated device, and runs on hardware only if it says so.
function(run_cuda_test name program filter)
  cmake_parse_arguments(test ALSO_ON_GPU "" "" ${ARGN})
  if(TWOFOUR_TEST_ON_GPU AND ARGN AND NOT test_ALSO_ON_GPU)
    return()
  endif()
  twofour_run_test(${name} cuda ${program} --gtest_filter=${filter})
  if(NOT TWOFOUR_TEST_ON_GPU)
    set(settings DEVICE=sm_89 ${test_UNPARSED_ARGUMENTS})
    list(TRANSFORM settings PREPEND TWOFOUR_EMULATOR_)
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:twofour_emulator>;OMP_WAIT_POLICY=passive;${settings}")
  endif()
endfunction()

# The CPU's own suites. What is left out asks for the names of its kernels, or for an error that a
# GPU could give only by waiting; rows_test.cpp and api_test.cpp have their counterparts.
add_cuda_program(cuda_grid_test on_device.cpp grid_test.cpp)
target_link_libraries(cuda_grid_test PRIVATE library_grid)
# In parts, since it takes longer than all the other tests together.
foreach(part RANGE 3)
  run_cuda_test(cuda_grid_test_${part} cuda_grid_test
    "-Hopper*:Blackwell*:*/avx*:*/amx:*/neon*:*.EveryTileWidth/*:LowPrecisionRefusals.*")
  set_property(TEST cuda_grid_test_${part} APPEND PROPERTY
    ENVIRONMENT GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=${part})
endforeach()

add_cuda_program(cuda_test api_test.cpp convert_test.cpp mapped_test.cpp plan_test.cpp rows_test.cpp layer.cpp)
run_cuda_test(cuda_test cuda_test "-On*:Hopper*:Blackwell*:Cdna3*:Rows.*/e?m?_*:Pinning.*:LongSums.*")
# Apart, since some GPUs skip them.
run_cuda_test(cuda_fp8_test cuda_test "Rows.*/e?m?_*:LongSums.*")
run_cuda_test(cuda_pinning_test cuda_test "Pinning.*")
run_cuda_test(cuda_a100_test cuda_test "OnA100.*:Streaming.*" DEVICE=sm_80)
run_cuda_test(cuda_h100_test cuda_test "OnH100.*:Streaming.*:Plans.*:Rows.*/e?m?_*:LongSums.*" DEVICE=sm_90)
run_cuda_test(cuda_h100_fp8_test cuda_grid_test "*EveryFiniteFp8*/cuda" DEVICE=sm_90)
# With few SMs, a block that persists soon has several tiles.
foreach(program cuda_test cuda_grid_test)
  string(REPLACE cuda_ "" name ${program})
  run_cuda_test(cuda_hopper_${name} ${program} "Hopper*" DEVICE=sm_90 SMS=8 ALSO_ON_GPU)
  run_cuda_test(cuda_blackwell_${name} ${program} "Blackwell*" DEVICE=sm_100 SMS=4 ALSO_ON_GPU)
endforeach()
run_cuda_test(cuda_no_pools_test cuda_test "Streams.*:Search.*:Tiles.*" POOLS=off)
run_cuda_test(cuda_slice_test cuda_test "OnASlice.*" DEVICE=sm_80 SMS=14 MEMORY=1000000)
run_cuda_test(cuda_turing_test cuda_test "OnTuring.*" DEVICE=sm_75)

add_subdirectory(${PROJECT_SOURCE_DIR}/bench/gpu bench)
if(NOT TWOFOUR_TEST_ON_GPU)
  # Only our own half of the benchmark can run in the emulator.
  twofour_run_test(cuda_benchmark_test cuda gpu_benchmark 16 2 64)
  set_tests_properties(cuda_benchmark_test PROPERTIES
    ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:twofour_emulator>;CUDA_VISIBLE_DEVICES=-1")
  twofour_run_test(cuda_sweep_test cuda gpu_sweep)
  set_tests_properties(cuda_sweep_test PROPERTIES
    ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:twofour_emulator>;TWOFOUR_EMULATOR_DEVICE=sm_90")
endif()
add_custom_target(cuda_programs DEPENDS cuda_grid_test cuda_test gpu_benchmark gpu_sweep)

twofour_run_test(cuda_no_device_test cuda cuda_test --gtest_filter=OnNoDevice.*)
set_tests_properties(cuda_no_device_test PROPERTIES ENVIRONMENT "CUDA_VISIBLE_DEVICES=-1;LD_PRELOAD=")

twofour_run_test(cuda_machine_code_test cuda ${CMAKE_CURRENT_SOURCE_DIR}/machine_code.sh
  $<TARGET_FILE:twofour_cuda> ${cuda_capabilities})

if(TWOFOUR_TEST_ON_GPU)
  return()
endif()

add_cuda_program(cuda_missing_code_test missing_code_test.cpp layer.cpp)
run_cuda_test(cuda_missing_code_test cuda_missing_code_test "*" DEVICE=sm_86)

add_cuda_program(cuda_runtime_test runtime_test.cpp layer.cpp)
target_link_libraries(cuda_runtime_test PRIVATE twofour_emulator)
run_cuda_test(cuda_runtime_test cuda_runtime_test "*" DEVICE=sm_100)

twofour_run_test(cuda_planted_faults_test cuda ${CMAKE_CURRENT_SOURCE_DIR}/planted_faults.sh
  $<TARGET_FILE:twofour_emulator> $<TARGET_FILE:cuda_test>)

twofour_run_test(build_settings_test settings ${PROJECT_SOURCE_DIR}/tests/install/settings.sh
  ${CUDAToolkit_NVCC_EXECUTABLE})

if(TARGET cutlass_kernels)
  twofour_add_gtest(cuda_counters_test SOURCES counters_test.cpp layer.cpp
    LIBRARIES cutlass_kernels twofour_emulator twofour_cuda library_harness)
  run_cuda_test(cuda_counters_test cuda_counters_test "-Hopper.*:Blackwell.*" DEVICE=sm_80)
  run_cuda_test(cuda_hopper_counters_test cuda_counters_test "Hopper.*" DEVICE=sm_90 SMS=2)
  run_cuda_test(cuda_blackwell_counters_test cuda_counters_test "Blackwell.*"
    DEVICE=sm_100 SMS=2 RACES=report)
else()
  skip_aloud(cuda_counters_test "TWOFOUR_CUTLASS_INCLUDE does not name CUTLASS's headers")
endif()

# The programs link the emulator as their HIP runtime, or with TWOFOUR_TEST_ON_AMD_GPU, AMD's.
option(TWOFOUR_TEST_ON_AMD_GPU "Run the HIP back end's tests on a GPU, not in the emulator" OFF)
if(NOT TARGET amd_hip_headers)
  return()  # cmake/Hip.cmake has said why
endif()

add_library(hip_test_runtime INTERFACE)
if(TWOFOUR_TEST_ON_AMD_GPU)
  find_library(amd_runtime amdhip64 HINTS ${hip_headers}/../lib REQUIRED NO_CACHE)
  target_link_libraries(hip_test_runtime INTERFACE amd_hip_headers ${amd_runtime})
else()
  target_link_libraries(hip_test_runtime INTERFACE twofour_hip_emulator)
endif()
add_custom_target(hip_programs)

function(add_hip_program name)
  twofour_add_gtest(${name} SOURCES ${ARGN} LIBRARIES twofour_hip library_harness hip_test_runtime)
  target_include_directories(${name} BEFORE PRIVATE as_cuda ../cuda)
  target_compile_options(${name} PRIVATE -O0)  # the time is the emulator's
  add_dependencies(hip_programs ${name})
endfunction()

# run_hip_test(NAME PROGRAM FILTER [EMULATOR_SETTING=VALUE ...]). With settings it is about the
# emulator, and does not run on hardware.
function(run_hip_test name program filter)
  if(TWOFOUR_TEST_ON_AMD_GPU AND ARGN)
    return()
  endif()
  twofour_run_test(${name} hip ${program} --gtest_filter=${filter})
  list(TRANSFORM ARGN PREPEND TWOFOUR_EMULATOR_)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "OMP_WAIT_POLICY=passive;${ARGN}")
endfunction()

# The CPU's suites, less what CUDA leaves out too.
add_hip_program(hip_grid_test ../cuda/on_device.cpp grid_test.cpp)
target_link_libraries(hip_grid_test PRIVATE library_grid)
foreach(part RANGE 1)
  run_hip_test(hip_grid_test_${part} hip_grid_test
    "-*/avx*:*/amx:*/neon*:*.EveryTileWidth/*:LowPrecisionRefusals.*")
  set_property(TEST hip_grid_test_${part} APPEND PROPERTY
    ENVIRONMENT GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=${part})
endforeach()

# CUDA's suites, less the rows of its own kernels, and L2 that is set aside.
add_hip_program(hip_test ../cuda/api_test.cpp ../cuda/convert_test.cpp ../cuda/layer.cpp
  ../cuda/plan_test.cpp ../cuda/rows_test.cpp device_test.cpp)
run_hip_test(hip_test hip_test "-On*:Rows.*:Hopper*:Blackwell*:Pinning.*:Plans.*")
run_hip_test(hip_no_pools_test hip_test "Streams.*:Search.*:Tiles.*" POOLS=off)
run_hip_test(hip_mi300x_test hip_test "OnMi300x.*" SMS=304)
run_hip_test(hip_small_memory_test hip_test "OnLittleMemory.*" MEMORY=2000000)
run_hip_test(hip_gfx90a_test hip_test "OnAnotherGpu.*" GFX=90a)
run_hip_test(hip_wrong_kernel_test hip_test "OnAFaultyGpu.*" OMIT=v_smfmac_f32_16x16)

twofour_add_test(hip_header_test hip SOURCES header_test.cpp LIBRARIES amd_hip_headers)
target_include_directories(hip_header_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_dependencies(hip_programs hip_header_test)
if(TWOFOUR_TEST_ON_AMD_GPU)
  return()
endif()

twofour_add_test(hip_no_runtime_test hip SOURCES no_runtime_test.cpp
  LIBRARIES twofour_hip twofour-hipsparselt ${CMAKE_DL_LIBS})
twofour_may_skip(hip_no_runtime_test)  # where ROCm is installed

add_hip_program(hip_costs_test costs_test.cpp ../cuda/layer.cpp)
run_hip_test(hip_costs_test hip_costs_test "*")

twofour_run_test(hip_planted_faults_test hip ${CMAKE_CURRENT_SOURCE_DIR}/planted_faults.sh
  $<TARGET_FILE:hip_test>)

# These look inside: at the code object, the machine and the stand-in.
set(TWOFOUR_SMFMAC_TABLES "" CACHE PATH "CSV tables from AMD's Matrix Instruction Calculator")
twofour_add_gtest(hip_internals_test SOURCES code_test.cpp machine_test.cpp smfmac_test.cpp
  LIBRARIES twofour_hip_objects twofour_objects twofour_hip_emulator_core hip_test_runtime)
target_compile_options(hip_internals_test PRIVATE -O0)
target_compile_definitions(hip_internals_test PRIVATE
  TWOFOUR_ASSEMBLY="${assembly}" TWOFOUR_SMFMAC_TABLES="${TWOFOUR_SMFMAC_TABLES}")
run_hip_test(hip_internals_test hip_internals_test "-AmdsTables.*")
run_hip_test(hip_tables_test hip_internals_test "AmdsTables.*")
twofour_may_skip(hip_tables_test)  # the tables are in no package
add_dependencies(hip_programs hip_no_runtime_test hip_internals_test)

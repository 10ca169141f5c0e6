# The back end for AMD's GPUs. Its kernels are one code object, held in the library as data, and it
# links no part of ROCm.

set(code_object ${CMAKE_CURRENT_BINARY_DIR}/gfx942.hsaco)
set(assembly ${CMAKE_CURRENT_BINARY_DIR}/gfx942.s)  # to read; the tests take its occupancies
add_custom_command(OUTPUT ${code_object}
  COMMAND ${TWOFOUR_HIP_CLANG} -x hip -std=c++20 -O2 --offload-arch=gfx942 --cuda-device-only
    --no-gpu-bundle-output -nogpuinc -nogpulib
    -mcode-object-version=5  # which ROCm 6 loads too
    -ffp-contract=off  # as on the CPU, a multiply-add is fused only where the source says so
    # Packed and sub-word forms would gain little outside the main loop, and are many to emulate.
    -fno-slp-vectorize -fno-vectorize -mllvm -amdgpu-sdwa-peephole=0
    -Wall -Wextra "$<$<BOOL:${TWOFOUR_WERROR}>:-Werror>"
    -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -I${CMAKE_CURRENT_SOURCE_DIR}/kernels
    -include dialect.cuh
    -MD -MF ${code_object}.d -MT ${code_object}
    -S ${CMAKE_CURRENT_SOURCE_DIR}/kernels/entries.hip -o ${assembly}
  COMMAND ${TWOFOUR_HIP_CLANG} --target=amdgcn-amd-amdhsa -mcpu=gfx942 ${assembly} -o ${code_object}
  DEPENDS kernels/entries.hip
  DEPFILE ${code_object}.d
  COMMENT "Building the gfx942 code object"
  COMMAND_EXPAND_LISTS
  VERBATIM)

add_library(twofour_hip_objects OBJECT ../gpu/public/api.cpp device.cpp kernel_table.cpp runtime.cpp)
twofour_configure(twofour_hip_objects)
target_include_directories(twofour_hip_objects PUBLIC .)
target_link_libraries(twofour_hip_objects PUBLIC twofour_gpu twofour_arch ${CMAKE_DL_LIBS})
set_source_files_properties(kernel_table.cpp PROPERTIES
  OBJECT_DEPENDS ${code_object} COMPILE_DEFINITIONS TWOFOUR_CODE_OBJECT="${code_object}")

if(TWOFOUR_PYTHON)
  twofour_add_device_module(hip "")
endif()

if(SKBUILD)
  return()
endif()

twofour_add_device_library(hip "$ORIGIN")

if(TWOFOUR_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/hip ${PROJECT_BINARY_DIR}/tests/hip)
endif()

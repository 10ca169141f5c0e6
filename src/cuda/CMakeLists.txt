# The CUDA back end is a library of its own, so that libtwofour loads where CUDA is missing. It
# links the shared runtime, so that the emulator can stand in for it.

# twofour_add_cuda_kernels(NAME FIRST_CAPABILITY PATTERN): the kernels of one file, as PTX, and as
# machine code for each architecture that matches. Those for 90a or 100a run on nothing else.
function(twofour_add_cuda_kernels name first pattern)
  set(codes compute_${first})
  string(REGEX MATCH "a$" specific ${first})
  foreach(capability IN LISTS cuda_capabilities)
    if(capability MATCHES "^(${pattern})$")
      string(APPEND codes ",sm_${capability}${specific}")
    endif()
  endforeach()
  string(REPLACE / _ stem ${name})
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cu.o)
  twofour_compile_cuda(kernels/${name}.cu ${object}
    -std=c++20 -O1 --expt-relaxed-constexpr
    -Xfatbin=-compress-all
    -fmad=false  # as on the CPU, a multiply-add is fused only where the source says so
    "-gencode=arch=compute_${first},code=[${codes}]"
    -Xptxas=--warn-on-spills$<$<BOOL:${TWOFOUR_WERROR}>:,--warning-as-error>
    -Xcompiler=-fPIC,-fvisibility=hidden
    -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -I${CMAKE_CURRENT_SOURCE_DIR}/kernels)
  target_sources(twofour_cuda_kernels PRIVATE ${object})
endfunction()

add_library(twofour_cuda_kernels STATIC)
set_target_properties(twofour_cuda_kernels PROPERTIES LINKER_LANGUAGE CXX)
twofour_add_cuda_kernels(hopper/bytes 90a 90)
twofour_add_cuda_kernels(hopper/float 90a 90)
twofour_add_cuda_kernels(blackwell/all 100a 100)
twofour_add_cuda_kernels(quantized 80 .+)
twofour_add_cuda_kernels(integer 80 .+)
twofour_add_cuda_kernels(float 80 .+)
twofour_add_cuda_kernels(fp8 89 89|12.)
twofour_add_cuda_kernels(widened_fp8 89 90|1[^2].)
twofour_add_cuda_kernels(convert 80 .+)
twofour_add_cuda_kernels(around 80 .+)
twofour_add_cuda_kernels(plain 80 .+)

add_library(twofour_cuda_objects OBJECT
  ../gpu/public/api.cpp device.cpp pool.cpp runtime.cpp tensor_map.cpp timings.cpp)
twofour_configure(twofour_cuda_objects)
target_include_directories(twofour_cuda_objects PUBLIC .)
target_link_libraries(twofour_cuda_objects PUBLIC twofour_gpu twofour_cuda_kernels twofour_arch CUDA::cudart)

if(TWOFOUR_PYTHON)
  # A runtime that PyTorch has loaded is taken first; then the one from PyPI, then the toolkit's.
  twofour_add_device_module(cuda "$ORIGIN/../nvidia/cu13/lib;${CUDAToolkit_LIBRARY_DIR}")
endif()

if(SKBUILD)
  return()
endif()

twofour_add_device_library(cuda "$ORIGIN;${CUDAToolkit_LIBRARY_DIR}")

if(TWOFOUR_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/cuda ${PROJECT_BINARY_DIR}/tests/cuda)
endif()

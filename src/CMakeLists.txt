# The library's code, compiled once. The shared library, the Python module and the tests link it.
add_library(twofour_objects OBJECT)
twofour_configure(twofour_objects)
target_include_directories(twofour_objects PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_compile_definitions(twofour_objects PRIVATE TWOFOUR_VERSION="${PROJECT_VERSION}")
# A multiply-add is fused only where the source says so, which keeps results repeatable.
target_compile_options(twofour_objects PRIVATE -ffp-contract=off)
if(TWOFOUR_SANITIZE)
  target_compile_definitions(twofour_objects PRIVATE TWOFOUR_ROLLED_TILES)
endif()

# Only these files get an instruction set's flags; the CPU is asked at run time which it can use.
# They are optimised in every build type, so that no inline function of a shared header is
# emitted with those flags.
function(twofour_add_kernels isa)
  target_sources(twofour_objects PRIVATE cpu/kernels/${isa}.cpp)
  set_source_files_properties(cpu/kernels/${isa}.cpp PROPERTIES COMPILE_OPTIONS "-O2;${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avx512_flags ${avx2_flags} -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  twofour_add_kernels(avx512 ${avx512_flags})
  twofour_add_kernels(avx2 ${avx2_flags})
  twofour_add_kernels(avx512_vnni ${avx512_flags} -mavx512vnni)
  twofour_add_kernels(avx512_bf16 ${avx512_flags} -mavx512vnni -mavx512vbmi -mavx512bf16)
  twofour_add_kernels(avx_vnni ${avx2_flags} -mavxvnni)
  twofour_add_kernels(amx ${avx512_flags} -mamx-tile -mamx-int8 -mamx-bf16)
  target_compile_definitions(twofour_objects PRIVATE TWOFOUR_X86_KERNELS)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  twofour_add_kernels(neon -march=armv8.2-a+dotprod)
  twofour_add_kernels(neon_mmla -march=armv8.2-a+dotprod+i8mm+bf16)
  target_compile_definitions(twofour_objects PRIVATE TWOFOUR_ARM_KERNELS)
endif()
twofour_add_kernels(portable)

# After the kernels, which take longest to compile and so should start first.
target_sources(twofour_objects PRIVATE
  api/c_api.cpp
  api/lower.cpp
  api/matmul.cpp
  core/blocks.cpp
  core/buffer.cpp
  core/checks.cpp
  core/compress.cpp
  core/conversion_checks.cpp
  core/elements.cpp
  core/limits.cpp
  core/problem.cpp
  core/prune.cpp
  core/quantize.cpp
  core/scan.cpp
  core/threads.cpp
  cpu/convolve.cpp
  cpu/dense_linear.cpp
  cpu/driver.cpp
  cpu/epilogue.cpp
  cpu/input_vector.cpp
  cpu/kernel_table.cpp
  cpu/pack_inputs.cpp
  cpu/plan.cpp
  cpu/quantize_inputs.cpp
  cpu/tuning.cpp
  cpu/weight_source.cpp)

find_package(Threads REQUIRED)
target_link_libraries(twofour_objects PRIVATE Threads::Threads)
if(TWOFOUR_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(twofour_objects PRIVATE OpenMP::OpenMP_CXX)
  endif()
endif()

# For the plug-ins, which are each one file.
add_library(twofour_static STATIC EXCLUDE_FROM_ALL)
target_link_libraries(twofour_static PUBLIC twofour_objects)

if(NOT SKBUILD)
  add_library(twofour SHARED)
  add_library(twofour::twofour ALIAS twofour)
  twofour_configure(twofour)
  target_link_libraries(twofour PRIVATE twofour_objects)
  target_compile_features(twofour INTERFACE cxx_std_20)
  target_include_directories(twofour PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  twofour_export_only_api(twofour)
  include(${PROJECT_SOURCE_DIR}/cmake/Install.cmake)

  if(TWOFOUR_TESTS)
    add_subdirectory(${PROJECT_SOURCE_DIR}/tests/library ${PROJECT_BINARY_DIR}/tests/library)
  endif()
endif()

# Dependencies point one way: base <- ptx <- machine <- isa <- runtime. Only runtime/ knows CUDA.

find_package(Threads REQUIRED)
if(TWOFOUR_SANITIZE)
  add_compile_options(-O0)  # the tests are short, and optimising instrumented code is not
endif()

add_library(twofour_emulator_core OBJECT
  base/fault.cpp
  base/real.cpp
  base/text.cpp
  base/type.cpp
  ptx/lexer.cpp
  ptx/operands.cpp
  ptx/parser.cpp
  ptx/syntax.cpp
  machine/access_log.cpp
  machine/barriers.cpp
  machine/block.cpp
  machine/cluster.cpp
  machine/counters.cpp
  machine/global_log.cpp
  machine/global_memory.cpp
  machine/kernel.cpp
  machine/launch.cpp
  machine/ordering.cpp
  machine/register_holds.cpp
  machine/registers.cpp
  machine/request.cpp
  machine/shared_memory.cpp
  machine/tensor_map.cpp
  machine/warp.cpp
  isa/assembler.cpp
  isa/async_copy.cpp
  isa/atomic.cpp
  isa/barrier.cpp
  isa/bitwise.cpp
  isa/bulk_copy.cpp
  isa/cluster.cpp
  isa/comparison.cpp
  isa/control.cpp
  isa/conversion.cpp
  isa/decoder.cpp
  isa/families.cpp
  isa/floating.cpp
  isa/integer.cpp
  isa/lanewise.cpp
  isa/ldmatrix.cpp
  isa/load_store.cpp
  isa/matrix.cpp
  isa/mbarrier.cpp
  isa/memory_order.cpp
  isa/mma.cpp
  isa/move.cpp
  isa/program.cpp
  isa/shared_matrix.cpp
  isa/sparsity.cpp
  isa/special_registers.cpp
  isa/system_call.cpp
  isa/tcgen05.cpp
  isa/tensor_memory.cpp
  isa/warp_exchange.cpp
  isa/wgmma.cpp
  isa/wmma.cpp)
twofour_configure(twofour_emulator_core)
target_include_directories(twofour_emulator_core PUBLIC . include)
target_link_libraries(twofour_emulator_core PUBLIC Threads::Threads)
# Each rounding in the arithmetic is deliberate, and a fused multiply-add would drop one.
target_compile_options(twofour_emulator_core PRIVATE -ffp-contract=off)

find_library(TWOFOUR_ZSTD NAMES libzstd.so.1 REQUIRED DOC "With which nvcc compresses its code")
add_library(twofour_emulator SHARED
  runtime/call.cpp
  runtime/copy.cpp
  runtime/device.cpp
  runtime/driver.cpp
  runtime/event.cpp
  runtime/fatbin.cpp
  runtime/kernel_launch.cpp
  runtime/library.cpp
  runtime/memory.cpp
  runtime/settings.cpp
  runtime/stream.cpp)
twofour_configure(twofour_emulator)
target_include_directories(twofour_emulator INTERFACE include)
target_include_directories(twofour_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(twofour_emulator PRIVATE twofour_emulator_core ${TWOFOUR_ZSTD})
target_link_options(twofour_emulator PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
set_target_properties(twofour_emulator PROPERTIES
  OUTPUT_NAME twofour-emulator
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

install(TARGETS twofour_emulator COMPONENT emulator)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT emulator)
twofour_install_pkg_config(twofour-emulator.pc.in COMPONENT emulator)

if(TWOFOUR_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/emulator tests)
endif()

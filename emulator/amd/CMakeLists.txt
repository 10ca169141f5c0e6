# gfx942 code on the CPU, behind a stand-in for AMD's HIP runtime. With the PTX emulator it shares
# only the numbers, the faults and the map of memory. Only the runtime* files know HIP.

add_library(twofour_hip_emulator_core OBJECT
  ../base/fault.cpp ../base/real.cpp ../base/text.cpp ../machine/global_memory.cpp
  code_object.cpp launch.cpp lds.cpp memory.cpp program.cpp scalar.cpp smfmac.cpp vector.cpp wave.cpp)
twofour_configure(twofour_hip_emulator_core)
target_include_directories(twofour_hip_emulator_core PUBLIC ..)
target_compile_definitions(twofour_hip_emulator_core PRIVATE TWOFOUR_OBJDUMP="${llvm_tools}/llvm-objdump")
target_compile_options(twofour_hip_emulator_core PRIVATE -ffp-contract=off -O2)

add_library(twofour_hip_emulator SHARED runtime.cpp runtime_memory.cpp runtime_modules.cpp)
twofour_configure(twofour_hip_emulator)
target_compile_options(twofour_hip_emulator PRIVATE -O1)
target_include_directories(twofour_hip_emulator INTERFACE ..)
target_link_libraries(twofour_hip_emulator PUBLIC amd_hip_headers PRIVATE twofour_hip_emulator_core)
target_link_options(twofour_hip_emulator PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(twofour_hip_emulator PROPERTIES OUTPUT_NAME twofour-hip-emulator)
install(TARGETS twofour_hip_emulator COMPONENT emulator)

# Decides what is built for AMD's GPUs. It sets with_hip, for the back end, and with_hip_emulator.

set(TWOFOUR_HIP AUTO CACHE STRING "Build the back end for AMD's GPUs: ON, OFF or AUTO")
set(TWOFOUR_HIP_INCLUDE "" CACHE PATH "AMD's HIP headers, for the emulator and the tests")

# By the list that AMD's driver keeps.
function(twofour_has_gfx942 result)
  file(GLOB nodes /sys/class/kfd/kfd/topology/nodes/*/properties)
  execute_process(COMMAND grep -qs "^gfx_target_version 90402" /dev/null ${nodes} RESULT_VARIABLE status)
  string(COMPARE EQUAL "${status}" 0 found)
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(twofour_choose_hip)
  string(TOUPPER "${TWOFOUR_HIP}" request)
  twofour_has_gfx942(has_gpu)
  if(NOT TWOFOUR_HIP)
    return()
  elseif(SKBUILD AND request STREQUAL AUTO AND NOT has_gpu)
    message(STATUS "Left out hip: there is no gfx942 GPU here")
    return()
  endif()

  # The emulator is tested on what 19 emits, so that comes first. The linker has to be beside it.
  find_program(TWOFOUR_HIP_CLANG NAMES clang++-19 amdclang++ clang++-22 clang++-21 clang++-20 clang++
    PATHS $ENV{ROCM_PATH}/bin /opt/rocm/bin DOC "A clang from 19 on, for gfx942")
  execute_process(COMMAND ${TWOFOUR_HIP_CLANG} -dumpversion OUTPUT_VARIABLE version ERROR_QUIET)
  file(REAL_PATH ${TWOFOUR_HIP_CLANG} clang)
  cmake_path(GET clang PARENT_PATH llvm)
  if(NOT version VERSION_GREATER_EQUAL 19 OR NOT EXISTS ${llvm}/lld
     OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    unset(TWOFOUR_HIP_CLANG CACHE)  # to look again, once one is installed
    if(NOT request STREQUAL AUTO)
      message(FATAL_ERROR "TWOFOUR_HIP=${TWOFOUR_HIP} needs Linux, and clang 19 or later with its "
        "lld. Install them, name that clang++ in TWOFOUR_HIP_CLANG, or set TWOFOUR_HIP=OFF.")
    endif()
    skip_aloud(hip "it needs Linux, and clang 19 or later with its lld")
    return()
  endif()
  set(with_hip ON PARENT_SCOPE)
  if(SKBUILD)
    return()
  endif()

  find_path(hip_headers hip/amd_detail/host_defines.h NO_CACHE
    HINTS ${TWOFOUR_HIP_INCLUDE} $ENV{ROCM_PATH}/include /opt/rocm/include)
  if(NOT hip_headers OR NOT EXISTS ${llvm}/llvm-objdump)
    skip_aloud(hip_emulator "it needs llvm-objdump, and AMD's headers in TWOFOUR_HIP_INCLUDE")
    return()
  endif()
  add_library(amd_hip_headers INTERFACE)
  target_include_directories(amd_hip_headers SYSTEM INTERFACE ${hip_headers})
  target_compile_definitions(amd_hip_headers INTERFACE __HIP_PLATFORM_AMD__=1)
  set(hip_headers ${hip_headers} PARENT_SCOPE)
  set(llvm_tools ${llvm} PARENT_SCOPE)
  set(with_hip_emulator ON PARENT_SCOPE)
endfunction()

twofour_choose_hip()

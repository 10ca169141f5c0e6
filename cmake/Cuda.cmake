# Decides what nvcc builds. It sets with_cuda, with_emulator, and cuda_capabilities: the GPUs that
# get machine code. Every kernel is also kept as PTX, which any other GPU's driver compiles.

set(TWOFOUR_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF or AUTO")
set(TWOFOUR_EMULATOR AUTO CACHE STRING "Build the PTX emulator: ON, OFF or AUTO")
set(TWOFOUR_CUDA_ARCHITECTURES native CACHE STRING
  "The GPUs that get machine code: native (this machine's), all, ptx (none), or a list like 80,90")
set(all_capabilities 80 86 89 90 100 120)

if(TWOFOUR_CUDA OR TWOFOUR_EMULATOR)
  find_package(CUDAToolkit 13 QUIET)
endif()

# twofour_with_nvcc(RESULT NAME SETTING [REQUEST]). A part that was asked for may not drop out.
function(twofour_with_nvcc result name setting)
  set(request ${ARGN})
  string(TOUPPER "${${setting}}" value)
  if(NOT value STREQUAL AUTO)
    set(request ${setting}=${${setting}})
  endif()
  set(${result} OFF PARENT_SCOPE)
  if(NOT ${setting})
    return()
  elseif(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    set(${result} ON PARENT_SCOPE)
  elseif(request)
    message(FATAL_ERROR "${request} needs Linux and nvcc 13 or later. Put nvcc on the PATH, or set "
      "${setting}=OFF.")
  else()
    skip_aloud(${name} "it needs Linux and nvcc 13 or later")
  endif()
endfunction()

# "8.6" and "sm_86" are 86.
function(twofour_capabilities_in result text)
  string(REGEX REPLACE "[.]|sm_" "" text "${text}")
  string(REGEX MATCHALL "[^;, \t\r\n\\]+" words "${text}")
  list(REMOVE_DUPLICATES words)
  set(${result} "${words}" PARENT_SCOPE)
endfunction()

function(twofour_choose_capabilities)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE listing)
  twofour_capabilities_in(known "${listing}")
  set(has_sparse_cores "^([89]|[1-9][0-9])[0-9]$")
  list(FILTER known INCLUDE REGEX ${has_sparse_cores})
  list(JOIN known "|" is_known)

  set(chosen "")
  if(TWOFOUR_CUDA_ARCHITECTURES STREQUAL native)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
      OUTPUT_VARIABLE listing RESULT_VARIABLE failure ERROR_QUIET TIMEOUT 30)
    if(NOT failure)
      twofour_capabilities_in(chosen "${listing}")
      list(FILTER chosen INCLUDE REGEX ${has_sparse_cores})
    endif()
    # Outside a wheel the kernels are of use without a GPU: to link with, and in the emulator.
    string(TOUPPER ${TWOFOUR_CUDA} value)
    if(NOT chosen AND SKBUILD AND value STREQUAL AUTO)
      message(STATUS "Left out cuda: there is no GPU here that has sparse tensor cores")
      set(with_cuda OFF PARENT_SCOPE)
      return()
    endif()
    list(FILTER chosen INCLUDE REGEX "^(${is_known})$")  # a GPU newer than nvcc takes the PTX
  elseif(TWOFOUR_CUDA_ARCHITECTURES STREQUAL all)
    set(chosen ${all_capabilities})
  elseif(NOT TWOFOUR_CUDA_ARCHITECTURES STREQUAL ptx)
    twofour_capabilities_in(chosen "${TWOFOUR_CUDA_ARCHITECTURES}")
    foreach(capability IN LISTS chosen)
      if(NOT capability IN_LIST known)
        list(JOIN known " " known)
        message(FATAL_ERROR "TWOFOUR_CUDA_ARCHITECTURES has '${capability}', expected native, all, "
          "ptx, or some of: ${known}")
      endif()
    endforeach()
  endif()
  list(TRANSFORM chosen PREPEND " sm_" OUTPUT_VARIABLE names)
  message(STATUS "CUDA kernels: PTX" ${names})
  set(cuda_capabilities ${chosen} PARENT_SCOPE)
endfunction()

if(NOT SKBUILD)
  twofour_with_nvcc(with_emulator emulator TWOFOUR_EMULATOR)
endif()
if(NOT TWOFOUR_CUDA_ARCHITECTURES STREQUAL native)
  set(cuda_request TWOFOUR_CUDA_ARCHITECTURES)
endif()
twofour_with_nvcc(with_cuda cuda TWOFOUR_CUDA ${cuda_request})
if(with_cuda)
  twofour_choose_capabilities()
endif()

# twofour_compile_cuda(SOURCE OBJECT FLAGS...).
function(twofour_compile_cuda source object)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} ${ARGN}
      -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMENT "Building CUDA object ${source}"
    VERBATIM)
endfunction()

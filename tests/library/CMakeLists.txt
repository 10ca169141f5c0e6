# These tests use the shared library, so they see what a user sees.
add_library(library_harness STATIC
  harness/activation.cpp harness/elements.cpp harness/guarded_memory.cpp harness/matrix.cpp
  harness/parts.cpp harness/product.cpp)
twofour_configure(library_harness)
target_compile_options(library_harness PRIVATE -O1)
target_include_directories(library_harness PUBLIC .)
target_link_libraries(library_harness PUBLIC twofour GTest::gtest)

# The grid is the suites that every back end runs.
set(grid conversion epilogue format kernels low_precision operands patterns prune)
set(suites blocks environment expanding in_place quantize refusals threads trio)
list(TRANSFORM grid APPEND _test.cpp)
list(TRANSFORM suites APPEND _test.cpp)
add_library(library_grid OBJECT ${grid})
twofour_configure(library_grid)
target_link_libraries(library_grid PUBLIC library_harness)
twofour_add_gtest(library_test LIBRARIES library_grid SOURCES ${suites})
twofour_add_gtest(streams_test LIBRARIES library_harness SOURCES streams_test.cpp)
# The harness holds the hot loops, and optimising the suites would triple their build time.
set_source_files_properties(${grid} ${suites} streams_test.cpp PROPERTIES COMPILE_OPTIONS -O0)

function(run_library_test name program filter)
  twofour_run_test(${name} cpu ${program} --gtest_filter=${filter})
  # On a busy machine, workers that spin between products would starve the reference.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

# Each set has entries of its own, so that one that this CPU lacks shows as skipped. That is never
# forbidden, because emulated/ or qemu-user runs it instead.
set(isas portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  list(APPEND isas avx2 avx_vnni avx512 avx512_vnni avx512_bf16 amx)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND isas neon neon_mmla)
endif()
foreach(isa IN LISTS isas)
  foreach(program library streams)
    run_library_test(${program}_${isa} ${program}_test */${isa})
    twofour_may_skip(${program}_${isa})
  endforeach()
endforeach()
# A tuning replaces some of AVX2's rows, so both kinds run, whichever this CPU would take.
if(avx2 IN_LIST isas)
  run_library_test(library_avx2_zen1 library_test */avx2)
  twofour_may_skip(library_avx2_zen1)
  set_property(TEST library_avx2_zen1 APPEND PROPERTY ENVIRONMENT TWOFOUR_TUNING=zen1)
  set_property(TEST library_avx2 APPEND PROPERTY ENVIRONMENT TWOFOUR_TUNING=generic)
endif()
list(JOIN isas ":*/" each_isa)
run_library_test(library_test library_test -*/${each_isa})

# What no call of the API can reach.
twofour_add_test(internals_test cpu SOURCES choice_test.cpp limits_test.cpp LIBRARIES twofour_objects)
target_include_directories(internals_test PRIVATE ${PROJECT_SOURCE_DIR}/src)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64"
   AND NOT TWOFOUR_SANITIZE)
  add_subdirectory(emulated)
endif()

# twofour_add_c_test(NAME ARGUMENTS...): a C99 program that exits with 0 if all is well.
function(twofour_add_c_test name)
  add_executable(${name} ${name}.c)
  twofour_configure(${name})
  set_target_properties(${name} PROPERTIES C_STANDARD 99)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  add_dependencies(${name} twofour)
  twofour_run_test(${name} cpu ${name} ${ARGN})
endfunction()

twofour_add_c_test(c_abi_test)
target_link_libraries(c_abi_test PRIVATE twofour)
target_compile_options(c_abi_test PRIVATE -Wpedantic)
target_compile_definitions(c_abi_test PRIVATE TWOFOUR_VERSION="${PROJECT_VERSION}")
set_tests_properties(c_abi_test PROPERTIES ENVIRONMENT ASAN_OPTIONS=allocator_may_return_null=1)

find_package(OpenMP COMPONENTS C QUIET)
if(OpenMP_C_FOUND)
  twofour_add_c_test(load_after_fork_test $<TARGET_FILE:twofour>)
  target_link_libraries(load_after_fork_test PRIVATE OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
else()
  skip_aloud(load_after_fork_test "it needs OpenMP")
endif()

function(twofour_check_symbols name files allowed)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DNM_FLAGS=${ARGN}"
    "-DFILES=${files}" "-DALLOWED=${allowed}" -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
  set_tests_properties(${name} PROPERTIES LABELS cpu)
endfunction()

# The C functions, and what is directly in the namespace or in one of its classes.
twofour_check_symbols(exported_symbols $<TARGET_FILE:twofour>
  "twofour_|twofour::[a-z_]+[[(]|([a-z ]+ for )?twofour::[A-Z]" --dynamic)

# The linker keeps one copy of a weak function, and might keep the one built for a newer CPU. So
# these objects may share only their table, and the data that sanitizers and unwinding add.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  twofour_check_symbols(kernel_symbols
    "$<FILTER:$<TARGET_OBJECTS:twofour_objects>,INCLUDE,/kernels/a[vm]x>"
    "twofour::cpu::kA[vm]x[0-9A-Za-z]*$|__odr_asan|DW.ref.")
endif()

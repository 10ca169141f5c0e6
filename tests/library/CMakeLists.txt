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
set(suites environment in_place quantize refusals streams threads trio)
list(TRANSFORM grid APPEND _test.cpp)
list(TRANSFORM suites APPEND _test.cpp)
add_library(library_grid OBJECT ${grid})
twofour_configure(library_grid)
target_link_libraries(library_grid PUBLIC library_harness)
twofour_add_test(library_test LIBRARIES library_grid SOURCES ${suites})
# The harness holds the hot loops, and optimising the suites would triple their build time.
set_source_files_properties(${grid} ${suites} PROPERTIES COMPILE_OPTIONS -O0)
# On a busy machine, workers that spin between products would starve the reference.
set_tests_properties(library_test PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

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
  add_test(NAME ${name} COMMAND ${name} ${ARGN})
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
  message(STATUS "No OpenMP: loading the library after a fork will not be tested")
endif()

function(twofour_check_symbols name files allowed)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DNM_FLAGS=${ARGN}"
    "-DFILES=${files}" "-DALLOWED=${allowed}" -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
endfunction()

# The C functions, and what is directly in the namespace or in one of its classes.
twofour_check_symbols(exported_symbols $<TARGET_FILE:twofour>
  "twofour_|twofour::[a-z_]+[[(]|([a-z ]+ for )?twofour::[A-Z]" --dynamic)

# The linker keeps one copy of a weak function, and might keep the one built for a newer CPU. So
# these objects may share only their table, and the data that sanitizers and unwinding add.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  twofour_check_symbols(kernel_symbols
    "$<FILTER:$<TARGET_OBJECTS:twofour_objects>,INCLUDE,/kernels/avx>"
    "twofour::cpu::kAvx[0-9A-Za-z]+$|__odr_asan|DW.ref.")
endif()

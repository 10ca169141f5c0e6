# The Python package's extension modules, and their stubs.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
add_custom_target(python_modules)

# Outside a wheel build they land beside the sources.
if(SKBUILD)
  set(python_output ${PROJECT_BINARY_DIR}/modules)
else()
  set(python_output ${PROJECT_SOURCE_DIR}/python/twofour)
endif()

# A stub is made by importing its module. The real package would import NumPy and the modules that
# are not built yet, so an empty one takes its place.
set(bare_package ${PROJECT_BINARY_DIR}/bare_package)
file(CONFIGURE OUTPUT ${bare_package}/twofour/__init__.py
  CONTENT "__path__ = [r\"${python_output}\"]\n")

# twofour_add_python_module(NAME [UNLISTED] SOURCES... [IMPORTS MODULES...]). UNLISTED leaves it
# out of the target python_modules.
function(twofour_add_python_module name)
  cmake_parse_arguments(ARG UNLISTED "" IMPORTS ${ARGN})
  nanobind_add_module(${name} NB_SUPPRESS_WARNINGS NOMINSIZE ${ARG_UNPARSED_ARGUMENTS})
  twofour_configure(${name})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${python_output})
  set(stub ${python_output}/${name}.pyi)
  nanobind_add_stub(${name}_stub MODULE twofour.${name} OUTPUT ${stub}
    PYTHON_PATH ${bare_package} DEPENDS ${name} ${ARG_IMPORTS}
    PATTERN_FILE ${PROJECT_SOURCE_DIR}/python/bindings/stub_patterns.txt)
  if(NOT ARG_UNLISTED)
    add_dependencies(python_modules ${name}_stub)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION twofour COMPONENT python EXCLUDE_FROM_ALL)
  install(FILES ${stub} DESTINATION twofour COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

# twofour_add_device_module(MAKER RPATH): twofour._cuda or twofour._hip. The kernels are slow to
# compile, so in a checkout only a build of everything waits for them.
function(twofour_add_device_module maker rpath)
  if(NOT SKBUILD)
    set(unlisted UNLISTED)
  endif()
  twofour_add_python_module(_${maker} ${unlisted}
    ${PROJECT_SOURCE_DIR}/python/bindings/device/module.cpp IMPORTS _core)
  target_link_libraries(_${maker} PRIVATE twofour_${maker}_objects twofour_objects)
  set_target_properties(_${maker} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${rpath}")
endfunction()

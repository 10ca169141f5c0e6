# `make test-llama` installs this ggml beside its source, and builds and runs the test.
set(libraries ${TWOFOUR_LLAMA_CPP}/../programs/lib)
twofour_add_gtest(ggml_test SOURCES ggml_test.cpp LIBRARIES ggml ggml-base)
set_target_properties(ggml_test PROPERTIES EXCLUDE_FROM_ALL ON)
add_dependencies(ggml_test twofour-ggml)
target_compile_definitions(ggml_test PRIVATE PLUGIN="$<TARGET_FILE:twofour-ggml>")
target_include_directories(ggml_test SYSTEM PRIVATE ${TWOFOUR_LLAMA_CPP}/ggml/include)
target_link_directories(ggml_test PRIVATE ${libraries})

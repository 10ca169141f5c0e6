// The ggml that has loaded the plug-in, as far as its public API does not reach.
#pragma once

#include <exception>
#include <vector>

#include "ggml-backend.h"

struct ggml_threadpool;

namespace twofour::ggml {

struct Host {
  ggml_backend_dev_t cpu;
  // Those whose products the CPU back end hands over, in the order in which they get weights.
  std::vector<ggml_backend_buffer_type_t>& extra_buffer_types;
  void (*barrier)(ggml_threadpool*);
};

// Throws, with the reason, unless its private structures are those that the plug-in was built for.
const Host& host();

// ggml's callbacks have no way to fail, and an exception must not pass through its C code.
template <class Body>
auto or_abort(const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    GGML_ABORT("twofour: %s", error.what());
  }
}

}  // namespace twofour::ggml

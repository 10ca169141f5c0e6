#pragma once

#include "host.hpp"

namespace twofour::ggml {

// ggml's private structures change more often than its API version. Throws, naming one, if
// the running ggml has it otherwise than the headers of this build.
void check_layouts(const Host& host, void* cpu_library);

}  // namespace twofour::ggml

// llama.cpp gives a weight its buffer before it has read the data. So a weight that turns out to be
// dense moves out again, to where it would be without the plug-in.
#pragma once

#include "ggml-cpp.h"
#include "pages.hpp"

namespace twofour::ggml {

struct StockHome {
  Pages mapping;
  ggml_backend_buffer_ptr buffer;
};

// The tensor then lives in the result, and holds `data`.
StockHome move_to_stock(ggml_tensor& tensor, Bytes data, bool is_in_file);

}  // namespace twofour::ggml

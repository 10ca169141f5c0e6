// The buffer type in which llama.cpp puts every matrix that it will multiply.
//
// A tensor's address in it is only reserved. Its data goes one of three ways:
//
//   2:4                  into a Weight, and the address stays empty
//   anything else        to a stock buffer, and the tensor with it
//   written in parts,    to the address, in ggml's own layout
//   or seen by a view
#pragma once

#include <mutex>
#include <string>

#include "stock.hpp"
#include "weight.hpp"

namespace twofour::ggml {

// What `extra` points to, in a tensor of such a buffer.
class Resident {
 public:
  explicit Resident(ggml_tensor& tensor) : tensor_(tensor) {}
  // Of the tensor that it is a view of, if it is one. Null in any other buffer.
  static Resident* of(const ggml_tensor* tensor);

  const Weight* weight() const { return weight_ ? &*weight_ : nullptr; }
  // Puts the plain bytes at the tensor's address too, for an operation that only ggml can do.
  void spell_out();
  // The same, before they are changed there.
  void keep_in_place();
  void read(void* to, std::size_t offset, std::size_t size);

  // Takes the whole tensor's data. Gives why it is left to ggml, or nothing.
  std::string load(Bytes data);

 private:
  std::string take(Bytes data);

  ggml_tensor& tensor_;
  std::optional<Weight> weight_;
  StockHome stock_;
  bool is_in_place_ = false;
  std::once_flag spelt_out_;
};

// Its context is for the caller to set.
ggml_backend_buffer_type_t buffer_type();

}  // namespace twofour::ggml

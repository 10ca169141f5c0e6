#include "buffer.hpp"

#include <cstring>
#include <deque>

#include "ggml-backend-impl.h"
#include "host.hpp"
#include "report.hpp"

namespace twofour::ggml {
namespace {

struct Buffer {
  Pages addresses;
  std::deque<Resident> residents = {};
  std::vector<ggml_tensor*> tensors = {};
  Report report = {};

  static Buffer& of(ggml_backend_buffer_t buffer) { return *static_cast<Buffer*>(buffer->context); }
};

ggml_status init_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor) {
  Buffer& self = Buffer::of(buffer);
  or_abort([&] {
    if (tensor->view_src == nullptr) {
      tensor->extra = &self.residents.emplace_back(*tensor);
      self.tensors.push_back(tensor);
    } else if (self.report.count() < self.tensors.size()) {
      Resident::of(tensor)->keep_in_place();  // since the view has its address already
    }
  });
  return GGML_STATUS_SUCCESS;
}

std::byte* to_change(ggml_tensor* tensor, std::size_t offset) {
  or_abort([&] { Resident::of(tensor)->keep_in_place(); });
  return static_cast<std::byte*>(tensor->data) + offset;
}

void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data,
                std::size_t offset, std::size_t size) {
  Buffer& self = Buffer::of(buffer);
  if (tensor->view_src != nullptr || size != ggml_nbytes(tensor)) {
    std::memcpy(to_change(tensor, offset), data, size);
    return;
  }
  or_abort([&] {
    Resident& resident = *Resident::of(tensor);
    if (const auto reason = resident.load({static_cast<const std::byte*>(data), size});
        reason.empty()) {
      self.report.took(size, resident.weight()->nbytes());
    } else {
      self.report.left(tensor->name, reason);
    }
    if (self.report.count() == self.tensors.size()) self.report.print();
  });
}

void get_tensor(ggml_backend_buffer_t /*buffer*/, const ggml_tensor* tensor, void* data,
                std::size_t offset, std::size_t size) {
  or_abort([&] { Resident::of(tensor)->read(data, tensor->view_offs + offset, size); });
}

void memset_tensor(ggml_backend_buffer_t /*buffer*/, ggml_tensor* tensor, std::uint8_t value,
                   std::size_t offset, std::size_t size) {
  std::memset(to_change(tensor, offset), value, size);
}

void clear(ggml_backend_buffer_t buffer, std::uint8_t value) {
  for (ggml_tensor* tensor : Buffer::of(buffer).tensors) {
    if (tensor->buffer == buffer) {
      memset_tensor(buffer, tensor, value, 0, ggml_nbytes(tensor));
    } else {
      ggml_backend_buffer_clear(tensor->buffer, value);
    }
  }
}

ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, std::size_t size) {
  const Pages addresses = reserve(size);
  if (!addresses) return nullptr;
  ggml_backend_buffer_i calls{};
  calls.free_buffer = [](ggml_backend_buffer_t buffer) { delete &Buffer::of(buffer); };
  calls.get_base = [](ggml_backend_buffer_t buffer) -> void* {
    return Buffer::of(buffer).addresses.get();
  };
  calls.init_tensor = init_tensor;
  calls.set_tensor = set_tensor;
  calls.get_tensor = get_tensor;
  calls.memset_tensor = memset_tensor;
  calls.clear = clear;
  return ggml_backend_buffer_init(type, calls, new Buffer{addresses}, size);
}

}  // namespace

Resident* Resident::of(const ggml_tensor* tensor) {
  if (tensor->view_src != nullptr) tensor = tensor->view_src;
  const bool is_here = tensor->buffer != nullptr && tensor->buffer->buft == buffer_type();
  return is_here ? static_cast<Resident*>(tensor->extra) : nullptr;
}

void Resident::spell_out() {
  std::call_once(spelt_out_, [&] {
    commit(tensor_.data, ggml_nbytes(&tensor_));
    if (weight_) weight_->decompress(tensor_.data);
  });
}

void Resident::keep_in_place() {
  spell_out();
  weight_.reset();
  is_in_place_ = true;
}

void Resident::read(void* to, std::size_t offset, std::size_t size) {
  if (weight_ && size == ggml_nbytes(&tensor_)) return weight_->decompress(to);
  spell_out();
  std::memcpy(to, static_cast<const std::byte*>(tensor_.data) + offset, size);
}

std::string Resident::load(Bytes data) {
  // A graph may hold the address of a tensor that has been loaded before.
  if (is_in_place_ || weight_) {
    keep_in_place();
    std::memcpy(tensor_.data, data.data(), data.size());
    return "shared with a view, or written twice";
  }
  const bool is_mapped = is_in_file(data);
  std::string reason = take(data);
  if (!weight_) stock_ = move_to_stock(tensor_, data, is_mapped);
  if (is_mapped) let_go(data);
  return reason;
}

std::string Resident::take(Bytes data) {
  if (!Weight::has_kernels(tensor_.type))
    return std::string("of type ") + ggml_type_name(tensor_.type);
  try {
    weight_ = Weight::compress(tensor_, data.data());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_data) throw;
    return "not finite";
  }
  return weight_ ? "" : "not 2:4";
}

ggml_backend_buffer_type_t buffer_type() {
  static ggml_backend_buffer_type type = [] {
    ggml_backend_buffer_type made{};
    made.iface.get_name = [](ggml_backend_buffer_type_t) { return "CPU_TWOFOUR"; };
    made.iface.alloc_buffer = alloc_buffer;
    // So that one tensor's pages can be committed alone.
    made.iface.get_alignment = [](ggml_backend_buffer_type_t) { return page_size(); };
    made.device = host().cpu;
    return made;
  }();
  return &type;
}

}  // namespace twofour::ggml

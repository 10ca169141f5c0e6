// The plug-in has no device. It joins the CPU back end's extra buffer types, as ggml's own
// repacking does, so its products run inside that back end's graph and on its threads: no split, no
// copy of a result, and no second team.
#include "buffer.hpp"
#include "host.hpp"
#include "product.hpp"
#include "traits.h"

// The CPU back end's own definitions may be out of the global scope.
ggml::cpu::tensor_traits::~tensor_traits() = default;
ggml::cpu::extra_buffer_type::~extra_buffer_type() = default;

namespace twofour::ggml {
namespace {

const Weight* weight_of(const ggml_tensor& op) {
  const Resident* resident = is_plain_product(op) ? Resident::of(op.src[0]) : nullptr;
  return resident != nullptr ? resident->weight() : nullptr;
}

class Product : public ::ggml::cpu::tensor_traits {
  bool work_size(int /*threads*/, const ggml_tensor* /*op*/, std::size_t& size) override {
    size = kWorkBytes;
    return true;
  }

  bool compute_forward(ggml_compute_params* thread, ggml_tensor* op) override {
    multiply(*thread, *weight_of(*op), *op);
    return true;
  }
};

class Extension : public ::ggml::cpu::extra_buffer_type {
  // llama.cpp asks with an empty buffer where to put a weight, and later for each operation.
  bool supports_op(ggml_backend_dev_t /*device*/, const ggml_tensor* op) override {
    for (int i = 0; i < GGML_MAX_SRC; ++i) {
      ggml_backend_buffer_t buffer = op->src[i] != nullptr ? op->src[i]->buffer : nullptr;
      if (buffer == nullptr || buffer->buft != buffer_type()) continue;
      if (buffer->size == 0 && buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
        return i == 0 && is_plain_product(*op);
    }
    return true;
  }

  // Asked for every operation, before ggml reads any of its sources.
  ::ggml::cpu::tensor_traits* get_tensor_traits(const ggml_tensor* op) override {
    const bool is_ours = weight_of(*op) != nullptr;
    for (int i = is_ours ? 1 : 0; i < GGML_MAX_SRC; ++i) {
      if (Resident* resident = op->src[i] != nullptr ? Resident::of(op->src[i]) : nullptr)
        or_abort([&] { resident->spell_out(); });
    }
    return is_ours ? &product_ : nullptr;
  }

  Product product_;
};

ggml_backend_reg* join_host() {
  static Extension extension;
  buffer_type()->context = static_cast<::ggml::cpu::extra_buffer_type*>(&extension);
  auto& types = host().extra_buffer_types;
  types.insert(types.begin(), buffer_type());

  // llama.cpp reads a copy of that list, which ggml makes once.
  const auto copy =
      reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(ggml_backend_reg_get_proc_address(
          ggml_backend_dev_backend_reg(host().cpu), "ggml_backend_dev_get_extra_bufts"));
  if (copy == nullptr || *copy(host().cpu) != buffer_type()) {
    types.erase(types.begin());
    std::fputs("twofour: not loaded. It has to be loaded before the first model\n", stderr);
    return nullptr;
  }

  static ggml_backend_reg registry{};
  registry.api_version = GGML_BACKEND_API_VERSION;
  registry.iface.get_name = [](ggml_backend_reg_t) { return "twofour"; };
  registry.iface.get_device_count = [](ggml_backend_reg_t) -> std::size_t { return 0; };
  return &registry;
}

// Says why not, if it cannot run here. The program then goes on without it.
bool can_run() {
  try {
    host();
  } catch (const std::exception& error) {
    std::fprintf(stderr,
                 "twofour: not loaded. The plug-in was built for ggml %s, and this is ggml %s "
                 "(commit %s): %s. Build it with `twofour plugin ggml --source LLAMA_CPP`\n",
                 TWOFOUR_GGML_VERSION, ggml_version(), ggml_commit(), error.what());
    return false;
  }
  try {
    if (plan_matmul(compress(MatrixView{}), MatrixView{}, {}).isa != "portable") return true;
    std::fputs("twofour: not loaded. It needs AVX2, or NEON with dot products\n", stderr);
  } catch (const Error& error) {  // a bad setting in the environment
    std::fprintf(stderr, "twofour: not loaded. %s\n", error.what());
  }
  return false;
}

}  // namespace
}  // namespace twofour::ggml

extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
  static ggml_backend_reg* const kRegistry =
      twofour::ggml::can_run() ? twofour::ggml::join_host() : nullptr;
  return kRegistry;
}

// What the stand-in's calls share. They are compiled against AMD's own header, and do their work at
// once, except while their stream is captured.
#pragma once

#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#pragma GCC visibility pop

#include <functional>
#include <mutex>
#include <optional>
#include <set>

#include "amd/code_object.hpp"

namespace twofour::emulator::amd {

using Work = std::function<void()>;
using Graph = std::vector<Work>;

// The one device.
struct Device {
  GlobalMemory memory;
  std::map<hipStream_t, std::optional<Graph>> streams{
      {nullptr, {}}};  // with what each has captured
  Counters* counters = nullptr;

  // Never the same twice, so that a destroyed object stays invalid.
  template <class Handle>
  Handle new_handle() {
    return reinterpret_cast<Handle>(handles_ += 16);  // NOLINT(performance-no-int-to-ptr)
  }

  void enqueue(hipStream_t stream, Work work);
  // For a call that would wait for the stream.
  void check_can_wait(hipStream_t stream);
  // For a call that would wait for the device, or allocate.
  void check_not_capturing() const;

 private:
  std::uintptr_t handles_ = 0x1000;
};

// Makes the call return `error`, and print the reason.
void demand(bool condition, hipError_t error, std::string_view otherwise);

template <class T>
T& given(T* pointer) {
  demand(pointer != nullptr, hipErrorInvalidValue, "a pointer is null");
  return *pointer;
}

template <class Objects, class Handle>
auto& known(Objects& objects, Handle handle) {
  const auto found = objects.find(handle);
  demand(found != objects.end(), hipErrorInvalidHandle, "a handle is unknown or destroyed");
  return found->second;
}

// Runs one call, alone. A Fault ends the process.
hipError_t call(std::string_view name, const std::function<void(Device&)>& body);

// TWOFOUR_EMULATOR_ followed by `name`.
std::string setting(std::string_view name, std::string_view usual = {});

}  // namespace twofour::emulator::amd

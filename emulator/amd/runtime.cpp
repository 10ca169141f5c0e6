// Errors, the device, streams, graphs and events.
#include "amd/runtime.hpp"

#include <chrono>
#include <cstdio>
#include <utility>

namespace twofour::emulator::amd {
namespace {

constexpr int kFaultStatus = 70;

struct Refusal : std::runtime_error {
  Refusal(hipError_t code, std::string_view reason)
      : std::runtime_error(text(reason)), error(code) {}
  hipError_t error;
};

thread_local hipError_t last_error = hipSuccess;
thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;

using Clock = std::chrono::steady_clock;
std::map<hipEvent_t, std::optional<Clock::time_point>> events;
std::map<void*, Graph> graphs;  // and their instances

// An MI300X. The clocks and the bus are only reported.
int attribute_of(hipDeviceAttribute_t attribute) {
  const int architecture = std::stoi(setting("GFX", "942").substr(0, 2));
  switch (attribute) {
    case hipDeviceAttributeComputeCapabilityMajor: return architecture / 10;
    case hipDeviceAttributeComputeCapabilityMinor: return architecture % 10;
    case hipDeviceAttributeMultiprocessorCount: return std::stoi(setting("SMS", "304"));
    case hipDeviceAttributeMemoryPoolsSupported: return setting("POOLS") == "off" ? 0 : 1;
    case hipDeviceAttributeWarpSize: return kLanes;
    case hipDeviceAttributeClockRate: return 2'100'000;
    case hipDeviceAttributeMemoryClockRate: return 1'300'000;
    case hipDeviceAttributeMemoryBusWidth: return 8192;
    case hipDeviceAttributeL2CacheSize: return 4 << 20;
    default:
      throw Refusal(hipErrorInvalidValue,
                    text("the attribute ", int{attribute}, " is not emulated"));
  }
}

void check_index(int device) { demand(device == 0, hipErrorInvalidDevice, "there is one device"); }

template <class Objects, class Handle>
void destroy(Objects& objects, Handle handle) {
  demand(handle != nullptr && objects.erase(handle) == 1, hipErrorInvalidHandle,
         "a handle is unknown or destroyed");
}

}  // namespace

std::string setting(std::string_view name, std::string_view usual) {
  const char* const value = std::getenv(text("TWOFOUR_EMULATOR_", name).c_str());
  return text(value != nullptr ? value : usual);
}

void demand(bool condition, hipError_t error, std::string_view otherwise) {
  if (!condition) throw Refusal(error, otherwise);
}

hipError_t call(std::string_view name, const std::function<void(Device&)>& body) {
  static auto* const device = new Device;  // it outlives the callers' static objects
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  try {
    body(*device);
    return hipSuccess;
  } catch (const Refusal& refusal) {
    std::fputs(text("twofour-emulator: ", name, ": ", refusal.what(), "\n").c_str(), stderr);
    return last_error = refusal.error;
  } catch (const std::bad_alloc&) {
    return last_error = hipErrorOutOfMemory;
  } catch (const std::exception& fault) {
    std::fputs(text("twofour-emulator: ", fault.what(), "\n").c_str(), stderr);
    std::fflush(nullptr);
    std::_Exit(kFaultStatus);
  }
}

void Device::enqueue(hipStream_t stream, Work work) {
  std::optional<Graph>& captured = known(streams, stream);
  captured ? captured->push_back(std::move(work)) : work();
}

void Device::check_can_wait(hipStream_t stream) {
  demand(!known(streams, stream), hipErrorStreamCaptureUnsupported, "the stream is being captured");
}

void Device::check_not_capturing() const {
  for (const auto& [stream, captured] : streams) {
    demand(!captured || capture_mode == hipStreamCaptureModeRelaxed,
           hipErrorStreamCaptureUnsupported, "a stream is being captured");
  }
}

void count_into(Counters* counters) {
  static_cast<void>(call(__func__, [&](Device& device) { device.counters = counters; }));
}

}  // namespace twofour::emulator::amd

using namespace twofour::emulator;
using namespace twofour::emulator::amd;

// NOLINTBEGIN(readability-identifier-naming): the names are HIP's
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char* hipGetErrorString(hipError_t error) {
  return error == hipSuccess            ? "no error"
         : error == hipErrorOutOfMemory ? "out of memory"
                                        : "refused by the emulator, which has printed why";
}

hipError_t hipRuntimeGetVersion(int* version) {
  return call(__func__, [&](Device&) { given(version) = HIP_VERSION; });
}

hipError_t hipGetDeviceCount(int* count) {
  return call(__func__, [&](Device&) { given(count) = 1; });
}

hipError_t hipGetDevice(int* index) {
  return call(__func__, [&](Device&) { given(index) = 0; });
}

hipError_t hipSetDevice(int index) {
  return call(__func__, [&](Device&) { check_index(index); });
}

hipError_t hipDeviceGetName(char* name, int size, hipDevice_t index) {
  return call(__func__, [&](Device&) {
    check_index(index);
    std::snprintf(&given(name), std::max(size, 0), "twofour's emulator");
  });
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int index) {
  return call(__func__, [&](Device&) {
    check_index(index);
    given(value) = attribute_of(attribute);
  });
}

hipError_t hipDeviceSynchronize() {
  return call(__func__, [](Device& device) { device.check_not_capturing(); });
}

// ---- Streams and graphs ----

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return call(__func__, [&](Device& device) {
    demand(flags <= hipStreamNonBlocking, hipErrorInvalidValue, "the flags are unknown");
    device.streams[given(stream) = device.new_handle<hipStream_t>()].reset();
  });
}

hipError_t hipStreamCreate(hipStream_t* stream) { return hipStreamCreateWithFlags(stream, 0); }

hipError_t hipStreamDestroy(hipStream_t stream) {
  return call(__func__, [&](Device& device) { destroy(device.streams, stream); });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return call(__func__, [&](Device& device) { device.check_can_wait(stream); });
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return call(__func__, [&](Device&) { std::swap(given(mode), capture_mode); });
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode /*mode*/) {
  return call(__func__, [&](Device& device) {
    demand(stream != nullptr, hipErrorStreamCaptureUnsupported,
           "the null stream cannot be captured");
    device.check_can_wait(stream);
    known(device.streams, stream).emplace();
  });
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return call(__func__, [&](Device& device) {
    const auto captured = std::exchange(known(device.streams, stream), std::nullopt);
    demand(captured.has_value(), hipErrorIllegalState, "the stream is not being captured");
    graphs[given(graph) = device.new_handle<hipGraph_t>()] = captured.value_or(Graph{});
  });
}

hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count) {
  return call(__func__, [&](Device&) {
    demand(nodes == nullptr, hipErrorNotSupported, "nodes are only counted");
    given(count) = known(graphs, graph).size();
  });
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* instance, hipGraph_t graph,
                                        unsigned long long /*flags*/) {
  return call(__func__, [&](Device& device) {
    graphs[given(instance) = device.new_handle<hipGraphExec_t>()] = known(graphs, graph);
  });
}

hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream) {
  return call(__func__, [&](Device& device) {
    for (const Work& work : known(graphs, instance)) device.enqueue(stream, work);
  });
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  return call(__func__, [&](Device&) { destroy(graphs, graph); });
}

hipError_t hipGraphExecDestroy(hipGraphExec_t instance) {
  return call(__func__, [&](Device&) { destroy(graphs, instance); });
}

// ---- Events, which time the emulator and no GPU ----

hipError_t hipEventCreate(hipEvent_t* event) {
  return call(__func__, [&](Device& device) {
    events[given(event) = device.new_handle<hipEvent_t>()].reset();
  });
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return call(__func__, [&](Device& device) {
    device.check_can_wait(stream);
    known(events, event) = Clock::now();
  });
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  return call(__func__, [&](Device&) { known(events, event); });
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  return call(__func__, [&](Device&) {
    const auto time_of = [](hipEvent_t event) {
      const std::optional<Clock::time_point>& time = known(events, event);
      demand(time.has_value(), hipErrorInvalidHandle, "an event has not been recorded");
      return time.value_or(Clock::time_point{});
    };
    given(milliseconds) =
        std::chrono::duration<float, std::milli>(time_of(stop) - time_of(start)).count();
  });
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return call(__func__, [&](Device&) { destroy(events, event); });
}
// NOLINTEND(readability-identifier-naming)

// Streams. Work runs at once, in the order of the calls, which is an order that any set of streams
// and events allows. Only a capture holds work back.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "runtime/call.hpp"

namespace twofour::emulator {

using Work = std::function<void()>;

struct Capture {
  cudaStream_t origin = nullptr;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  unsigned long long id = 0;
  std::vector<Work> work;
  bool invalidated = false;
  bool ended = false;

  // Invalidates the capture, and refuses the call that spoilt it.
  [[noreturn]] void spoil(cudaError_t status, const std::string& reason);
};

// Where a stream or an event stands in a capture.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::set<std::size_t> follows;  // the work that comes before it

  Capture* active() const { return capture && !capture->ended ? capture.get() : nullptr; }
};

// Also takes the handles of the default streams.
CUstream_st& find_stream(cudaStream_t stream);

// Runs `work` now, or adds it to the stream's capture.
void enqueue(cudaStream_t stream, Work work);

// Nothing is ever outstanding, but a capture forbids these.
void wait_for_device();
void check_no_capture_forbids(std::string_view action);
void wait_for_stream(cudaStream_t stream);

// There is no L2 cache, only a count of the bytes that a launch's window would leave in it.
void check_access_window(const cudaAccessPolicyWindow& window);
void touch_window(const cudaAccessPolicyWindow& window);

}  // namespace twofour::emulator

struct CUstream_st {
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  cudaAccessPolicyWindow window{};
  cudaSynchronizationPolicy synchronization = cudaSyncPolicyAuto;
  twofour::emulator::CapturePoint point;
};

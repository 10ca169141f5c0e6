// All that this layer asks of a GPU and its maker's runtime. Failures are thrown as Errors.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "gpu/kernel_table.hpp"

namespace twofour::gpu {

using Stream = void*;

// Memory of which a share is to stay in the part of L2 that is set aside.
struct Window {
  std::uintptr_t start;
  std::size_t bytes;
  float share;
};

struct Launch {
  const void* kernel;
  Index blocks;
  Stream stream;
  int threads = kThreads;
  int shared_bytes = 0;
  std::optional<Window> window = {};
  int cluster_blocks = 1;
  bool overlaps = false;  // it may start before the kernel ahead of it ends, and waits by itself
};

// Rows of `cols` contiguous elements, in batches.
struct MappedMatrix {
  Strided view;
  Index rows;
  Index cols;
  Index batches;
  Box box;
};

// As the runtime reports them, so a slice of a GPU is the small GPU that it is.
struct DeviceFacts {
  std::string name;
  Index processors = 0;    // SMs, or compute units
  Index bytes_needed = 0;  // in flight over the whole device, to keep its memory busy
  double bandwidth = 1;    // of its memory, in bytes a nanosecond
  Index l2_bytes = 0;
  Index most_window_bytes = 0;
  KernelTable kernels = {};
  bool is_proven = false;  // its architecture has passed this project's tests, on hardware
};

// Whether each kernel that has been tried gave the right result.
struct Verdicts {
  std::recursive_mutex mutex;  // a trial plans its own product
  std::map<const Kernel*, bool> of;
};

// Any thread may call these. Where one takes `doing`, that completes "failed to ...".
class Device : public DeviceFacts {
 public:
  virtual ~Device() = default;

  // Afterwards its launches neither allocate nor wait.
  virtual void load(const void* kernel) const = 0;
  // How many of its blocks one processor holds at once.
  virtual int resident_blocks(const Kernel& kernel, int shared_bytes) const = 0;
  virtual void launch(const Launch& launch, const void* arguments) const = 0;
  // Only a device that has kernels with a mapping is asked.
  virtual TensorMap map(const MappedMatrix& matrix) const = 0;

  // Refuses memory that this device's kernels cannot use. `what` starts the message.
  virtual void check_pointer(std::string_view what, const void* pointer) const = 0;
  virtual std::size_t set_aside_bytes() const = 0;  // of L2

  // These are ordered by the stream. They wait for it only on a device that has no memory pools.
  virtual void* allocate(Index bytes, Stream stream) const = 0;
  virtual void release(void* memory, Stream stream) const noexcept = 0;
  virtual void fill(void* memory, int byte, Index bytes, Stream stream,
                    std::string_view doing) const = 0;

  // These wait.
  virtual std::shared_ptr<void> upload(std::span<const std::byte> bytes) const = 0;
  virtual void copy(void* to, const void* from, Index bytes, Stream stream,
                    std::string_view doing) const = 0;
  virtual float milliseconds(Stream stream, const std::function<void()>& work) const = 0;
  // On a stream that nothing else waits for, even while this thread captures a graph.
  virtual void run_aside(const std::function<void(Stream)>& work) const = 0;

  mutable Verdicts verdicts;
};

// Finds the current device. A call checks its arguments first, which needs no GPU.
using FindDevice = const Device& (*)();

// Refuses a view that is not aligned to its elements or not on the device, unless it is empty.
void check_usable(std::string_view what, const MatrixView& view, const Device& device);

Strided strided(const MatrixView& view, Index batches = 1);

// Whether each row is contiguous, and starts on a multiple of `alignment` bytes.
bool has_aligned_rows(const Strided& view, Index cols, Index alignment);

// Whether a copy engine can reach the rows where they lie.
bool is_mappable(const Strided& view, Index rows, Index cols);

void check_grid(Index blocks);

// Skips an empty grid, and refuses one that is too large.
void enqueue(const Device& device, const Launch& launch, const void* arguments);

// Memory from a stream's pool. Neither getting it nor giving it back waits for the stream.
class StreamBuffer {
 public:
  StreamBuffer(const Device& device, Index bytes, Stream stream)
      : device_(device),
        data_(bytes != 0 ? device.allocate(bytes, stream) : nullptr),
        stream_(stream) {}
  StreamBuffer(const StreamBuffer&) = delete;
  StreamBuffer& operator=(const StreamBuffer&) = delete;
  ~StreamBuffer() {
    if (data_ != nullptr) device_.release(data_, stream_);
  }

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  const Device& device_;
  void* data_;
  Stream stream_;
};

}  // namespace twofour::gpu

#include "runtime/call.hpp"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <utility>

namespace twofour::emulator {
namespace {

constexpr int kFaultStatus = 70;

thread_local cudaError_t last_error = cudaSuccess;

struct Refusal : std::runtime_error {
  Refusal(cudaError_t error, const std::string& reason) : runtime_error(reason), status(error) {}

  cudaError_t status;
};

struct ErrorText {
  cudaError_t status;
  const char* name;
  const char* description;
};

#define TWOFOUR_ERROR(status, description) {status, #status, description}

// Those that the emulator returns.
constexpr ErrorText kErrors[] = {
    TWOFOUR_ERROR(cudaSuccess, "no error"),
    TWOFOUR_ERROR(cudaErrorInvalidValue, "invalid argument"),
    TWOFOUR_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    TWOFOUR_ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    TWOFOUR_ERROR(cudaErrorInvalidPitchValue, "invalid pitch argument"),
    TWOFOUR_ERROR(cudaErrorInvalidSymbol, "invalid device symbol"),
    TWOFOUR_ERROR(cudaErrorInvalidMemcpyDirection, "invalid copy direction"),
    TWOFOUR_ERROR(cudaErrorMissingConfiguration, "launch not configured"),
    TWOFOUR_ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
    TWOFOUR_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    TWOFOUR_ERROR(cudaErrorNoKernelImageForDevice, "no kernel image suits the device"),
    TWOFOUR_ERROR(cudaErrorUnsupportedLimit, "unsupported limit"),
    TWOFOUR_ERROR(cudaErrorInvalidClusterSize, "invalid cluster size"),
    TWOFOUR_ERROR(cudaErrorInvalidPtx, "invalid PTX"),
    TWOFOUR_ERROR(cudaErrorFileNotFound, "file not found"),
    TWOFOUR_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    TWOFOUR_ERROR(cudaErrorIllegalState, "not allowed in the present state"),
    TWOFOUR_ERROR(cudaErrorSymbolNotFound, "named symbol not found"),
    TWOFOUR_ERROR(cudaErrorLaunchOutOfResources, "too many resources requested for launch"),
    TWOFOUR_ERROR(cudaErrorHostMemoryAlreadyRegistered, "host memory already registered"),
    TWOFOUR_ERROR(cudaErrorHostMemoryNotRegistered, "host memory not registered"),
    TWOFOUR_ERROR(cudaErrorNotSupported, "operation not supported"),
    TWOFOUR_ERROR(cudaErrorStreamCaptureUnsupported, "not permitted during a capture"),
    TWOFOUR_ERROR(cudaErrorStreamCaptureInvalidated, "an earlier error spoilt the capture"),
    TWOFOUR_ERROR(cudaErrorStreamCaptureMerge, "two captures would merge"),
    TWOFOUR_ERROR(cudaErrorStreamCaptureUnmatched, "the capture began in another stream"),
    TWOFOUR_ERROR(cudaErrorStreamCaptureUnjoined, "the capture has unjoined work"),
    TWOFOUR_ERROR(cudaErrorStreamCaptureIsolation, "a capture would depend on work outside it"),
    TWOFOUR_ERROR(cudaErrorStreamCaptureImplicit, "the legacy stream would depend on a capture"),
    TWOFOUR_ERROR(cudaErrorCapturedEvent, "the event was recorded in a capture"),
    TWOFOUR_ERROR(cudaErrorStreamCaptureWrongThread, "the capture began in another thread"),
};

const ErrorText& text_of(cudaError_t status) {
  static constexpr ErrorText kUnknown{cudaErrorUnknown, "unrecognized error code",
                                      "unrecognized error code"};
  for (const ErrorText& error : kErrors) {
    if (error.status == status) return error;
  }
  return kUnknown;
}

cudaError_t report(const char* name, cudaError_t status, const char* reason) {
  std::fprintf(stderr, "twofour-emulator: %s returns %s: %s\n", name, text_of(status).name, reason);
  return last_error = status;
}

}  // namespace

void refuse(cudaError_t status, const std::string& reason) { throw Refusal(status, reason); }

// Exit handlers are skipped: they would call back in, and other threads may be waiting to.
void stop(const std::string& reason) {
  std::fflush(nullptr);
  std::fprintf(stderr, "twofour-emulator: %s\n", reason.c_str());
  std::_Exit(kFaultStatus);
}

cudaError_t run_call(const char* name, void (*body)(const void*), const void* closure) noexcept {
  try {
    const std::scoped_lock lock(the<std::recursive_mutex>());
    body(closure);
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return report(name, refusal.status, refusal.what());
  } catch (const std::exception& error) {
    stop(error.what());
  }
}

void check_flags(Word flags, Word known) {
  if ((flags & ~known) != 0) refuse(cudaErrorInvalidValue, "unknown flags " + hex(flags & ~known));
}

}  // namespace twofour::emulator

using namespace twofour::emulator;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

// Entry points: launching a kernel, within the device's limits, and asking what those allow.
#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "machine/launch.hpp"
#include "runtime/library.hpp"
#include "runtime/settings.hpp"
#include "runtime/stream.hpp"
#include "twofour/emulator.h"

namespace twofour::emulator {
namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
  std::optional<dim3> cluster = {};
  cudaAccessPolicyWindow window = {};
};

struct HostThread {
  std::vector<Configuration> pushed;
  Counters last_launch;
};

// Not thread_local: that is destroyed before the static objects whose destructors may still launch.
HostThread& this_thread() {
  return the<std::map<std::thread::id, HostThread>>()[std::this_thread::get_id()];
}

// Registers are given out by the 256 to a warp, from four equal files.
Word warps_by_registers(const CUkern_st& handle) {
  const Word per_warp = round_up(std::max(handle.registers(), 1U) * kWarpSize, 256);
  return kRegistersPerSm / 4 / per_warp * 4;
}

Word most_threads(const CUkern_st& handle) {
  const Word stated = handle.kernel().function->max_threads;
  return std::min({kMostBlockThreads, warps_by_registers(handle) * kWarpSize,
                   stated != 0 ? stated : kMostBlockThreads});
}

Word most_dynamic_shared(const CUkern_st& handle) {
  if (handle.dynamic_shared_limit >= 0) return handle.dynamic_shared_limit;
  return kDefaultSharedLimit - handle.kernel().shared_bytes;
}

Word blocks_per_sm(const CUkern_st& handle, Word threads, Word dynamic_shared) {
  if (threads > most_threads(handle) || dynamic_shared > most_dynamic_shared(handle)) return 0;
  const Device& device = settings().device;
  const Word warps = round_up(threads, kWarpSize) / kWarpSize;
  const Word shared =
      round_up(handle.kernel().shared_bytes + dynamic_shared + device.reserved_shared(),
               device.target >= 80 ? 128 : 256);
  return std::min({device.blocks_per_sm, device.threads_per_sm / kWarpSize / warps,
                   warps_by_registers(handle) / warps,
                   device.shared_per_sm / std::max<Word>(shared, 1)});
}

Dim3 checked_shape(std::string_view what, dim3 shape, const std::array<Word, 3>& largest) {
  const Dim3 result{shape.x, shape.y, shape.z};
  if (shape.x - 1 >= largest[0] || shape.y - 1 >= largest[1] || shape.z - 1 >= largest[2]) {
    refuse(cudaErrorInvalidConfiguration,
           text("the ", what, " is ", to_string(result), "; it must be from (1,1,1) to ",
                to_string({largest[0], largest[1], largest[2]})));
  }
  return result;
}

void check_resources(const CUkern_st& handle, const Launch& launch) {
  const ptx::Function& function = *launch.kernel->function;
  const Word threads = launch.block.volume();
  const auto limit = [&](cudaError_t status, const std::string& asked, const std::string& allowed) {
    refuse(status, text(demangle(handle.name), " is launched with ", asked, ", but ", allowed));
  };
  if (threads > most_threads(handle)) {
    const bool over_bounds = function.max_threads != 0 && threads > function.max_threads;
    limit(threads > kMostBlockThreads ? cudaErrorInvalidConfiguration
          : over_bounds               ? cudaErrorInvalidValue
                                      : cudaErrorLaunchOutOfResources,
          text(threads, " threads a block"), text("can have at most ", most_threads(handle)));
  }
  const auto& [x, y, z] = function.required_block;
  if (x != 0 && (launch.block.x != x || launch.block.y != y || launch.block.z != z)) {
    limit(cudaErrorInvalidValue, "blocks of " + to_string(launch.block),
          "requires " + to_string({x, y, z}));
  }
  if (launch.dynamic_shared_bytes > most_dynamic_shared(handle)) {
    limit(cudaErrorInvalidValue,
          text(launch.dynamic_shared_bytes, " bytes of dynamic shared memory"),
          text("its cudaFuncAttributeMaxDynamicSharedMemorySize is ", most_dynamic_shared(handle)));
  }
}

Dim3 checked_cluster(const Kernel& kernel, const Configuration& configuration) {
  const auto& [x, y, z] = kernel.function->required_cluster;
  const std::optional<dim3>& given = configuration.cluster;
  const Dim3 cluster = given ? Dim3{given->x, given->y, given->z} : x != 0 ? Dim3{x, y, z} : Dim3{};
  const dim3& grid = configuration.grid;
  const Word most = settings().device.target >= 90 ? kMostClusterBlocks : 1;
  if (cluster.volume() - 1 >= most ||
      grid.x % cluster.x + grid.y % cluster.y + grid.z % cluster.z != 0 ||
      (x != 0 && (cluster.x != x || cluster.y != y || cluster.z != z))) {
    refuse(cudaErrorInvalidClusterSize,
           text("the cluster is ", to_string(cluster), "; it must have 1 to ", most,
                " blocks, divide the grid, and be any that the kernel requires"));
  }
  return cluster;
}

Configuration read_configuration(const cudaLaunchConfig_t& config) {
  Configuration result{config.gridDim, config.blockDim, config.dynamicSmemBytes, config.stream};
  for (unsigned i = 0; i < config.numAttrs; ++i) {
    const cudaLaunchAttribute& attribute = (&at(config.attrs))[i];
    const auto& cluster = attribute.val.clusterDim;
    switch (attribute.id) {
      case cudaLaunchAttributeAccessPolicyWindow:
        check_access_window(result.window = attribute.val.accessPolicyWindow);
        break;
      case cudaLaunchAttributeClusterDimension:
        result.cluster = dim3(cluster.x, cluster.y, cluster.z);
        break;
      case cudaLaunchAttributeIgnore:
      case cudaLaunchAttributePriority:
      case cudaLaunchAttributePreferredClusterDimension:
      case cudaLaunchAttributeProgrammaticStreamSerialization: break;
      default:
        refuse(cudaErrorNotSupported,
               text("launch attribute ", unsigned{attribute.id}, " is not emulated"));
    }
  }
  return result;
}

// Once for each instruction, whose text ends the message.
void report_race(const Fault& fault) {
  const std::string message = fault.what();
  if (the<std::set<std::string>>().insert(message.substr(message.rfind('\n'))).second)
    std::fprintf(stderr, "twofour-emulator: %s\n", message.c_str());
}

void report(const Counters& counters) {
  if (settings().report == Settings::Report::kNone) return;
  const bool json = settings().report == Settings::Report::kJson;
  std::fprintf(settings().report_file, "%s\n",
               (json ? to_json(counters) : to_text(counters)).c_str());
  std::fflush(settings().report_file);
}

void start(const void* function, const Configuration& configuration, void** arguments) {
  const CUkern_st& handle = find_kernel(function);
  Launch launch;
  launch.kernel = &handle.kernel();
  launch.memory = &the<GlobalMemory>();
  launch.grid = checked_shape("grid", configuration.grid, kLargestGrid);
  launch.block = checked_shape("block", configuration.block, kLargestBlock);
  launch.cluster = checked_cluster(*launch.kernel, configuration);
  launch.dynamic_shared_bytes = configuration.shared_bytes;
  check_resources(handle, launch);
  for (std::size_t i = 0; i < launch.kernel->parameters.size(); ++i) {
    if (!arguments || !arguments[i])
      refuse(cudaErrorInvalidValue, text("argument ", i, " is missing"));
  }
  launch.set_arguments(arguments);
  launch.device = settings().device.target;
  if (settings().reports_races) launch.report_race = report_race;
  launch.multiprocessors = settings().device.multiprocessors;
  launch.resident_blocks = launch.multiprocessors * blocks_per_sm(handle, launch.block.volume(),
                                                                  launch.dynamic_shared_bytes);
  launch.budget = settings().budget;
  launch.host_threads = settings().host_threads;
  enqueue(configuration.stream, [function, launch, window = configuration.window] {
    touch_window(window);
    find_kernel(function);  // a graph may outlive the library
    report(this_thread().last_launch = run(launch));
  });
}

}  // namespace

cudaError_t launch_ptx(const std::string& path, const std::string& kernel, dim3 grid, dim3 block,
                       void** arguments, std::size_t dynamic_shared_bytes) {
  cudaLibrary_t library = nullptr;
  cudaError_t status =
      cudaLibraryLoadFromFile(&library, path.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (status != cudaSuccess) return status;
  status = call([&] {
    CUkern_st& handle = library->handle_of(kernel);
    handle.dynamic_shared_limit =
        static_cast<int>(settings().device.shared_per_block() - handle.kernel().shared_bytes);
    start(&handle, {grid, block, dynamic_shared_bytes}, arguments);
  });
  cudaLibraryUnload(library);
  return status;
}

Counters last_counters() {
  Counters counters;
  call([&] { counters = this_thread().last_launch; });
  return counters;
}

}  // namespace twofour::emulator

using namespace twofour::emulator;

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return call([&] { start(function, {grid, block, shared_bytes, stream}, arguments); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  return call([&] { start(function, read_configuration(at(config)), arguments); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* result, const void* function) {
  return call([&] {
    const CUkern_st& handle = find_kernel(function);
    cudaFuncAttributes& attributes = at(result) = {};
    attributes.sharedSizeBytes = handle.kernel().shared_bytes;
    attributes.constSizeBytes = handle.library->program().constant_bytes();
    attributes.localSizeBytes = handle.kernel().local_bytes;
    attributes.maxThreadsPerBlock = static_cast<int>(most_threads(handle));
    attributes.numRegs = static_cast<int>(handle.registers());
    attributes.ptxVersion = static_cast<int>(handle.kernel().module->target);
    attributes.binaryVersion = static_cast<int>(settings().device.target);
    attributes.maxDynamicSharedSizeBytes = static_cast<int>(most_dynamic_shared(handle));
    attributes.preferredShmemCarveout = handle.carveout;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return call([&] {
    CUkern_st& handle = find_kernel(function);
    const auto within = [&](std::int64_t least, std::int64_t most) {
      if (value < least || value > most) {
        refuse(cudaErrorInvalidValue, text(value, " is not from ", least, " to ", most));
      }
      return value;
    };
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      const Word room = settings().device.shared_per_block() - handle.kernel().shared_bytes;
      handle.dynamic_shared_limit = within(0, as_signed(room));
    } else if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
      handle.carveout = within(cudaSharedmemCarveoutDefault, cudaSharedmemCarveoutMaxShared);
    } else if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) {
      within(0, 1);  // the emulated device has no larger clusters
    } else {
      refuse(cudaErrorInvalidValue, "no such kernel attribute here");
    }
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache) {
  return call([&] { find_kernel(function); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned) {
  return call([&] {
    if (threads <= 0) refuse(cudaErrorInvalidValue, "a block has at least one thread");
    at(blocks) = static_cast<int>(blocks_per_sm(find_kernel(function), threads, shared_bytes));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads,
                                                                shared_bytes, 0);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                           const cudaLaunchConfig_t* config) {
  return call([&] {
    const CUkern_st& handle = find_kernel(function);
    const Configuration given = read_configuration(at(config));
    const Word blocks =
        settings().device.multiprocessors *
        blocks_per_sm(handle, checked_shape("block", given.block, kLargestBlock).volume(),
                      given.shared_bytes);
    at(clusters) = static_cast<int>(blocks / checked_cluster(handle.kernel(), given).volume());
  });
}

// What `kernel<<<...>>>(...)` compiles to: the caller pushes, and the kernel's stub pops and
// launches. NOLINTBEGIN(bugprone-reserved-identifier)
#pragma GCC visibility push(default)
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  return call([&] { this_thread().pushed.push_back({grid, block, shared_bytes, stream}); });
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  return call([&] {
    if (this_thread().pushed.empty())
      refuse(cudaErrorMissingConfiguration, "no <<<...>>> was given");
    const Configuration top = this_thread().pushed.back();
    this_thread().pushed.pop_back();
    *grid = top.grid;
    *block = top.block;
    *shared_bytes = top.shared_bytes;
    *stream = top.stream;
  });
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier)

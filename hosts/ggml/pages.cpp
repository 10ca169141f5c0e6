#include "pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <new>
#include <string>

namespace twofour::ggml {
namespace {

Pages own(void* start, std::size_t bytes) {
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(start), [bytes](std::byte* pages) { munmap(pages, bytes); }};
}

// From the start of their first page.
std::span<std::byte> from_page(Bytes bytes) {
  const std::size_t before = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_size();
  return {const_cast<std::byte*>(bytes.data()) - before, before + bytes.size()};
}

}  // namespace

std::size_t page_size() { return sysconf(_SC_PAGESIZE); }

Pages reserve(std::size_t bytes) {
  return own(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes);
}

void commit(void* start, std::size_t bytes) {
  if (mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
}

bool is_in_file(Bytes bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(bytes.data());
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  char dash = 0;
  for (std::string rest; std::getline(maps >> std::hex >> start >> dash >> end, rest);) {
    if (first < end)
      return start <= first && first + bytes.size() <= end && rest.starts_with(" r--s");
  }
  return false;
}

Pages map_again(Bytes bytes) {
  const auto pages = from_page(bytes);
  // With an old size of 0, the old mapping stays.
  const Pages copy = own(mremap(pages.data(), 0, pages.size(), MREMAP_MAYMOVE), pages.size());
  return copy ? Pages(copy, copy.get() + (bytes.data() - pages.data())) : nullptr;
}

void let_go(Bytes bytes) {
  const auto pages = from_page(bytes);
  madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

}  // namespace twofour::ggml

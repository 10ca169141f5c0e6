// Address space, and the pages of the model's file.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace twofour::ggml {

using Bytes = std::span<const std::byte>;
// Unmapped with its last copy.
using Pages = std::shared_ptr<std::byte>;

std::size_t page_size();

// Addresses that take no memory, and fault when touched until `commit` is called on them.
Pages reserve(std::size_t bytes);
void commit(void* start, std::size_t bytes);

// Whether the bytes are in a shared, read-only mapping of a file. The next two need that.
bool is_in_file(Bytes bytes);
// A second mapping, which outlives the first; or null.
Pages map_again(Bytes bytes);
// They leave the process's resident memory, and come back from the file if they are read again.
void let_go(Bytes bytes);

}  // namespace twofour::ggml

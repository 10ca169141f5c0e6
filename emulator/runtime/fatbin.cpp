#include "runtime/fatbin.hpp"

#include <elf.h>
#include <fatbinary_section.h>

#include <algorithm>
#include <array>
#include <cstdint>

// Declared here because every system has the library, and few have its header.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t ZSTD_decompress(void* to, std::size_t room, const void* from,
                                       std::size_t bytes);

namespace twofour::emulator {
namespace {

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t bytes;
};

struct ImageHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t bytes;
  std::uint32_t compressed_bytes;
  std::uint32_t options;
  std::uint32_t code_version;
  std::uint32_t target;
  std::array<std::uint64_t, 3> unused;
  std::uint64_t unpacked_bytes;
};

// A record of the section .nv.info. Those of the sized format are followed by `bytes` more.
struct InfoHeader {
  std::uint8_t format;
  std::uint8_t attribute;
  std::uint16_t bytes;
};

struct RegisterCount {
  std::uint32_t symbol;
  std::uint32_t registers;
};

constexpr std::uint32_t kFatbinMagic = 0xBA55ED50;
constexpr std::uint16_t kPtxImage = 1;
constexpr std::uint16_t kElfImage = 2;
constexpr std::uint8_t kSizedFormat = 4;
constexpr std::uint8_t kRegisterCountAttribute = 0x2F;

std::string_view from(std::string_view bytes, std::size_t offset) {
  return bytes.substr(std::min(offset, bytes.size()));
}

// What lies past the end reads as zeros.
template <class Record>
Record read(std::string_view bytes, std::size_t offset = 0) {
  Record record{};
  from(bytes, offset).copy(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

std::string_view up_to_null(std::string_view bytes) { return bytes.substr(0, bytes.find('\0')); }

std::string_view find_section(std::string_view elf, std::string_view name) {
  const auto header = read<Elf64_Ehdr>(elf);
  const auto section = [&](std::size_t index) {
    return read<Elf64_Shdr>(elf, header.e_shoff + index * header.e_shentsize);
  };
  const std::string_view names = from(elf, section(header.e_shstrndx).sh_offset);
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    if (up_to_null(from(names, section(i).sh_name)) != name) continue;
    return from(elf, section(i).sh_offset).substr(0, section(i).sh_size);
  }
  return {};
}

}  // namespace

std::string_view Image::bytes() const {
  if (unpacked_bytes != 0 && unpacked.empty()) {
    std::string room(unpacked_bytes, '\0');
    if (ZSTD_decompress(room.data(), room.size(), stored.data(), stored.size()) > room.size())
      return {};
    unpacked = std::move(room);
  }
  const std::string_view whole = unpacked_bytes != 0 ? unpacked : stored;
  return is_ptx ? up_to_null(whole) : whole;
}

std::vector<Image> read_fatbin(const void* wrapper) {
  const auto& outer = *static_cast<const __fatBinC_Wrapper_t*>(wrapper);
  if (outer.magic != FATBINC_MAGIC) return {};
  const char* start = reinterpret_cast<const char*>(outer.data);
  const auto header = read<FatbinHeader>({start, sizeof(FatbinHeader)});
  if (header.magic != kFatbinMagic) return {};
  std::vector<Image> images;
  for (std::string_view rest(start + header.header_bytes, header.bytes); !rest.empty();) {
    const auto image = read<ImageHeader>(rest);
    if (image.header_bytes < sizeof image) return {};
    const std::string_view bytes = from(rest, image.header_bytes).substr(0, image.bytes);
    if (image.kind == kPtxImage || image.kind == kElfImage) {
      const bool is_packed = image.compressed_bytes != 0;
      images.push_back({image.kind == kPtxImage, image.target,
                        is_packed ? bytes.substr(0, image.compressed_bytes) : bytes,
                        is_packed ? image.unpacked_bytes : 0});
    }
    rest = from(rest, image.header_bytes + image.bytes);
  }
  return images;
}

unsigned register_count(std::string_view elf, std::string_view kernel) {
  const std::string_view symbols = find_section(elf, ".symtab");
  const std::string_view names = find_section(elf, ".strtab");
  for (std::string_view rest = find_section(elf, ".nv.info"); !rest.empty();) {
    const auto header = read<InfoHeader>(rest);
    if (header.format == kSizedFormat && header.attribute == kRegisterCountAttribute) {
      const auto count = read<RegisterCount>(rest, sizeof header);
      const auto symbol = read<Elf64_Sym>(symbols, count.symbol * sizeof(Elf64_Sym));
      if (up_to_null(from(names, symbol.st_name)) == kernel) return count.registers;
    }
    rest = from(rest, sizeof header + (header.format == kSizedFormat ? header.bytes : 0));
  }
  return 0;
}

}  // namespace twofour::emulator

#include "amd/code_object.hpp"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace twofour::emulator::amd {
namespace {

constexpr unsigned kGfx942 = 0x4C;  // in the low byte of the ELF's flags

void require(bool condition, std::string_view otherwise) {
  if (!condition) throw Fault(FaultKind::kUnsupported, text("the code object ", otherwise));
}

// The part of MessagePack that the note uses. A map's items are its keys and values in turn.
struct Packed {
  U64 number = 0;
  std::string string;
  std::vector<Packed> items;

  // Takes one value off the front.
  explicit Packed(std::string_view& bytes) {
    const auto take = [&](U64 count) {
      require(count <= bytes.size(), "has a note that ends early");
      const std::string_view front = bytes.substr(0, count);
      bytes.remove_prefix(count);
      return front;
    };
    const auto take_number = [&](unsigned size) {
      U64 value = 0;
      for (const char byte : take(size)) value = value << 8U | static_cast<unsigned char>(byte);
      return value;
    };
    const auto take_items = [&](U64 count) {
      while (items.size() < count) items.emplace_back(bytes);
    };
    const U64 tag = take_number(1);
    if (tag < 0x80) {
      number = tag;
    } else if (tag < 0xA0) {
      take_items(tag % 16 * (tag < 0x90 ? 2 : 1));
    } else if (tag < 0xC0 || tag == 0xD9) {
      string = take(tag == 0xD9 ? take_number(1) : tag % 32);
    } else if (tag >= 0xCC && tag <= 0xCF) {
      number = take_number(1U << (tag - 0xCC));
    } else if (tag == 0xDC || tag == 0xDE) {
      take_items(take_number(2) * (tag == 0xDE ? 2 : 1));
    } else {
      require(tag == 0xC2 || tag == 0xC3, "has a note with the tag " + hex(tag));
      number = tag % 2;
    }
  }

  const Packed& operator[](std::string_view key) const {
    std::size_t at = 0;
    while (at + 1 < items.size() && items[at].string != key) at += 2;
    require(at + 1 < items.size(), text("has no ", key, " in its note"));
    return items[at + 1];
  }
};

struct RawDescriptor {
  U32 lds_bytes;
  U32 scratch_bytes;
  U32 argument_bytes;
  std::array<U32, 9> unused;
  U32 resources1;
  U32 resources2;
  U16 properties;
  U16 preloaded_arguments;
};

Descriptor descriptor_of(const RawDescriptor& raw) {
  constexpr unsigned kPacket = 2;
  constexpr unsigned kArguments = 8;
  const U64 axes = field(raw.resources2, 7, 4);
  require(field(raw.resources1, 12, 8) == 0xF0, "does not round to nearest and keep subnormals");
  require((raw.properties & ~(kPacket | kArguments)) == 0 && raw.preloaded_arguments == 0 &&
              std::has_single_bit(axes + 1) && axes < 8,
          "asks for registers that the emulator does not fill");
  return {.lds_bytes = raw.lds_bytes,
          .scratch_bytes = raw.scratch_bytes,
          .vector_registers = 8 * static_cast<unsigned>(field(raw.resources1, 0, 6) + 1),
          .wants_packet = (raw.properties & kPacket) != 0,
          .wants_arguments = (raw.properties & kArguments) != 0,
          .block_ids = static_cast<unsigned>(std::popcount(axes))};
}

}  // namespace

template <class T>
T CodeObject::read(U64 offset) const {
  require(offset <= file_.size() && sizeof(T) <= file_.size() - offset, "ends early");
  T value;
  std::memcpy(&value, &file_[offset], sizeof value);
  return value;
}

CodeObject::CodeObject(const void* image) {
  require(std::memcmp(image, ELFMAG, SELFMAG) == 0, "is not an ELF file");
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  require(header.e_machine == EM_AMDGPU && header.e_flags % 256 == kGfx942, "is not for gfx942");
  const auto* const start = static_cast<const std::byte*>(image);
  file_.assign(start, start + header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));

  U64 note = 0;
  for (unsigned index = 0; index < header.e_phnum; ++index) {
    const auto segment = read<Elf64_Phdr>(header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_NOTE) note = segment.p_offset;
    if (segment.p_type != PT_LOAD) continue;
    require(segment.p_offset + segment.p_filesz <= file_.size(), "ends early");
    loaded_.resize(std::max(loaded_.size(), segment.p_vaddr + segment.p_memsz));
    std::memcpy(loaded_.data() + segment.p_vaddr, start + segment.p_offset, segment.p_filesz);
  }
  read_note(note);
}

// By their offsets in the file.
std::map<std::string, U64> CodeObject::symbols() const {
  const auto header = read<Elf64_Ehdr>(0);
  const auto section = [&](unsigned index) {
    return read<Elf64_Shdr>(header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  std::map<std::string, U64> offsets;
  for (unsigned index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    require(table.sh_type != SHT_RELA, "has relocations");
    for (U64 at = 0; table.sh_type == SHT_DYNSYM && at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read<Elf64_Sym>(table.sh_offset + at);
      const Elf64_Shdr home = section(symbol.st_shndx);
      const std::byte& name = file_.at(section(table.sh_link).sh_offset + symbol.st_name);
      offsets[reinterpret_cast<const char*>(&name)] =
          symbol.st_value - home.sh_addr + home.sh_offset;
    }
  }
  return offsets;
}

void CodeObject::read_note(U64 offset) {
  const auto note = read<Elf64_Nhdr>(offset);
  std::string_view bytes(reinterpret_cast<const char*>(file_.data()), file_.size());
  bytes = bytes.substr(offset + sizeof note + round_up(note.n_namesz, 4), note.n_descsz);
  const Packed metadata(bytes);
  const std::map<std::string, U64> offsets = symbols();
  for (const Packed& kernel : metadata["amdhsa.kernels"].items) {
    const std::string& name = kernel[".name"].string;
    for (const Packed& argument : kernel[".args"].items)
      require(!argument[".value_kind"].string.starts_with("hidden"),
              "gives hidden arguments to " + name);
    require(kernel[".wavefront_size"].number == kLanes, "has waves of another size");
    kernels_[name] = {
        .name = name,
        .descriptor = descriptor_of(read<RawDescriptor>(offsets.at(kernel[".symbol"].string))),
        .argument_bytes = kernel[".kernarg_segment_size"].number,
        .most_threads = kernel[".max_flat_workgroup_size"].number,
        .registers = kernel[".vgpr_count"].number,
        .spills = kernel[".sgpr_spill_count"].number + kernel[".vgpr_spill_count"].number};
  }
}

std::string CodeObject::listing(const std::string& kernel) const {
  require(kernel.find('\'') == std::string::npos, "has a quote in a kernel's name");
  // The child inherits it.
  const std::unique_ptr<FILE, int (*)(FILE*)> copy(fdopen(memfd_create("gfx942", 0), "w"), fclose);
  require(copy && std::fwrite(file_.data(), file_.size(), 1, copy.get()) == 1 &&
              std::fflush(copy.get()) == 0,
          "cannot be copied for llvm-objdump");
  const std::string command =
      text("'" TWOFOUR_OBJDUMP "' --mcpu=gfx942 '--disassemble-symbols=", kernel, "' /dev/fd/",
           fileno(copy.get()));
  // NOLINTNEXTLINE(bugprone-command-processor): its words are quoted
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "r"), pclose);
  std::string words;
  std::array<char, 4096> piece{};
  while (const std::size_t size =
             output ? std::fread(piece.data(), 1, piece.size(), output.get()) : 0)
    words.append(piece.data(), size);
  require(words.find("s_endpgm") != std::string::npos, "cannot be listed by " TWOFOUR_OBJDUMP);
  return words;
}

}  // namespace twofour::emulator::amd

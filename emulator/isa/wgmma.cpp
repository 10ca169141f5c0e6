// wgmma and setmaxnreg, which the four warps of a warpgroup execute together.
//
// Each warp computes its own sixteen rows as it issues a product. Until a wait, it reads shared
// memory in the name of the warpgroup's agent, and holds its registers.
#include <algorithm>
#include <map>
#include <optional>

#include "base/text.hpp"
#include "isa/families.hpp"
#include "isa/shared_matrix.hpp"
#include "isa/sparsity.hpp"
#include "machine/block.hpp"

namespace twofour::emulator {
namespace {

constexpr unsigned kWarps = 4;
constexpr unsigned kWarpRows = 16;

class Warpgroup {
 public:
  static Warpgroup& of(Warp& warp) {
    Block& block = warp.block();
    if (warp.index() / kWarps >= block.warps().size() / kWarps)
      warp.fail(FaultKind::kDivergentInstruction, 0, "this warp is in no whole warpgroup");
    Warpgroup& group = block.state<std::map<unsigned, Warpgroup>>()[warp.index() / kWarps];
    if (group.agent_ == 0) group.agent_ = block.ordering().new_agent().id;
    return group;
  }

  // Its time is the number of the warp's open group. `operands` must agree among the warps.
  Agent issue(const Warp& warp, std::initializer_list<Word> operands) {
    Member& member = members_[warp.index() % kWarps];
    member.issued.push_back(warp.pc());
    member.issued.insert(member.issued.end(), operands);
    return {agent_, member.commits + 1};
  }

  void commit(Warp& warp) {
    Member& member = members_[warp.index() % kWarps];
    Group& group = groups_[++member.commits];
    if (group.commits++ == 0) group.issued = member.issued;
    if (group.issued != member.issued) {
      warp.fail(FaultKind::kDivergentInstruction, 0,
                "the warps of the warpgroup issued different products, or different descriptors");
    }
    member.issued.clear();
    Agent agent{agent_, member.commits};
    release(group.clock, agent);
    warp.release(group.clock, kAllLanes);
    warp.block().note_progress();
  }

  // A product ends only when all four warps have issued it.
  void wait(Warp& warp, Word pending) {
    Member& member = members_[warp.index() % kWarps];
    if (member.commits <= member.finished + pending) return;
    const auto last = static_cast<Time>(member.commits - pending);
    const Group& group = groups_.at(last);
    if (group.commits != kWarps)
      return warp.retry(kAllLanes, "not every warp of the warpgroup commits these products");
    warp.acquire(group.clock, kAllLanes);
    warp.holds().finish_groups(member.finished = last);
    warp.block().note_progress();
    groups_.erase(groups_.begin(),
                  groups_.upper_bound(std::ranges::min(members_, {}, &Member::finished).finished));
  }

 private:
  struct Member {
    Time commits = 0;
    Time finished = 0;
    std::vector<Word> issued;
  };

  struct Group {
    unsigned commits = 0;
    std::vector<Word> issued;
    Clock clock;
  };

  unsigned agent_ = 0;
  std::array<Member, kWarps> members_;
  std::map<Time, Group> groups_;
};

// Operands: d, a, b [, metadata, selector], adds [, sign of a, sign of b [, transposes...]]
class AsyncProduct {
 public:
  explicit AsyncProduct(Decoder& decoder) {
    const bool sparse = decoder.flag("sp");
    read_form(decoder, sparse);
    sums_to_ = decoder.destination_vector(0, d_.registers(), d_.operand_type());
    sums_from_ = decoder.source_vector(0, d_.registers(), d_.operand_type());
    const bool a_in_registers = decoder.operand(1).kind == ptx::Operand::Kind::kVector;
    a_from_ = a_in_registers ? decoder.source_vector(1, a_.registers(), kU32)
                             : std::vector{decoder.source(1, kU64)};
    b_from_ = decoder.source(2, kU64);
    std::size_t next = sparse ? 5 : 3;
    if (sparse) sparsity_.emplace(decoder, 3, a_, false);
    adds_ = decoder.source(next++, kPredicate);
    if (a_.element.is_real()) {
      negates_ = decoder.literal(next) != decoder.literal(next + 1);
      next += 2;
    }
    if (a_.element.bits == 16) {
      a_is_transposed_ = !a_in_registers && decoder.literal(next++) != 0;
      b_is_transposed_ = decoder.literal(next) != 0;
    }
    // It holds its registers itself.
    decoder.instruction().reads.clear();
    decoder.instruction().writes.clear();
  }

  void operator()(Warp& warp, LaneMask) const {
    const auto uniform = [&](const Source& source) {
      return warp.read_uniform(source, kAllLanes, "a wgmma");
    };
    const bool a_in_registers = a_from_.size() > 1;
    const Word a_descriptor = a_in_registers ? 0 : uniform(a_from_[0]);
    const Word b_descriptor = uniform(b_from_);
    const bool adds = uniform(adds_) != 0;
    const Agent agent = Warpgroup::of(warp).issue(warp, {a_descriptor, b_descriptor, Word{adds}});

    const auto hold = [&](std::span<const Source> registers, RegisterHolds::Use use) {
      for (const Source& each : registers) warp.holds().hold(warp, each.index, use, agent.time);
    };
    hold(sums_from_, RegisterHolds::Use::kSums);
    if (a_in_registers) hold(a_from_, RegisterHolds::Use::kOperand);
    if (sparsity_) hold({&sparsity_->metadata(), 1}, RegisterHolds::Use::kMetadata);

    Matrix a =
        a_in_registers
            ? gather(warp, a_, a_from_)
            : described(warp, a_descriptor, a_is_transposed_)
                  .read(warp, 0,
                        {a_.element, warp.index() % kWarps * kWarpRows, kWarpRows, a_.columns},
                        agent);
    if (negates_) a.negate();
    const Matrix b = described(warp, b_descriptor, b_is_transposed_)
                         .read(warp, 0, {b_element_, 0, shape_.n, shape_.k, true}, agent);
    Matrix sums = adds ? gather(warp, d_, sums_from_) : Matrix(d_.element, kWarpRows, shape_.n);
    const bool is_fp8 = a_.element.is_real() && a_.element.bits == 8;
    accumulate(sums, a, b, sparsity_ ? sparsity_->dense_columns(warp) : DenseColumns(0, false),
               {.short_sum_terms = is_fp8 ? a_.columns : 0});
    scatter(warp, d_, sums, sums_to_, saturates_);
  }

 private:
  void read_form(Decoder& decoder, bool sparse) {
    const std::string_view name = decoder.starting_with("m64n");
    const std::string_view d_name = decoder.type_name("f16 f32 s32");
    const std::string_view a_name =
        decoder.type_name(d_name == "s32"   ? "s8 u8"
                          : d_name == "f16" ? "f16 e4m3 e5m2"
                                            : "f16 bf16 tf32 e4m3 e5m2");
    const Type a_element = *find_type(a_name);
    b_element_ = decoder.type(a_element.bits > 8 ? a_name
                              : d_name == "s32"  ? "s8 u8"
                                                 : "e4m3 e5m2");
    saturates_ = d_name == "s32" && decoder.flag("satfinite");
    shape_ = name.find('k') < name.size() - 1 ? parse_shape(name) : Shape{};
    const unsigned step = d_name == "s32" && shape_.n > 32 ? 16 : 8;
    if (shape_.n - 1 > 255 || shape_.n % step != 0 ||
        shape_.k * a_element.bits != (sparse ? 512 : 256))
      decoder.unsupported("no such shape for these types");
    a_ = Fragment::multiplicand(a_element, kWarpRows, sparse ? shape_.k / 2 : shape_.k);
    d_ = Fragment::accumulator(*find_type(d_name), {kWarpRows, shape_.n, shape_.k});
  }

  static SharedMatrix described(const Warp& warp, Word descriptor, bool is_transposed) {
    if (field(descriptor, 49, 3) != 0)
      warp.fail(FaultKind::kUnsupported, 0, "a descriptor's base offset is not emulated");
    const Word mode = field(descriptor, 62, 2);
    return {descriptor, mode == 0 ? 0 : Word{256} >> mode, is_transposed};
  }

  Shape shape_;
  Fragment a_;
  Fragment d_;
  Type b_element_;
  std::vector<Destination> sums_to_;
  std::vector<Source> sums_from_;
  std::vector<Source> a_from_;
  Source b_from_;
  Source adds_;
  std::optional<Sparsity> sparsity_;
  bool saturates_ = false;
  bool negates_ = false;
  bool a_is_transposed_ = false;
  bool b_is_transposed_ = false;
};

Action wgmma(Decoder& decoder) {
  decoder.require_specific(90);
  decoder.require_whole_warp();
  Kernel& kernel = decoder.assembler().kernel();
  kernel.has_agents = kernel.holds_registers = true;
  const std::string_view operation = decoder.required("mma_async fence commit_group wait_group");
  if (operation == "mma_async") {
    decoder.instruction().counter = &Class::async_mma;
    return AsyncProduct(decoder);
  }
  if (operation == "fence") return [](Warp& warp, LaneMask) { warp.holds().fence(); };
  if (operation == "commit_group")
    return [](Warp& warp, LaneMask) { Warpgroup::of(warp).commit(warp); };
  return [pending = decoder.literal(0)](Warp& warp, LaneMask) {
    Warpgroup::of(warp).wait(warp, pending);
  };
}

// A block starts with all the registers that its launch bounds allow. Counts are for each thread.
struct RegisterPool {
  std::map<unsigned, Word> of_warp;
  Word spare = 0;
};

Action set_register_count(Decoder& decoder) {
  if (!decoder.assembler().module().is_specific) decoder.require_specific(90);
  decoder.require_whole_warp();
  const bool grows = decoder.required("inc dec") == "inc";
  decoder.type("u32");
  const Word wanted = decoder.literal(0);
  if (wanted < 24 || wanted > 256 || wanted % 8 != 0)
    decoder.malformed("expected a multiple of 8 from 24 to 256");
  return [=](Warp& warp, LaneMask) {
    const Word threads = warp.block().kernel().function->max_threads;
    if (threads == 0)
      warp.fail(FaultKind::kIllegalOperand, 0, "setmaxnreg needs the kernel's launch bounds");
    auto& pool = warp.block().state<RegisterPool>();
    const Word at_start = std::min<Word>(65536 / round_up(threads, 128) / 8 * 8, 256);
    Word& held = pool.of_warp.try_emplace(warp.index(), at_start).first->second;
    if (grows ? wanted < held : wanted > held) {
      warp.fail(FaultKind::kIllegalOperand, 0,
                text("the warp has ", held, " registers, and cannot ", grows ? "grow" : "shrink",
                     " to ", wanted));
    }
    if (wanted > held + pool.spare)
      return warp.retry(kAllLanes, "the block's other warps give up too few registers");
    pool.spare += held - wanted;
    held = wanted;
    warp.block().note_progress();
  };
}

constexpr Opcode kOpcodes[] = {
    {"wgmma", wgmma, &Class::barrier},
    {"setmaxnreg", set_register_count, &Class::barrier},
};

}  // namespace

Family wgmma_family() { return kOpcodes; }

}  // namespace twofour::emulator

#include "packed_layer.h"

#include <iterator>

#include "checks.h"
#include "runtime.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace flash_elmo {
namespace {

const char* const kNames[] = {"fp32", "bf16", "int8", "int16"};

// With these two bounds, no product of sizes can overflow.
constexpr Index kLargestSize = Index{1} << 26, kMostWords = Index{1} << 40;

Buffer new_buffer(Index bytes) {
  void* memory = allocate(bytes);
#ifdef __linux__
  constexpr std::uintptr_t kHugePage = 1 << 21;
  const auto begin = reinterpret_cast<std::uintptr_t>(memory);
  const auto first = (begin + kHugePage - 1) & -kHugePage, end = (begin + bytes) & -kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
  return {std::shared_ptr<void>(memory, release), bytes};
}

}  // namespace

Precision precision_named(const std::string& name) {
  const auto found = std::find(std::begin(kNames), std::end(kNames), name);
  require(found != std::end(kNames), "the CPU's kernels have no such precision");
  return static_cast<Precision>(found - kNames);
}

const char* name_of(Precision precision) { return kNames[static_cast<int>(precision)]; }

void PackedLayer::require_size(Index size) {
  require(size > 0 && size <= kLargestSize, "a layer's size is out of range");
}

void PackedLayer::add_matrix(Precision precision, Index depth, Index blocks, Index count) {
  require_size(depth);
  require(!is_integer(precision) || depth <= kMostTerms,
          "int8 and int16 take at most 65536 channels");
  matrices_.push_back(matrix_for(precision, depth, blocks));
  offsets_.push_back(add_floats(count * words_of(matrices_.back())));
}

Index PackedLayer::add_floats(Index count) {
  const Index offset = words_;
  words_ += count;
  require(words_ <= kMostWords, "the layer is too large");
  return offset;
}

void PackedLayer::hold(const std::optional<Buffer>& given) {
  const Index bytes = words_ * sizeof(Word);
  buffer_ = given ? *given : new_buffer(bytes);
  const auto* words = static_cast<const Word*>(buffer_.memory.get());
  require(buffer_.bytes == bytes, "the packed weights do not have the layer's size");
  require(reinterpret_cast<std::uintptr_t>(words) % kAlignment == 0,
          "the packed weights are not aligned");
  for (std::size_t i = 0; i < matrices_.size(); ++i) matrices_[i].data = words + offsets_[i];
}

}  // namespace flash_elmo

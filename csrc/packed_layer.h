// What every layer has: packed matrices, end to end in one buffer.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "packing.h"

namespace flash_elmo {

// These and the layers throw std::invalid_argument for arguments that do not fit together.
Precision precision_named(const std::string& name);
const char* name_of(Precision precision);

struct Buffer {
  std::shared_ptr<const void> memory;
  Index bytes;
};

// A layer is made from its weights, which it packs, or from its Sizes and the buffer of a layer
// that had those. It never changes afterwards, and a copy shares its buffer.
class PackedLayer {
 public:
  const Buffer& buffer() const { return buffer_; }

 protected:
  static void require_size(Index size);
  // Make room for `count` matrices, and list the first.
  void add_matrix(Precision precision, Index depth, Index blocks, Index count = 1);
  // Make room for plain floats, after the last matrix. Returns their offset.
  Index add_floats(Index count);
  // Place the matrices in this buffer, or else in a new one.
  void hold(const std::optional<Buffer>& given);

  std::vector<Matrix> matrices_;

 private:
  std::vector<Index> offsets_;
  Index words_ = 0;
  Buffer buffer_{};
};

}  // namespace flash_elmo

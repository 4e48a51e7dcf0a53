// A gradient that has faded along a sequence is denormal, and Intel's chips are slow with those.
#pragma once

#include <cstdint>

namespace flash_elmo {

// While one exists, its thread takes every denormal for zero. Then the mode is as it was before.
class FlushedDenormals {
 public:
  FlushedDenormals();
  FlushedDenormals(const FlushedDenormals&) = delete;
  FlushedDenormals& operator=(const FlushedDenormals&) = delete;
  ~FlushedDenormals();

 private:
  std::uint64_t before_;
};

}  // namespace flash_elmo

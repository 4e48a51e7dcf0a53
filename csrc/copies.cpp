#include "copies.h"

#include <algorithm>

#include "checks.h"
#include "runtime.h"

namespace flash_elmo {

// A copy is so quick that only a long one is worth handing to another thread.
constexpr Index kCheaper = 8;

namespace {

template <class T>
void require_rows(Array<T, 2> to, Array<const Index, 1> to_rows, Array<const float, 2> from,
                  Array<const Index, 1> from_rows, int threads) {
  const Index count = to_rows.shape[0];
  require(threads > 0 && from.shape[1] == to.shape[1] && from_rows.shape[0] == count &&
              all_below(to_rows.data, count, to.shape[0]) &&
              all_below(from_rows.data, count, from.shape[0]),
          "the rows do not fit the arrays");
}

}  // namespace

void copy_rows(Array<float, 2> to, Array<const Index, 1> to_rows, Array<const float, 2> from,
               Array<const Index, 1> from_rows, int threads) {
  require_rows(to, to_rows, from, from_rows, threads);
  const Index count = to_rows.shape[0], width = to.shape[1];
  parallel_ranges(count, width / kCheaper + 1, threads, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i)
      std::copy_n(from.data + from_rows.data[i] * width, width, to.data + to_rows.data[i] * width);
  });
}

void add_rows(Array<double, 2> to, Array<const Index, 1> to_rows, Array<const float, 2> from,
              Array<const Index, 1> from_rows, int threads) {
  require_rows(to, to_rows, from, from_rows, threads);
  const Index count = to_rows.shape[0], width = to.shape[1], rows = to.shape[0];
  // A job adds to the rows of `to` that leave its own remainder, so no two write to the same one.
  const Index jobs = lesser(lesser(threads, rows), count * width / (1 << 15) + 1);
  parallel_for(jobs, threads, false, [&](Index job, Index, int) {
    for (Index i = 0; i < count; ++i) {
      if (to_rows.data[i] % jobs != job) continue;
      double* sums = to.data + to_rows.data[i] * width;
      const float* terms = from.data + from_rows.data[i] * width;
      for (Index k = 0; k < width; ++k) sums[k] += terms[k];
    }
  });
}

void copy_parts(const std::vector<Array<float, 3>>& parts, Array<const float, 3> layers,
                Array<const Index, 1> firsts, int threads) {
  const Index count = firsts.shape[0], tokens = layers.shape[1], width = layers.shape[2];
  require(threads > 0 && count == static_cast<Index>(parts.size()),
          "copy_parts: a part is missing");
  for (Index i = 0; i < count; ++i)
    require(parts[i].shape[0] == layers.shape[0] && parts[i].shape[2] == width &&
                firsts.data[i] >= 0 && firsts.data[i] <= tokens - parts[i].shape[1],
            "copy_parts: a part does not fit the layers");
  const Index floats = layers.shape[0] * tokens * width / (count + 1) / kCheaper + 1;
  parallel_ranges(count, floats, threads, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i)
      for (Index layer = 0, size = parts[i].shape[1] * width; layer < layers.shape[0]; ++layer)
        std::copy_n(layers.data + (layer * tokens + firsts.data[i]) * width, size,
                    parts[i].data + layer * size);
  });
}

}  // namespace flash_elmo

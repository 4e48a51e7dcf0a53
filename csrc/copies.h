// Large copies, on the kernels' threads. With torch's, those would then spin beside the kernels.
#pragma once

#include <vector>

#include "array.h"

namespace flash_elmo {

// Each throws std::invalid_argument for arguments that do not fit together.

// to[to_rows[i]] = from[from_rows[i]]. No row may be both read and written.
void copy_rows(Array<float, 2> to, Array<const Index, 1> to_rows, Array<const float, 2> from,
               Array<const Index, 1> from_rows, int threads);

// to[to_rows[i]] += from[from_rows[i]]. Each row of `to` gets its terms in the order given.
void add_rows(Array<double, 2> to, Array<const Index, 1> to_rows, Array<const float, 2> from,
              Array<const Index, 1> from_rows, int threads);

// Fill parts[i] from `layers`, (layers, tokens, width), starting at the token firsts[i].
void copy_parts(const std::vector<Array<float, 3>>& parts, Array<const float, 3> layers,
                Array<const Index, 1> firsts, int threads);

}  // namespace flash_elmo

// Attention for one head of one row. It takes a block of queries at a time, so that the weights
// stay in the cache and are never stored. Included after lanes.h.

// A tile's sums fill twelve of the sixteen vector registers.
constexpr int kTileRows = 6, kTileColumns = 2 * kLanes;
constexpr int kQueryBlock = 8 * kTileRows;

inline int round_up(int value, int multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// c = a b, or with kTransposed, c += a' b. Whole tiles are read and written, so all three must be
// padded to them.
template <bool kTransposed>
void multiply(Strided a, Strided b, Strided c, int rows, int depth, int columns) {
  const int64_t a_down = kTransposed ? 1 : a.stride, a_along = kTransposed ? a.stride : 1;
  for (int column = 0; column < columns; column += kTileColumns) {
    for (int row = 0; row < rows; row += kTileRows) {
      Floats left[kTileRows], right[kTileRows];
      for (int i = 0; i < kTileRows; ++i) {
        left[i] = kTransposed ? load(c[row + i] + column) : Floats{};
        right[i] = kTransposed ? load(c[row + i] + column + kLanes) : Floats{};
      }
      const float *a_now = a.data + row * a_down, *b_now = b.data + column;
      for (int step = 0; step < depth; ++step, a_now += a_along, b_now += b.stride) {
        const Floats b_left = load(b_now), b_right = load(b_now + kLanes);
        for (int i = 0; i < kTileRows; ++i) {
          const Floats value = splat(a_now[i * a_down]);
          left[i] += value * b_left;
          right[i] += value * b_right;
        }
      }
      for (int i = 0; i < kTileRows; ++i) {
        store(c[row + i] + column, left[i]);
        store(c[row + i] + column + kLanes, right[i]);
      }
    }
  }
}

// Hands out zeroed, padded matrices from a thread's scratch memory.
class Workspace {
 public:
  Workspace(std::vector<float>& scratch, const AttentionHead& head) {
    // No matrix is larger than this, and a pass takes at most kMatrices of them.
    constexpr size_t kMatrices = 11;
    const size_t side = stride_for(std::max(head.size, kQueryBlock));
    const size_t needed = kMatrices * side * std::max<size_t>(side, stride_for(head.keys)) + 16;
    if (scratch.size() < needed) scratch.resize(needed);
    next_ = scratch.data() + (-reinterpret_cast<uintptr_t>(scratch.data()) % 64) / 4;
  }

  Strided matrix(int rows, int columns) {
    const Strided result{next_, stride_for(columns)};
    next_ = result[round_up(rows, kTileRows)];
    std::fill(result.data, next_, 0.f);
    return result;
  }

  Strided copy(Strided source, int rows, int columns) {
    const Strided result = matrix(rows, columns);
    for (int row = 0; row < rows; ++row) std::copy_n(source[row], columns, result[row]);
    return result;
  }

  Strided transpose(Strided source, int rows, int columns) {
    const Strided result = matrix(columns, rows);
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) result[column][row] = source[row][column];
    }
    return result;
  }

 private:
  // An odd number of cache lines spreads a column over all of the cache's sets. It also leaves
  // room for the partial tile that a transposed read takes.
  static int stride_for(int columns) { return (round_up(columns + kTileRows, 16) / 16 | 1) * 16; }

  float* next_;
};

inline void copy_scaled(const float* source, float scale, int length, float* target) {
  for (int i = 0; i < length; ++i) target[i] = source[i] * scale;
}

inline float score_scale(const AttentionHead& head) {
  return 1 / std::sqrt(static_cast<float>(head.size));
}

__attribute__((flatten)) void attention_forward(const AttentionHead& head,
                                                std::vector<float>& scratch) {
  const int keys = head.keys, size = head.size;
  const Dropout dropout = head.dropout;
  Workspace workspace(scratch, head);
  const Strided k_t = workspace.transpose(head.k, keys, size),
                v = workspace.copy(head.v, keys, size);
  const Strided q = workspace.matrix(kQueryBlock, size), out = workspace.matrix(kQueryBlock, size);
  const Strided weights = workspace.matrix(kQueryBlock, keys);

  for (int first = 0; first < head.queries; first += kQueryBlock) {
    const int block = std::min(kQueryBlock, head.queries - first);
    for (int i = 0; i < block; ++i) copy_scaled(head.q[first + i], score_scale(head), size, q[i]);
    multiply<false>(q, k_t, weights, block, size, keys);
    float totals[kQueryBlock];
    for (int i = 0; i < block; ++i) {
      float* const row = weights[i];
      std::fill(row + keys, row + round_up(keys, kLanes), kMinusInfinity);
      Floats highests = splat(kMinusInfinity), sums{};
      for (int key = 0; key < keys; key += kLanes) highests = larger(highests, load(row + key));
      const float highest = largest_of(highests);
      for_lanes(keys, [&](int key, int count) {
        const Floats weight = exponential(load(row + key) - highest);
        sums += weight;
        store(row + key, keep(dropout, first + i, key, count, weight));
      });
      totals[i] = sum_of(sums);
      head.lse[first + i] = highest + std::log(totals[i]);
    }
    multiply<false>(weights, v, out, block, keys, size);
    for (int i = 0; i < block; ++i) {
      copy_scaled(out[i], dropout.keep_scale / totals[i], size, head.out[first + i]);
    }
  }
}

__attribute__((flatten)) void attention_backward(const AttentionHead& head,
                                                 std::vector<float>& scratch) {
  const int keys = head.keys, size = head.size;
  const Dropout dropout = head.dropout;
  Workspace workspace(scratch, head);
  const Strided k = workspace.copy(head.k, keys, size);
  const Strided k_t = workspace.transpose(k, keys, size);
  const Strided v_t = workspace.transpose(head.v, keys, size);
  const Strided d_k = workspace.matrix(keys, size), d_v = workspace.matrix(keys, size);
  const Strided q = workspace.matrix(kQueryBlock, size), d_q = workspace.matrix(kQueryBlock, size);
  const Strided d_out = workspace.matrix(kQueryBlock, size);
  const Strided weights = workspace.matrix(kQueryBlock, keys);
  const Strided d_scores = workspace.matrix(kQueryBlock, keys);

  for (int first = 0; first < head.queries; first += kQueryBlock) {
    const int block = std::min(kQueryBlock, head.queries - first);
    for (int i = 0; i < block; ++i) {
      copy_scaled(head.q[first + i], score_scale(head), size, q[i]);
      copy_scaled(head.d_out[first + i], dropout.keep_scale, size, d_out[i]);
    }
    multiply<false>(q, k_t, weights, block, size, keys);
    multiply<false>(d_out, v_t, d_scores, block, size, keys);
    for (int i = 0; i < block; ++i) {
      const int query = first + i;
      Floats products{};
      for_lanes(size, [&](int feature, int count) {
        products +=
            load(head.out[query] + feature, count) * load(head.d_out[query] + feature, count);
      });
      const float delta = sum_of(products), lse = head.lse[query];
      float *const row = weights[i], *const d_row = d_scores[i];
      std::fill(row + keys, row + round_up(keys, kLanes), kMinusInfinity);
      for_lanes(keys, [&](int key, int count) {
        const Floats weight = exponential(load(row + key) - lse);
        const Floats kept = keep(dropout, query, key, count, weight);
        store(d_row + key, kept * load(d_row + key) - weight * delta);
        store(row + key, kept);
      });
    }
    multiply<false>(d_scores, k, d_q, block, keys, size);
    multiply<true>(d_scores, q, d_k, keys, block, size);
    multiply<true>(weights, d_out, d_v, keys, block, size);
    for (int i = 0; i < block; ++i)
      copy_scaled(d_q[i], score_scale(head), size, head.d_q[first + i]);
  }
  for (int key = 0; key < keys; ++key) {
    std::copy_n(d_k[key], size, head.d_k[key]);
    std::copy_n(d_v[key], size, head.d_v[key]);
  }
}

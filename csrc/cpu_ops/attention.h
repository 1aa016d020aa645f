// Attention for one head of one sequence. It takes a block of queries at a time, so that the
// weights stay in the cache and are never stored. Scales are applied to the products' results, so
// that bf16 inputs enter them with no second rounding. With a window, a block's products take only
// the keys that some query of the block reaches.

constexpr int kKeyBlock = 128;  // Of the backward pass.

inline float score_scale(int size) { return 1 / std::sqrt(static_cast<float>(size)); }

struct KeyRange {
  int first, end;
  int count() const { return end - first; }
};

// If they have no key in common, it is empty and at the start of `block`.
inline KeyRange overlap(KeyRange range, KeyRange block) {
  const KeyRange both{std::max(range.first, block.first), std::min(range.end, block.end)};
  return both.count() > 0 ? both : KeyRange{block.first, block.first};
}

template <typename T>
inline KeyRange keys_of_query(const AttentionHead<T>& head, int query) {
  if (head.window < 0) return {0, head.keys};
  const int position = head.query_tokens ? head.query_tokens[query] - head.first_token : query;
  return {position - std::min(head.window, position),
          position + std::min(head.window + 1, head.keys - position)};
}

// The range starts on a whole vector. The queries may be in any order.
template <typename T>
inline KeyRange keys_of_block(const AttentionHead<T>& head, int first, int block) {
  if (head.window < 0) return {0, head.keys};
  KeyRange range{head.keys, 0};
  for (int query = first; query < first + block; ++query) {
    const KeyRange keys = keys_of_query(head, query);
    range = {std::min(range.first, keys.first), std::max(range.end, keys.end)};
  }
  return {range.first / kLanes * kLanes, range.end};
}

// `row` holds a query's scores for its block's keys. Returns the columns, from a whole vector on,
// that hold the query's keys, and gives the other keys in those vectors a score of minus infinity.
inline KeyRange mask_scores(float* row, KeyRange block, KeyRange query) {
  const int first = query.first - block.first, end = query.end - block.first;
  std::fill(row + first / kLanes * kLanes, row + first, kMinusInfinity);
  std::fill(row + end, row + round_up(end, kLanes), kMinusInfinity);
  return {first / kLanes * kLanes, end};
}

// Zeroes the rest of the row, as far as a product's last tile reads it.
inline void clear_around(float* row, KeyRange block, KeyRange columns) {
  for (int key = 0; key < columns.first; key += kLanes) store(row + key, Floats{});
  const int end = round_up(block.count(), kTileRows);
  for (int key = round_up(columns.end, kLanes); key < end; key += kLanes)
    store(row + key, Floats{});
}

template <typename T, typename Terms>
__attribute__((flatten)) void attention_forward(const AttentionHead<T>& head, Scratch& scratch) {
  const int keys = head.keys, size = head.size;
  const float scale = score_scale(size);
  const Dropout dropout = head.dropout;
  Workspace workspace(scratch, keys, size);
  const Products<Terms> products(workspace, keys, size);
  const Matrix k_t = products.prepare(workspace.transpose(head.k, keys, size), size, keys);
  const Matrix v = products.prepare(workspace.copy(head.v, keys, size), keys, size);
  const Matrix q = workspace.matrix(kQueryBlock, size), out = workspace.matrix(kQueryBlock, size);
  const Matrix weights = workspace.matrix(kQueryBlock, keys);

  for (int first = 0; first < head.queries; first += kQueryBlock) {
    const int block = std::min(kQueryBlock, head.queries - first);
    for (int i = 0; i < block; ++i) {
      fetch_ahead(head.q, first + i, head.queries, size);
      copy_scaled(head.q[first + i], 1, size, q[i]);
    }
    const KeyRange range = keys_of_block(head, first, block);
    products.multiply(q, from_column(k_t, range.first), weights, block, size, range.count());
    float totals[kQueryBlock];
    for (int i = 0; i < block; ++i) {
      float* const row = weights[i];
      const KeyRange columns = mask_scores(row, range, keys_of_query(head, first + i));
      clear_around(row, range, columns);
      Floats highests = splat(kMinusInfinity), sums{};
      for (int key = columns.first; key < columns.end; key += kLanes) {
        highests = larger(highests, load(row + key));
      }
      const float highest = largest_of(highests);
      for_lanes(columns.count(), [&](int offset, int count) {
        const int key = columns.first + offset;
        const Floats weight = exponential((load(row + key) - highest) * scale);
        sums += weight;
        store(row + key, keep(dropout, first + i, range.first + key, count, weight));
      });
      totals[i] = sum_of(sums);
      head.lse[first + i] =
          highest + std::log(totals[i]) / scale;  // In the unscaled scores' units.
    }
    products.multiply(weights, products.from_row(v, range.first), out, block, range.count(), size);
    for (int i = 0; i < block; ++i) {
      copy_scaled(out[i], dropout.keep_scale / totals[i], size, head.out[first + i]);
    }
  }
}

// It takes a block of keys at a time, so that they and their gradients stay in the cache while all
// the queries pass.
template <typename T, typename Terms>
__attribute__((flatten)) void attention_backward(const AttentionHead<T>& head, Scratch& scratch) {
  const int queries = head.queries, size = head.size;
  const int most_keys = std::min(kKeyBlock, head.keys);
  const float scale = score_scale(size);
  const Dropout dropout = head.dropout;
  Workspace workspace(scratch, std::max(queries, head.keys), size);
  const Products<Terms> products(workspace, most_keys, size);
  const Matrix q = workspace.copy(head.q, queries, size);
  const Matrix d_out = workspace.copy(head.d_out, queries, size);
  const Matrix d_q = workspace.matrix(queries, size);
  const Matrix weights = workspace.matrix(kQueryBlock, most_keys);
  const Matrix d_scores = workspace.matrix(kQueryBlock, most_keys);
  float* const deltas = workspace.matrix(1, queries).data;
  for (int query = 0; query < queries; ++query) {
    fetch_ahead(head.out, query, queries, size);
    Floats sums{};
    for_lanes(size, [&](int feature, int count) {
      sums += load(head.out[query] + feature, count) * load(d_out[query] + feature, count);
    });
    deltas[query] = sum_of(sums);
  }

  for (int first_key = 0; first_key < head.keys; first_key += kKeyBlock) {
    const KeyRange key_block{first_key, std::min(head.keys, first_key + kKeyBlock)};
    const int keys = key_block.count();
    Workspace of_block = workspace;  // Each block takes the same memory.
    const Strided<T> own_k{head.k[first_key], head.k.stride},
        own_v{head.v[first_key], head.v.stride};
    const Matrix k = products.prepare(of_block.copy(own_k, keys, size), keys, size);
    const Matrix k_t = products.prepare(of_block.transpose(own_k, keys, size), size, keys);
    const Matrix v_t = products.prepare(of_block.transpose(own_v, keys, size), size, keys);
    // A range's last tile may start at the last key.
    const Matrix d_k = of_block.matrix(keys + kTileRows, size),
                 d_v = of_block.matrix(keys + kTileRows, size);

    for (int first = 0; first < queries; first += kQueryBlock) {
      const int block = std::min(kQueryBlock, queries - first);
      const KeyRange range = overlap(keys_of_block(head, first, block), key_block);
      const int count = range.count(), skipped = range.first - first_key;
      if (count == 0) continue;
      const Matrix own_q = from_row(q, first), own_d_out = from_row(d_out, first);
      products.multiply(own_q, from_column(k_t, skipped), weights, block, size, count);
      products.multiply(own_d_out, from_column(v_t, skipped), d_scores, block, size, count);
      for (int i = 0; i < block; ++i) {
        const int query = first + i;
        const float delta = deltas[query], lse = head.lse[query];
        float *const row = weights[i], *const d_row = d_scores[i];
        const KeyRange columns =
            mask_scores(row, range, overlap(keys_of_query(head, query), range));
        clear_around(row, range, columns);
        clear_around(d_row, range, columns);
        for_lanes(columns.count(), [&](int offset, int count) {
          const int key = columns.first + offset;
          const Floats weight = exponential((load(row + key) - lse) * scale);
          const Floats kept =
              keep(dropout, query, range.first + key, count, weight) * dropout.keep_scale;
          store(d_row + key, kept * load(d_row + key) - weight * delta);
          store(row + key, kept);
        });
      }
      products.add_product(d_scores, products.from_row(k, skipped), from_row(d_q, first), block,
                           count, size);
      products.add_transposed(d_scores, own_q, from_row(d_k, skipped), count, block, size);
      products.add_transposed(weights, own_d_out, from_row(d_v, skipped), count, block, size);
    }
    for (int key = 0; key < keys; ++key) {
      copy_scaled(d_k[key], scale, size, head.d_k[first_key + key]);
      copy_scaled(d_v[key], 1, size, head.d_v[first_key + key]);
    }
  }
  for (int query = 0; query < queries; ++query)
    copy_scaled(d_q[query], scale, size, head.d_q[query]);
}

// Attention for one head of one sequence. It takes a block of queries at a time, so that the
// weights stay in the cache and are never stored. Scales are applied to the products' results, so
// that bf16 inputs enter them with no second rounding.

inline float score_scale(int size) { return 1 / std::sqrt(static_cast<float>(size)); }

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
    products.multiply(q, k_t, weights, block, size, keys);
    float totals[kQueryBlock];
    for (int i = 0; i < block; ++i) {
      float* const row = weights[i];
      std::fill(row + keys, row + round_up(keys, kLanes), kMinusInfinity);
      Floats highests = splat(kMinusInfinity), sums{};
      for (int key = 0; key < keys; key += kLanes) highests = larger(highests, load(row + key));
      const float highest = largest_of(highests);
      for_lanes(keys, [&](int key, int count) {
        const Floats weight = exponential((load(row + key) - highest) * scale);
        sums += weight;
        store(row + key, keep(dropout, first + i, key, count, weight));
      });
      totals[i] = sum_of(sums);
      head.lse[first + i] =
          highest + std::log(totals[i]) / scale;  // In the unscaled scores' units.
    }
    products.multiply(weights, v, out, block, keys, size);
    for (int i = 0; i < block; ++i) {
      copy_scaled(out[i], dropout.keep_scale / totals[i], size, head.out[first + i]);
    }
  }
}

template <typename T, typename Terms>
__attribute__((flatten)) void attention_backward(const AttentionHead<T>& head, Scratch& scratch) {
  const int keys = head.keys, size = head.size;
  const float scale = score_scale(size);
  const Dropout dropout = head.dropout;
  Workspace workspace(scratch, keys, size);
  const Products<Terms> products(workspace, keys, size);
  const Matrix k = products.prepare(workspace.copy(head.k, keys, size), keys, size);
  const Matrix k_t = products.prepare(workspace.transpose(head.k, keys, size), size, keys);
  const Matrix v_t = products.prepare(workspace.transpose(head.v, keys, size), size, keys);
  const Matrix d_k = workspace.matrix(keys, size), d_v = workspace.matrix(keys, size);
  const Matrix q = workspace.matrix(kQueryBlock, size), d_q = workspace.matrix(kQueryBlock, size);
  const Matrix d_out = workspace.matrix(kQueryBlock, size);
  const Matrix weights = workspace.matrix(kQueryBlock, keys);
  const Matrix d_scores = workspace.matrix(kQueryBlock, keys);

  for (int first = 0; first < head.queries; first += kQueryBlock) {
    const int block = std::min(kQueryBlock, head.queries - first);
    for (int i = 0; i < block; ++i) {
      fetch_ahead(head.q, first + i, head.queries, size);
      fetch_ahead(head.d_out, first + i, head.queries, size);
      copy_scaled(head.q[first + i], 1, size, q[i]);
      copy_scaled(head.d_out[first + i], 1, size, d_out[i]);
    }
    products.multiply(q, k_t, weights, block, size, keys);
    products.multiply(d_out, v_t, d_scores, block, size, keys);
    for (int i = 0; i < block; ++i) {
      const int query = first + i;
      fetch_ahead(head.out, query, head.queries, size);
      Floats deltas{};
      for_lanes(size, [&](int feature, int count) {
        deltas += load(head.out[query] + feature, count) * load(d_out[i] + feature, count);
      });
      const float delta = sum_of(deltas), lse = head.lse[query];
      float *const row = weights[i], *const d_row = d_scores[i];
      std::fill(row + keys, row + round_up(keys, kLanes), kMinusInfinity);
      for_lanes(keys, [&](int key, int count) {
        const Floats weight = exponential((load(row + key) - lse) * scale);
        const Floats kept = keep(dropout, query, key, count, weight) * dropout.keep_scale;
        store(d_row + key, kept * load(d_row + key) - weight * delta);
        store(row + key, kept);
      });
    }
    products.multiply(d_scores, k, d_q, block, keys, size);
    products.add_transposed(d_scores, q, d_k, keys, block, size);
    products.add_transposed(weights, d_out, d_v, keys, block, size);
    for (int i = 0; i < block; ++i) copy_scaled(d_q[i], scale, size, head.d_q[first + i]);
  }
  for (int key = 0; key < keys; ++key) {
    copy_scaled(d_k[key], scale, size, head.d_k[key]);
    copy_scaled(d_v[key], 1, size, head.d_v[key]);
  }
}

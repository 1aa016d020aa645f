// The sums of a tile of a product in int8, with AVX-512 VNNI.

#if defined(SPANBERT_EMULATE_AVX512)
inline Ints add_fours(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  for (int shift = 0; shift < 32; shift += 8) {
    sums +=
        (unsigned_bytes >> shift & 255) * ((Ints)((Unsigneds)signed_bytes << (24 - shift)) >> 24);
  }
  return sums;
}
#else
// With the intrinsic, GCC copies each sum to another register and back.
inline Ints add_fours(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sums;
}
#endif

// A panel is [depth / 4][kInt8Panel][4], and then the int32 at which each column's sum starts.
constexpr int kInt8Panel = kVnniPanel, kInt8Rows = kTileRows;
constexpr int kPanelVectors = kInt8Panel / kLanes, kStepBytes = 4 * kInt8Panel;

inline const uint8_t* int8_rows(const uint8_t* x, int64_t, int64_t, Scratch&) { return x; }

// Meanwhile it fetches a quarter of another panel from `ahead`, so that no tile waits for memory.
template <int kRows>
__attribute__((always_inline)) inline void int8_sums(const uint8_t* x, const int8_t* weights,
                                                     int64_t depth, const int8_t* ahead,
                                                     Ints (&sums)[kRows][kPanelVectors]) {
  unrolled<kRows, kPanelVectors>([&](int i, int j) {
    std::memcpy(&sums[i][j], weights + depth * kInt8Panel + j * sizeof(Ints), sizeof(Ints));
  });
  for (const uint8_t* const end = x + depth; x < end; x += 4, weights += kStepBytes) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += kStepBytes / 4;
    Ints own[kPanelVectors];
    unrolled<1, kPanelVectors>(
        [&](int, int j) { std::memcpy(&own[j], weights + j * sizeof(Ints), sizeof(Ints)); });
    unrolled<kRows, kPanelVectors>([&](int i, int j) {
      int32_t four;
      std::memcpy(&four, x + i * depth, 4);
      sums[i][j] = add_fours(sums[i][j], Ints{} + four, own[j]);
    });
  }
}

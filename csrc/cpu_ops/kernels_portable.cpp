// Four lanes: SSE2 on x86-64 and NEON on Arm, which every such CPU has.
#include "kernels.h"

namespace spanbert {
namespace {

constexpr int kLanes = 4;
#include "kernel_table.h"

}  // namespace

const Kernels* portable_kernels() {
  static constexpr Kernels kernels{"portable", kTable<float>, kTable<Bf16>, adamw};
  return &kernels;
}

}  // namespace spanbert

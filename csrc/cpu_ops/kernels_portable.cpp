// Four lanes: SSE2 on x86-64 and NEON on Arm, which every such CPU has.
#include "kernels.h"

namespace spanbert {
namespace {

constexpr int kLanes = 4;
#include "lanes.h"
// These two use lanes.h.
#include "attention.h"
#include "row_ops.h"

}  // namespace

const Kernels& portable_kernels() {
  static const Kernels kernels{"portable",    attention_forward, attention_backward, norm_forward,
                               norm_backward, gelu_forward,      gelu_backward,      cross_entropy};
  return kernels;
}

}  // namespace spanbert

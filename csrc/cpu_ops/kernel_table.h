// Every kernel, for vectors of kLanes floats. Included once for each instruction set, in a
// namespace of its own that defines kLanes.

#include "lanes.h"
// These use lanes.h.
#include "adamw.h"
#include "cross_entropy.h"
#include "gelu.h"
#include "int8.h"
#include "rotary.h"
#include "tiles.h"
// These use tiles.h and gelu.h.
#include "attention.h"
#include "norms.h"
#if defined(INT8_SUMS)
#include INT8_SUMS
#include "int8_matmul.h"
#endif

template <typename T, typename Terms = FloatTerms>
constexpr KernelsOf<T> kTable{attention_forward<T, Terms>,
                              attention_backward<T, Terms>,
                              residual_norm_forward<T>,
                              residual_norm_backward<T>,
                              embedding_norm_forward<T>,
                              embedding_norm_backward<T>,
                              gelu_norm_forward<T>,
                              gelu_norm_backward<T>,
                              gelu_forward<T>,
                              gelu_backward<T>,
                              pre_norm_forward<T>,
                              pre_norm_backward<T>,
                              gated_gelu_forward<T>,
                              gated_gelu_backward<T>,
                              rotate<T>,
                              cross_entropy<T>,
                              quantise<T>,
                              rescale<T>,
#if defined(INT8_SUMS)
                              int8_matmul<T>
#else
                              nullptr
#endif
};

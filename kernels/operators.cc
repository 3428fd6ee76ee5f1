// The operators that hone comes with.

#include "kernels/core/operator.h"

// `make` is a function of the operator's folder that returns its declaration.
#define HONE_OPERATOR(make) \
  extern Operator make();   \
  all.push_back(make())

namespace hone {

std::vector<Operator> BuiltInOperators() {
  std::vector<Operator> all;
  HONE_OPERATOR(DeclareSoftmax);
  HONE_OPERATOR(DeclareMatmul);
  HONE_OPERATOR(DeclareAttention);
#ifdef HONE_OPENCL
  HONE_OPERATOR(DeclareKernel);
#endif
  return all;
}

}  // namespace hone

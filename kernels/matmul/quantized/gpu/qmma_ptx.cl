// The instructions of NVIDIA's that qmma.cl uses. A test puts OpenCL C in their place.

// 16 bytes; zeros, with nothing read, unless `real`.
INLINE void copy_async(__local uchar* to, __global const void* from, const bool real) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(SHARED_ADDRESS(to)),
               "l"(from), "r"(real ? 16 : 0)
               : "memory");
}
#define COMMIT_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

// Each of the last three is two words.
#define MULTIPLY(sums, upper, lower, x)                                                            \
  asm("mma.sync.aligned." MMA_FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"        \
      : SUM_OPERAND((sums)[0]), SUM_OPERAND((sums)[1]), SUM_OPERAND((sums)[2]),                    \
        SUM_OPERAND((sums)[3])                                                                     \
      : "r"((upper)[0]), "r"((lower)[0]), "r"((upper)[1]), "r"((lower)[1]), "r"((x)[0]), \
      "r"((x)[1]))

// The instructions of NVIDIA's that decode.cl uses. A test puts OpenCL C in their place.

// Each digit of `choice` picks one of the eight bytes.
INLINE uint pick_bytes(const uint low, const uint high, const uint choice) {
  uint picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(choice));
  return picked;
}

#ifndef LOWEST_CODE
INLINE uint fma_pair(const uint a, const uint b, const uint c) {
  uint result;
  asm("fma.rn." PAIR_TYPE " %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// In one instruction, which the compiler will not make of two constants.
INLINE uint and_or(const uint bits, const uint mask, const uint set) {
  uint result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(set));
  return result;
}
#endif

// As much of OpenCL C as hone's kernels use, in CUDA C++. NVRTC reads this before each program.

#define __kernel extern "C" __global__
#define reqd_work_group_size(x, y, z) launch_bounds(x)
#define __global
#define __local
#define restrict __restrict__
#define barrier(fences) __syncthreads()
#define get_local_id(dimension) threadIdx.x
#define get_local_size(dimension) blockDim.x
#define get_group_id(dimension) blockIdx.x
#define get_num_groups(dimension) gridDim.x
#define get_global_id(dimension) ((ulong)blockIdx.x * blockDim.x + threadIdx.x)

#define INFINITY __int_as_float(0x7f800000)
#define FLT_MAX 3.402823466e38f
#define FLT_MIN 1.175494351e-38f
#define M_LOG2E_F 1.442695041f
#define M_SQRT1_2_F 0.707106781f

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef ushort half;

template <typename T, int kCount>
struct alignas(16) Fields {
  T lanes[kCount];
};
template <typename T>
struct alignas(2 * sizeof(T)) Fields<T, 2> {
  union {
    T lanes[2];
    struct {
      T x, y;
    };
  };
};
template <typename T>
struct alignas(4 * sizeof(T)) Fields<T, 4> {
  union {
    T lanes[4];
    struct {
      T x, y, z, w;
    };
  };
};

#define EACH_LANE _Pragma("unroll") for (int i = 0; i < kCount; ++i)
#define LANEWISE(signature, lane)                    \
  friend __forceinline__ Vector signature {          \
    Vector result;                                   \
    EACH_LANE result.lanes[i] = lane;                \
    return result;                                   \
  }
#define OPERATOR(sign)                                                    \
  LANEWISE(operator sign(Vector a, Vector b), a.lanes[i] sign b.lanes[i]) \
  __forceinline__ void operator sign##=(Vector other) { *this = *this sign other; }

template <typename T, int kCount>
struct Vector : Fields<T, kCount> {
  Vector() = default;
  __forceinline__ Vector(T all) { EACH_LANE this->lanes[i] = all; }
  template <typename... Rest>
  __forceinline__ Vector(T first, T second, Rest... rest) {
    const T given[kCount] = {first, second, T(rest)...};
    EACH_LANE this->lanes[i] = given[i];
  }

  OPERATOR(+) OPERATOR(-) OPERATOR(*) OPERATOR(/) OPERATOR(|) OPERATOR(^)
  LANEWISE(fmax(Vector a, Vector b), fmaxf(a.lanes[i], b.lanes[i]))
  LANEWISE(fmin(Vector a, Vector b), fminf(a.lanes[i], b.lanes[i]))
  LANEWISE(log(Vector a), logf(a.lanes[i]))
};

// CUDA's own types of these names have no arithmetic.
typedef Vector<int, 2> Int2;
typedef Vector<uint, 2> Uint2;
typedef Vector<uint, 4> Uint4;
typedef Vector<float, 2> Float2;
typedef Vector<float, 4> Float4;
#define int2 Int2
#define uint2 Uint2
#define uint4 Uint4
#define float2 Float2
#define float3 Float4
#define float4 Float4
typedef Vector<float, 8> float8;
typedef Vector<float, 16> float16;

template <int kCount, typename T>
__forceinline__ Vector<T, kCount> vload(const int offset, const T* from) {
  Vector<T, kCount> vector;
  EACH_LANE vector.lanes[i] = from[offset * kCount + i];
  return vector;
}
template <int kCount, typename T>
__forceinline__ void vstore(const Vector<T, kCount> vector, const int offset, T* to) {
  EACH_LANE to[offset * kCount + i] = vector.lanes[i];
}
#define vload2 vload<2>
#define vload4 vload<4>
#define vload8 vload<8>
#define vload16 vload<16>
#define vstore2 vstore<2>
#define vstore4 vstore<4>
#define vstore8 vstore<8>
#define vstore16 vstore<16>

template <typename To, typename From>
__forceinline__ To same_bits(const From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
#define as_char same_bits<signed char>
#define as_uchar same_bits<uchar>
#define as_short same_bits<short>
#define as_ushort same_bits<ushort>
#define as_uint same_bits<uint>
#define as_ulong same_bits<ulong>
#define as_float same_bits<float>
#define as_float2 same_bits<Float2>

#define clamp(x, low, high) min(max(x, low), high)
#define convert_char_sat_rte(x) ((signed char)clamp(__float2int_rn(x), -128, 127))
#define convert_uchar_sat_rte(x) ((uchar)clamp(__float2int_rn(x), 0, 255))
#define convert_short_sat_rte(x) ((short)clamp(__float2int_rn(x), -32768, 32767))

__forceinline__ float vload_half(const int offset, const half* from) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(from[offset]));
  return value;
}
__forceinline__ void vstore_half_rte(const float value, const int offset, half* to) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to[offset]) : "f"(value));
}

// Every program starts with this. The kernels are OpenCL C, which CUDA also compiles, after
// kernels/backends/cuda/dialect.cl. These macros stand for what the two must spell differently.
//
// LOCAL declares a small variable in local memory. Each kernel may also have one LOCAL_POOL, an
// array of POOL_BYTES, which can be of any size that the device allows.

#ifdef __CUDACC__
#define LOCAL __shared__
#define LOCAL_POOL(type, name, alignment)                 \
  extern __shared__ __align__(alignment) uchar the_pool[]; \
  type* const name = (type*)the_pool
#define SHARED_ADDRESS(pointer) ((uint)__cvta_generic_to_shared(pointer))
#define LITERAL(type) type
#else
#define LOCAL __local
#define LOCAL_POOL(type, name, alignment) \
  __local type name[POOL_BYTES / sizeof(type)] __attribute__((aligned(alignment)))
#define SHARED_ADDRESS(pointer) ((uint)(ulong)(pointer))
#define LITERAL(type) (type)
#endif

// LITERAL starts a struct or a vector. To CUDA, OpenCL's (float2)(a, b) would be a cast of b alone.
#define FLOAT2 LITERAL(float2)

// From Hopper on, CUDA can start a kernel before the one before it has ended (Launch::overlaps). It
// must reach AWAIT_EARLIER before it reads or writes memory.
#if __CUDA_ARCH__ >= 900
#define OVERLAPS 1
#define LET_NEXT_START() asm volatile("griddepcontrol.launch_dependents;")
#define AWAIT_EARLIER() asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define OVERLAPS 0
#define LET_NEXT_START()
#define AWAIT_EARLIER()
#endif

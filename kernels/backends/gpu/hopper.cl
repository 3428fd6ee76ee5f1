// The instructions of NVIDIA's Hopper: its copy engine (TMA), the barriers that count a copy's
// bytes, and warpgroup multiplies. Addresses of type uint are in local memory.

// OpenCL's compiler cannot take these, so they are comments until after the build.
#define SM90A(text) "//90a " text "\n"

#define SYNC_LANES() asm volatile("bar.warp.sync -1;" ::: "memory")

// The copy engine's description of a tensor.
typedef struct {
  ulong words[16];
} __attribute__((aligned(64))) Map;

// An item opens each map before it uses it.
#ifdef __CUDACC__
typedef struct {
  Map each[MAPS];
} Maps;
#define MAPS_PARAMETER const __grid_constant__ Maps maps
#define MAP(i) ((ulong)(maps.each + (i)))
#define OPEN_MAP(i) asm volatile("prefetch.tensormap [%0];" ::"l"(MAP(i)) : "memory")
#else
#define MAPS_PARAMETER __global const Map* maps
#define MAP(i) ((ulong)(maps + (i)))
#define OPEN_MAP(i) \
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(MAP(i)) : "memory")
#endif

// A kernel that has a compute unit to itself. Its warpgroups may then trade registers.
#ifdef __CUDACC__
#define SOLE_KERNEL(size) extern "C" __global__ __launch_bounds__(size, 1) void
#define KEEP_REGISTERS(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define TAKE_REGISTERS(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))
#else
#define SOLE_KERNEL KERNEL
#define KEEP_REGISTERS(count)
#define TAKE_REGISTERS(count)
#endif

// The shuffle tells the compiler that a warp's items agree on it.
INLINE int warp_index() {
  int warp = (uint)get_local_id(0) / 32;
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(warp));
  return warp;
}

// True for one lane of the warp, and always the same.
INLINE bool elected() {
  uint is;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(is));
  return is;
}

// A barrier is 8 bytes. A phase ends when `arrivals` have come, and all the bytes that they expect.
INLINE void start_barrier(const uint gate, const int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(gate), "r"(arrivals) : "memory");
}

// After the last start_barrier, and before the work group meets.
#define PUBLISH_BARRIERS() asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory")

INLINE void arrive(const uint gate) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(gate) : "memory");
}

INLINE void arrive_expecting(const uint gate, const uint bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(gate), "r"(bytes)
               : "memory");
}

// At the same barrier of that work group of the cluster.
INLINE void arrive_at(const uint gate, const uint rank) {
  asm volatile("{ .reg .u32 there; mapa.shared::cluster.u32 there, %0, %1;"
               "  mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(gate), "r"(rank)
               : "memory");
}

// Waits until the phase of that parity has ended. After several seconds it stops the kernel.
INLINE void await_phase(const uint gate, const uint parity) {
  asm volatile("{ .reg .pred p; .reg .u32 start, now;"
               "  mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra OVER;"
               "  mov.u32 start, %%clock_hi;"
               "  AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra OVER;"
               "  mov.u32 now, %%clock_hi; sub.u32 now, now, start; setp.lt.u32 p, now, 3;"
               "  @p bra AGAIN; trap;"
               "  OVER: }" ::"r"(gate), "r"(parity)
               : "memory");
}

// A place in a ring of stages, each of which has its barriers.
typedef struct {
  uint stage, parity;
} Cursor;

INLINE void advance(Cursor* at, const uint stages) {
  if (++at->stage < stages) return;
  at->stage = 0;
  at->parity ^= 1;
}

// Where a box starts in its tensor. The first coordinate is in bytes.
typedef struct {
  int byte, row, matrix, batch;
} Corner;
#define CORNER(byte, row, matrix, batch) (LITERAL(Corner){byte, row, matrix, batch})
#define CORNER_OPERANDS(at) "r"(at.byte), "r"(at.row), "r"(at.matrix), "r"(at.batch)

// What lies outside the tensor arrives as zeros, and counts among the bytes.
INLINE void load_box(const uint to, const ulong map, const Corner at, const uint gate) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2,%3,%4,%5}], [%6];" ::"r"(to), "l"(map), CORNER_OPERANDS(at),
               "r"(gate)
               : "memory");
}

// The same, into both work groups of a cluster.
INLINE void load_box_for_both(const uint to, const ulong map, const Corner at, const uint gate) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2,%3,%4,%5}], [%6], %7;" ::"r"(to), "l"(map),
               CORNER_OPERANDS(at), "r"(gate), "h"((ushort)3)
               : "memory");
}

// Into the L2 cache, which is right even while an earlier kernel writes the tensor.
INLINE void prefetch_box(const ulong map, const Corner at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1,%2,%3,%4}];" ::"l"(map),
               CORNER_OPERANDS(at));
}

// What lies outside the tensor is dropped. Those who wrote the box must first PUBLISH_WRITES.
INLINE void store_box(const ulong map, const Corner at, const uint from) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1,%2,%3,%4}], [%5];"
               "cp.async.bulk.commit_group;" ::"l"(map), CORNER_OPERANDS(at), "r"(from)
               : "memory");
}
#define PUBLISH_WRITES() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")

// Waits until at most `pending` of this item's stores still read local memory.
#define AWAIT_STORES(pending) \
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory")

// Where a byte of a swizzled box lies, if the box has rows of `row_bytes`.
INLINE uint swizzled(const uint offset, const uint row_bytes) {
  return offset ^ (offset >> 3 & row_bytes - 16);
}

// Four pieces of 8 x 8 elements. Lane i gives the address of row i % 8 of piece i / 8.
INLINE void load_pieces(uint* r, const uint from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(from) : "memory");
}

INLINE void store_pieces(const uint to, const uint* r) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(to), "r"(r[0]),
               "r"(r[1]), "r"(r[2]), "r"(r[3])
               : "memory");
}

// For a multiply's operand in swizzled rows of 128 bytes. If those do not run along K, each further
// 64 elements are `panel_bytes` on. Adding bytes / 16 to a descriptor moves it.
INLINE ulong describe_operand(const uint address, const uint panel_bytes) {
  return as_ulong(LITERAL(uint2)((address & 0x3ffff) >> 4 | panel_bytes << 12, 64 | 1 << 30));
}

// Multiplies run in batches. Until AWAIT_MULTIPLIES has passed and the sums are pinned, nothing
// else may touch a batch's registers.
#define START_MULTIPLIES() asm volatile(SM90A("wgmma.fence.sync.aligned;") ::: "memory")
#define COMMIT_MULTIPLIES() asm volatile(SM90A("wgmma.commit_group.sync.aligned;") ::: "memory")
#define AWAIT_MULTIPLIES(pending) \
  asm volatile(SM90A("wgmma.wait_group.sync.aligned %0;")::"n"(pending) : "memory")
#define PIN(constraint, values, count) \
  UNROLLED for (int pinned = 0; pinned < (count); ++pinned) \
      asm volatile("" : constraint((values)[pinned])::"memory")

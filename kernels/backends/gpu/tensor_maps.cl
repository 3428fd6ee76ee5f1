// Makes the copy engine's descriptions of tensors, where the host cannot. Item i makes map i.

// A TensorMap, as recipe.h has it.
typedef struct {
  long offset, swizzled, sizes[4], strides[4], box[4];
} Layout;

typedef struct {
  Layout each[5];
} Layouts;

#define SET_FIELD(field, size, operands, value)                                                    \
  asm volatile(SM90A("tensormap.replace.tile." field ".shared::cta.b1024." size " [%0], " operands \
                     ";")::"r"(map), value                                                         \
               : "memory")
#define SET_DIMENSION(i)                                            \
  SET_FIELD("global_dim", "b32", #i ", %1", "r"((uint)my.sizes[i])); \
  SET_FIELD("box_dim", "b32", #i ", %1", "r"((uint)my.box[i]));      \
  SET_FIELD("element_stride", "b32", #i ", %1", "r"(1))
#define SET_STRIDE(i) SET_FIELD("global_stride", "b64", #i ", %1", "l"(my.strides[i + 1]))

KERNEL(32) describe(__global Map* maps, __global const uchar* tensor_0,
                    __global const uchar* tensor_1, __global const uchar* tensor_2,
                    __global const uchar* tensor_3, __global const uchar* tensor_4,
                    Layouts layouts) {
  LOCAL Map drafts[MAPS] __attribute__((aligned(128)));
  __global const uchar* const tensors[] = {tensor_0, tensor_1, tensor_2, tensor_3, tensor_4};
  const int id = get_local_id(0);
  if (id >= MAPS) return;
  const Layout my = layouts.each[id];
  const uint map = SHARED_ADDRESS(drafts + id);
  // Zeros stand for elements of one byte, no interleaving, no swizzle, and zeros outside the
  // tensor.
  UNROLLED for (int i = 0; i < 16; ++i) drafts[id].words[i] = 0;
  SET_FIELD("global_address", "b64", "%1", "l"(tensors[id] + my.offset));
  SET_FIELD("rank", "b32", "%1", "n"(3));
  SET_DIMENSION(0);
  SET_DIMENSION(1);
  SET_DIMENSION(2);
  SET_DIMENSION(3);
  SET_STRIDE(0);
  SET_STRIDE(1);
  SET_STRIDE(2);
  if (my.swizzled && my.box[0] == 32) SET_FIELD("swizzle_mode", "b32", "%1", "n"(1));
  if (my.swizzled && my.box[0] == 64) SET_FIELD("swizzle_mode", "b32", "%1", "n"(2));
  if (my.swizzled && my.box[0] == 128) SET_FIELD("swizzle_mode", "b32", "%1", "n"(3));
  UNROLLED for (int i = 0; i < 16; ++i) maps[id].words[i] = drafts[id].words[i];
  asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}

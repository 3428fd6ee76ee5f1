// Sets *differs if two ranges of bytes differ. Each work group takes one stretch of them.

__kernel void compare(__global const uchar* x, long x_offset, __global const uchar* y,
                      long y_offset, long size, __global uchar* differs) {
  x += x_offset;
  y += y_offset;
  const long stretch = (size / get_num_groups(0) + 16) & -16;
  const long begin = min(size, stretch * (long)get_group_id(0)), end = min(size, begin + stretch);
  const long words_end = ((x_offset | y_offset) & 15) == 0 ? begin + ((end - begin) & -16) : begin;
  uint4 found = 0;
  for (long i = begin + 16 * get_local_id(0); i < words_end; i += 16 * get_local_size(0)) {
    found |= *(__global const uint4*)(x + i) ^ *(__global const uint4*)(y + i);
  }
  for (long i = words_end + get_local_id(0); i < end; i += get_local_size(0)) found.x |= x[i] ^ y[i];
  if (found.x | found.y | found.z | found.w) *differs = 1;
}

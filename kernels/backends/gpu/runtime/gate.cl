// Takes time, as a chain of dependent steps. The value settles at 2, so nothing is stored.

__kernel void gate(int steps, __global float* never) {
  float value = steps;
  for (int i = 0; i < steps; ++i) value = value * 0.5f + 1;
  if (value < 0) *never = value;
}

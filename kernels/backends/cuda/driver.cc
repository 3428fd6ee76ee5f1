#include "kernels/backends/cuda/driver.h"

#include <dlfcn.h>

#include "base/status.h"

namespace hone::cuda {

const Driver& Driver::Get() {
  static const Driver driver;
  return driver;
}

void* Driver::Find(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  return dlsym(library ? library : RTLD_DEFAULT, name);
}

absl::Status Driver::StatusOf(int code, const char* name) {
  constexpr int kOutOfMemory = 2;
  if (code == 0) return absl::OkStatus();
  if (code == kMissing) return Internal("the CUDA driver lacks ", name);
  if (code == kOutOfMemory) return ResourceExhausted("CUDA ran out of memory in ", name);
  const char* text = nullptr;
  Function<int, const char**>{"cuGetErrorString"}.address(code, &text);
  return Internal("CUDA error ", code, " in ", name, ": ", text ? text : "unknown");
}

int AttributeOf(int card, Attribute attribute) {
  int value = 0;
  Driver::Get().DeviceAttribute(&value, attribute, card).IgnoreError();
  return value;
}

}  // namespace hone::cuda

#include "kernels/core/catalog.h"
#include "tests/server/engine/wrong_family.h"
#include "tests/tuner/injected_families.h"
#include "tuner/worker/serve.h"

int main(int argc, char** argv) {
  hone::RegisterWrongFamily();
  hone::RegisterInjectedFamilies();
  return hone::worker::Main(argc, argv);
}

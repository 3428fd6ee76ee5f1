#include "tests/tuner/injected_families.h"
#include "tuner/worker/serve.h"

int main(int argc, char** argv) {
  hone::RegisterInjectedFamilies();
  return hone::worker::Main(argc, argv);
}

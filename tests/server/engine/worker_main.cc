#include "kernels/core/catalog.h"
#include "tests/server/engine/wrong_family.h"
#include "tuner/worker/serve.h"

int main(int argc, char** argv) {
  hone::RegisterWrongFamily();
  return hone::worker::Main(argc, argv);
}

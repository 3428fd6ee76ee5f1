#include "tuner/worker/serve.h"

int main(int argc, char** argv) { return hone::worker::Main(argc, argv); }

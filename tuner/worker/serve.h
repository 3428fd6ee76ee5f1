// The worker's side: builds, verifies and times what it is told to.

#ifndef HONE_TUNER_WORKER_SERVE_H_
#define HONE_TUNER_WORKER_SERVE_H_

namespace hone::worker {

// The whole of a worker program, apart from registering families of its own.
int Main(int argc, char** argv);

}  // namespace hone::worker

#endif  // HONE_TUNER_WORKER_SERVE_H_

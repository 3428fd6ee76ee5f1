// Python's native module: an engine in the caller's process. client/python/hone/_native.py loads
// it. Addresses are integers, and are trusted. A failure raises Failure(code, message).

#include <Python.h>
#include <unistd.h>

#include <cstdlib>

#include "base/status.h"
#include "embed/python/openmp.h"
#include "embed/python/requests.h"
#include "embed/python/tensors.h"
#include "kernels/core/problem_data.h"
#include "kernels/core/problem_text.h"

namespace hone::python {
namespace {

struct Host {
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Team> team;  // null for hone's own threads
  pid_t opener = getpid();
};

// What Python holds, in a capsule: an engine, and perhaps one of its plans.
struct Handle {
  std::shared_ptr<Host> host;
  std::shared_ptr<const Plan> plan;
  const Team* team = nullptr;
};

PyObject* failure = nullptr;

// The result of `work`, during which other Python threads run.
auto Unlocked(auto work) {
  PyThreadState* const state = PyEval_SaveThread();
  auto result = work();
  PyEval_RestoreThread(state);
  return result;
}

// An exception that is already set, such as KeyboardInterrupt, is the cause and stays.
PyObject* Raise(const absl::Status& status) {
  if (PyErr_Occurred()) return nullptr;
  PyObject* details = Py_BuildValue("sy#", absl::StatusCodeToString(status.code()).c_str(),
                                    status.message().data(), status.message().size());
  PyErr_SetObject(failure, details);
  Py_XDECREF(details);
  return nullptr;
}

PyObject* NoneOrRaise(const absl::Status& status) {
  if (!status.ok() || PyErr_Occurred()) return Raise(status);
  Py_RETURN_NONE;
}

PyObject* Wrap(Handle handle) {
  return PyCapsule_New(new Handle(std::move(handle)), "hone", [](PyObject* capsule) {
    // A forked child has none of the threads that an engine's end would wait for.
    auto* held = static_cast<Handle*>(PyCapsule_GetPointer(capsule, "hone"));
    if (held->host->opener == getpid()) delete held;
  });
}

// For PyArg_ParseTuple's "O&".
int ToHost(PyObject* capsule, std::shared_ptr<Host>* host) {
  const auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, "hone"));
  if (!handle) return 0;
  if ((*host = handle->host)->opener == getpid()) return 1;
  Raise(
      FailedPrecondition("this process was forked from the one that opened the engine; start "
                         "processes with multiprocessing's 'spawn' or 'forkserver'"));
  return 0;
}

// Calls Python from inside Unlocked, on the same thread, until that raises an exception.
class Listener {
 public:
  explicit Listener(PyObject* callback) : callback_(callback) {}

  // With no reply it only gives Python its chance to raise one, as a signal's handler may.
  bool Raised(const std::string* reply = nullptr) {
    if (raised_ || gettid() != thread_) return raised_;
    const PyGILState_STATE lock = PyGILState_Ensure();
    if (PyErr_CheckSignals() == 0 && callback_) {
      Py_XDECREF(PyObject_CallFunction(callback_, "y#", reply ? reply->data() : nullptr,
                                       reply ? reply->size() : 0));
    }
    raised_ = PyErr_Occurred() != nullptr;
    PyGILState_Release(lock);
    return raised_;
  }

 private:
  PyObject* const callback_;
  const pid_t thread_ = gettid();
  std::atomic<bool> raised_ = false;
};

// open(cache, worker, openmp, threads, cuda, opencl, read_only) -> engine
PyObject* Open(PyObject* /*module*/, PyObject* arguments) {
  const char *cache = nullptr, *worker = nullptr, *openmp = nullptr;
  int threads = 0, cuda = 0, opencl = 0, read_only = 0;
  if (!PyArg_ParseTuple(arguments, "yyyippp", &cache, &worker, &openmp, &threads, &cuda, &opencl,
                        &read_only))
    return nullptr;
  EngineOptions options = {.cache_file = cache,
                           .read_only = read_only != 0,
                           .long_lived = false,
                           .accepts_source = true};
  options.tuner.worker_program = worker;
  options.tuner.device = {.opencl = opencl != 0, .cuda = cuda != 0, .cpu_threads = threads};
  UseUserFolder(options);
  const auto host = std::make_shared<Host>();
  const absl::Status opened = Unlocked([&]() -> absl::Status {
    if (options.cache_file.empty()) return InvalidArgument("HOME is not set, so set HONE_CACHE");
    HONE_ASSIGN_OR_RETURN(host->engine, Engine::Open(std::move(options)));
    if (*openmp == '\0') return absl::OkStatus();
    if (threads == 0) threads = host->engine->devices()[0].compute_units;
    HONE_ASSIGN_OR_RETURN(host->team, BorrowOpenMp(openmp, threads));
    return absl::OkStatus();
  });
  return opened.ok() ? Wrap({host}) : Raise(opened);
}

// close(engine)
PyObject* Close(PyObject* /*module*/, PyObject* capsule) {
  std::shared_ptr<Host> host;
  if (!ToHost(capsule, &host)) return nullptr;
  return NoneOrRaise(Unlocked([&] { return host->engine->Shutdown(), absl::OkStatus(); }));
}

// call(engine, name, requests, listen). `listen` gets each reply, and None from time to time.
PyObject* MakeCall(PyObject* /*module*/, PyObject* arguments) {
  std::shared_ptr<Host> host;
  const char* name = nullptr;
  PyObject *requests = nullptr, *listen = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&sO!O", ToHost, &host, &name, &PyList_Type, &requests,
                        &listen))
    return nullptr;
  Listener listener(listen);
  Exchange exchange = {.reply = [&](const std::string& reply) { listener.Raised(&reply); },
                       .cancelled = [&] { return listener.Raised(); }};
  for (Py_ssize_t i = 0; i < PyList_Size(requests); ++i) {
    char* bytes = nullptr;
    Py_ssize_t size = 0;
    if (PyBytes_AsStringAndSize(PyList_GetItem(requests, i), &bytes, &size) != 0) return nullptr;
    exchange.requests.emplace_back(bytes, size);
  }
  return NoneOrRaise(Unlocked([&] { return Answer(*host->engine, name, exchange); }));
}

// bind(engine, problem, device, config, tune_now) -> (plan, config, scratch, layout, packed_bytes)
// The scratch is for a call with no packed operand.
PyObject* Bind(PyObject* /*module*/, PyObject* arguments) {
  std::shared_ptr<Host> host;
  const char *text = nullptr, *device = nullptr, *config = nullptr;
  int tune_now = 0;
  if (!PyArg_ParseTuple(arguments, "O&sssp", ToHost, &host, &text, &device, &config, &tune_now))
    return nullptr;
  Listener listener(nullptr);
  const absl::StatusOr<Bound> bound = Unlocked([&]() -> absl::StatusOr<Bound> {
    HONE_ASSIGN_OR_RETURN(const Problem problem, ParseProblem(text));
    return host->engine->Bind(problem,
                              {device, config, tune_now ? TuneMode::kNow : TuneMode::kNever,
                               [&] { return listener.Raised(); }});
  });
  if (!bound.ok() || PyErr_Occurred()) return Raise(bound.status());
  const auto& [choice, plan] = *bound;
  const Plan::Preparation packed = plan->preparation();
  return Py_BuildValue(
      "NsLsL", Wrap({host, plan, choice.device == "cpu" ? host->team.get() : nullptr}),
      choice.config.c_str(), plan->scratch_bytes(false), packed.layout.c_str(), packed.bytes);
}

// check(problem, input, least, most). With no more than the problem, it checks that the problem can
// take data, and gives the inputs whose values must be checked so.
PyObject* Check(PyObject* /*module*/, PyObject* arguments) {
  const char* text = nullptr;
  Py_ssize_t index = -1;
  std::byte extremes[2] = {};
  if (!PyArg_ParseTuple(arguments, "s|nBB", &text, &index, &extremes[0], &extremes[1]))
    return nullptr;
  const absl::StatusOr<Problem> problem = ParseProblem(text);
  if (!problem.ok()) return Raise(problem.status());
  if (index >= 0) return NoneOrRaise(CheckValues(problem->inputs().at(index), extremes));
  if (const absl::Status meant = CheckMeaning(*problem); !meant.ok()) return Raise(meant);
  std::string ruled;
  for (size_t i = 0; i < problem->inputs().size(); ++i) {
    if (!problem->inputs()[i].values_rule.empty()) ruled += static_cast<char>(i);
  }
  return PyBytes_FromStringAndSize(ruled.data(), std::ssize(ruled));
}

// miss(engine, problem, device)
PyObject* Miss(PyObject* /*module*/, PyObject* arguments) {
  std::shared_ptr<Host> host;
  const char *text = nullptr, *device = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&ss", ToHost, &host, &text, &device)) return nullptr;
  const absl::StatusOr<Problem> problem = ParseProblem(text);
  return NoneOrRaise(problem.ok() ? host->engine->RecordMiss(*problem, device) : problem.status());
}

// times(engine, problem, device, config, rival[, own_us, rival_us]) -> (own_us, rival_us) or None
// Given times, it first records them.
PyObject* Times(PyObject* /*module*/, PyObject* arguments) {
  std::shared_ptr<Host> host;
  const char *text = nullptr, *device = nullptr, *config = nullptr, *rival = nullptr;
  RivalTimes given;
  if (!PyArg_ParseTuple(arguments, "O&ssss|dd", ToHost, &host, &text, &device, &config, &rival,
                        &given.own_us, &given.rival_us)) {
    return nullptr;
  }
  const auto found = Unlocked([&]() -> absl::StatusOr<std::optional<RivalTimes>> {
    HONE_ASSIGN_OR_RETURN(const Problem problem, ParseProblem(text));
    const Rivalry rivalry = {problem, device, config, rival};
    if (given.own_us > 0) HONE_RETURN_IF_ERROR(host->engine->cache().RecordTimes(rivalry, given));
    return host->engine->cache().FindTimes(rivalry);
  });
  if (!found.ok() || !*found) return NoneOrRaise(found.status());
  return Py_BuildValue("dd", (*found)->own_us, (*found)->rival_us);
}

// record_pieces(engine, runtime, rows), where a row is (problem, config, pattern, run, nodes,
// count, own_us, rival_us, before_us, after_us)
PyObject* RecordPieces(PyObject* /*module*/, PyObject* arguments) {
  std::shared_ptr<Host> host;
  const char* runtime = nullptr;
  PyObject* rows = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&sO!", ToHost, &host, &runtime, &PyList_Type, &rows))
    return nullptr;
  std::vector<db::PieceTime> times(PyList_Size(rows), {.runtime = runtime});
  for (db::PieceTime& t : times) {
    const char* texts[5] = {};
    if (!PyArg_ParseTuple(PyList_GetItem(rows, &t - times.data()), "sssssLdddd", &texts[0],
                          &texts[1], &texts[2], &texts[3], &texts[4], &t.count, &t.own_us,
                          &t.rival_us, &t.before_us, &t.after_us)) {
      return nullptr;
    }
    std::tie(t.subject.problem, t.config, t.pattern, t.run, t.nodes) =
        std::tie(texts[0], texts[1], texts[2], texts[3], texts[4]);
  }
  return NoneOrRaise(Unlocked([&] { return host->engine->cache().RecordPieces(times); }));
}

// pieces(engine, runtime) -> [(pattern, problem, config)], of those that were timed here
PyObject* Pieces(PyObject* /*module*/, PyObject* arguments) {
  std::shared_ptr<Host> host;
  const char* runtime = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&s", ToHost, &host, &runtime)) return nullptr;
  const auto pieces = Unlocked([&] { return host->engine->cache().Pieces(); });
  if (!pieces.ok()) return Raise(pieces.status());
  PyObject* const rows = PyList_New(0);
  for (const auto& [time, problem, is_here, is_taken] : *pieces) {
    if (!is_here || time.runtime != runtime) continue;
    PyObject* const row = Py_BuildValue("sss", time.pattern.c_str(), time.subject.problem.c_str(),
                                        time.config.c_str());
    if (row && rows) PyList_Append(rows, row);
    Py_XDECREF(row);
  }
  return rows;
}

// This thread's, for plans that run on a borrowed team. It only grows, so its pages stay mapped.
void* HostScratch(int64_t bytes) {
  thread_local std::unique_ptr<void, decltype(&std::free)> scratch(nullptr, std::free);
  thread_local int64_t size = 0;
  if (bytes > size || !scratch) {
    size = RoundUp(bytes + 1, 4096);
    scratch.reset(std::aligned_alloc(4096, size));
  }
  return scratch.get();
}

// run(plan, stream, scratch, packed, inputs, outputs), where 0 is no address. With no outputs, it
// fills `packed`.
PyObject* Run(PyObject* /*module*/, PyObject* arguments) {
  PyObject *capsule = nullptr, *lists[2] = {};
  Call call;
  if (!PyArg_ParseTuple(arguments, "OnnnO!O!", &capsule, &call.stream, &call.scratch,
                        &call.prepared, &PyList_Type, &lists[0], &PyList_Type, &lists[1])) {
    return nullptr;
  }
  absl::InlinedVector<void*, 8> addresses[2];
  for (int side : {0, 1}) {
    for (Py_ssize_t i = 0; i < PyList_Size(lists[side]); ++i)
      addresses[side].push_back(PyLong_AsVoidPtr(PyList_GetItem(lists[side], i)));
  }
  const auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, "hone"));
  if (PyErr_Occurred()) return nullptr;
  call.inputs = addresses[0];
  call.outputs = addresses[1];
  const Plan& plan = *handle->plan;
  call.team = handle->team;
  if (call.team) {
    call.scratch = HostScratch(plan.scratch_bytes(call.prepared != nullptr));
    if (!call.scratch) return PyErr_NoMemory();
  }
  return NoneOrRaise(Unlocked(
      [&] { return call.outputs.empty() ? plan.EnqueuePrepare(call) : plan.Enqueue(call); }));
}

PyMethodDef functions[] = {{"open", Open, METH_VARARGS},
                           {"close", Close, METH_O},
                           {"call", MakeCall, METH_VARARGS},
                           {"bind", Bind, METH_VARARGS},
                           {"miss", Miss, METH_VARARGS},
                           {"times", Times, METH_VARARGS},
                           {"record_pieces", RecordPieces, METH_VARARGS},
                           {"pieces", Pieces, METH_VARARGS},
                           {"run", Run, METH_VARARGS},
                           {"fingerprint", Fingerprint, METH_VARARGS},
                           {"describe", Describe, METH_O},
                           {"check", Check, METH_VARARGS},
                           {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "hone_native", nullptr, -1, functions};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
PyMODINIT_FUNC PyInit_hone_native() {
  PyObject* module = PyModule_Create(&definition);
  failure = PyErr_NewException("hone_native.Failure", nullptr, nullptr);
  if (module && PyModule_AddObjectRef(module, "Failure", failure) == 0) return module;
  Py_XDECREF(module);
  return nullptr;
}

}  // namespace hone::python

#include "server/monitoring/metrics.h"

#include <unistd.h>

#include <array>
#include <fstream>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "base/status.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "server/access/admission.h"
#include "server/engine/engine.h"

namespace hone::server {
namespace {

double ProcessMemoryBytes() {
  double mapped_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// Levels are read when they are asked for, so that serving never pays for them.
class Levels final : public prometheus::Collectable {
 public:
  Levels(Engine& engine, const Admission& admission) : engine_(engine), admission_(admission) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry now;
    const auto gauge = [&](const char* name, const char* help) -> auto& {
      return prometheus::BuildGauge().Name(name).Help(help).Register(now);
    };
    gauge("hone_build_info", "Always 1.").Add({{"version", HONE_VERSION}}).Set(1);
    gauge("hone_requests_in_flight", "Calls being served.").Add({}).Set(admission_.requests());
    gauge("hone_sessions", "Open sessions.").Add({}).Set(admission_.idle_calls());
    gauge("process_resident_memory_bytes", "The daemon's memory on the host.")
        .Add({})
        .Set(ProcessMemoryBytes());

    auto& used = gauge("hone_resident_bytes", "Resident tensors and shared memory.");
    auto& quota = gauge("hone_resident_limit_bytes", "The limit on hone_resident_bytes.");
    auto& up = gauge("hone_device_up", "0 if the device has failed and not come back.");
    const std::vector<std::string> down = engine_.DevicesDown();
    for (const DeviceInfo& device : engine_.devices(/*probed=*/false)) {
      up.Add({{"device", device.id}}).Set(std::ranges::count(down, device.id) == 0);
      const MemoryUsage usage = engine_.memory().Usage(device.id);
      used.Add({{"device", device.id}}).Set(usage.bytes);
      quota.Add({{"device", device.id}}).Set(usage.limit_bytes);
    }

    if (const auto unfinished = engine_.jobs().Unfinished(); unfinished.ok()) {
      auto& jobs = gauge("hone_jobs", "Unfinished jobs in the cache.");
      const auto series = [&](bool sweep, bool running) -> auto& {
        return jobs.Add(
            {{"kind", sweep ? "sweep" : "background"}, {"state", running ? "running" : "queued"}});
      };
      for (const bool sweep : {false, true}) {
        for (const bool running : {false, true}) series(sweep, running);
      }
      for (const db::Job& job : *unfinished) {
        series(job.kind == db::JobKind::kSweep, job.state == db::JobState::kRunning).Increment();
      }
    }
    return now.Collect();
  }

 private:
  Engine& engine_;
  const Admission& admission_;
};

}  // namespace

struct Metrics::Parts {
  // Prometheus finds a series by a map of labels, which is too slow to build for every call.
  template <typename Series>
  class Shortcuts {
   public:
    const Series& Get(absl::string_view name, absl::FunctionRef<Series(std::string)> find) {
      {
        const std::shared_lock lock(mutex_);
        if (const auto known = series_.find(name); known != series_.end()) return known->second;
      }
      const std::lock_guard lock(mutex_);
      return series_.emplace(name, find(std::string(name))).first->second;
    }

   private:
    std::shared_mutex mutex_;
    std::map<std::string, Series, std::less<>> series_;
  };

  prometheus::Family<prometheus::Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*registry);
  }

  const std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>& requests =
      Counters("hone_requests_total", "Calls that have ended, by status.");
  prometheus::Family<prometheus::Counter>& runs =
      Counters("hone_runs_total", "Operators run, by where their config came from.");
  prometheus::Family<prometheus::Counter>& trials =
      Counters("hone_trials_total", "Configs tried by tuning, by outcome.");
  prometheus::Family<prometheus::Histogram>& durations =
      prometheus::BuildHistogram()
          .Name("hone_request_duration_seconds")
          .Help("From a request's arrival until its reply is ready.")
          .Register(*registry);

  struct RpcSeries {
    prometheus::Counter* successes;
    prometheus::Histogram* durations;
  };
  using DeviceSeries = std::array<prometheus::Counter*, kOriginNames.size()>;
  Shortcuts<RpcSeries> by_rpc;
  Shortcuts<DeviceSeries> by_device;
};

Metrics::Metrics() : parts_(std::make_unique<Parts>()) {}
Metrics::~Metrics() = default;

void Metrics::CountCall(const EndedCall& call) {
  const Parts::RpcSeries& series = parts_->by_rpc.Get(call.rpc, [&](const std::string& rpc) {
    const prometheus::Histogram::BucketBoundaries seconds = {
        1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100};
    return Parts::RpcSeries{&parts_->requests.Add({{"rpc", rpc}, {"code", "OK"}}),
                            &parts_->durations.Add({{"rpc", rpc}}, seconds)};
  });
  if (call.seconds) series.durations->Observe(*call.seconds);
  if (call.code == absl::StatusCode::kOk) return series.successes->Increment();
  parts_->requests
      .Add({{"rpc", std::string(call.rpc)}, {"code", absl::StatusCodeToString(call.code)}})
      .Increment();
}

void Metrics::CountRun(const Served& served) {
  const auto& origins = parts_->by_device.Get(served.choice.device, [&](const std::string& device) {
    Parts::DeviceSeries series;
    for (size_t i = 0; i < series.size(); ++i) {
      series[i] = &parts_->runs.Add({{"device", device}, {"origin", kOriginNames[i]}});
    }
    return series;
  });
  origins.at(static_cast<size_t>(served.choice.origin))->Increment();
}

void Metrics::CountTrial(absl::string_view device, absl::string_view outcome) {
  parts_->trials.Add({{"device", std::string(device)}, {"outcome", std::string(outcome)}})
      .Increment();
}

absl::StatusOr<MetricsPage> Metrics::Publish(v1::Address& address, Engine& engine,
                                             const Admission& admission) try {
  MetricsPage page = {std::make_shared<Levels>(engine, admission),
                      std::make_unique<prometheus::Exposer>(address.ToString())};
  page.exposer->RegisterCollectable(parts_->registry);
  page.exposer->RegisterCollectable(page.levels);
  address.port = page.exposer->GetListeningPorts().at(0);
  return page;
} catch (const std::runtime_error&) {
  return Unavailable("cannot serve metrics on ", address.ToString());
}

}  // namespace hone::server

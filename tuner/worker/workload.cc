#include "tuner/worker/workload.h"

#include <fcntl.h>

#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/lru_cache.h"
#include "base/memory_file.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "kernels/core/verify/verifier.h"
#include "kernels/custom/library.h"
#include "kernels/custom/rig.h"
#include "tuner/clock.h"
#include "tuner/stopwatch.h"

namespace hone::worker {
namespace {

class WithPlans : public Workload {
 public:
  WithPlans(Problem problem, Device& device) : problem_(std::move(problem)), device_(device) {}

 protected:
  absl::StatusOr<std::shared_ptr<Plan>> PlanOf(const std::string& text) {
    return plans_.Get(text, [&]() -> absl::StatusOr<std::shared_ptr<Plan>> {
      HONE_ASSIGN_OR_RETURN(const Config config, Config::Parse(text));
      // The tuner has checked it, and a user's space may be slow to look into.
      if (problem_.user())
        return problem_.families()[0].family->MakePlan(problem_, config, device_);
      return MakePlan(problem_, config, device_);
    });
  }

  const Problem problem_;
  Device& device_;

 private:
  LruCache<Plan> plans_{kKeptPlans};
};

class BuiltIn final : public WithPlans {
 public:
  using WithPlans::WithPlans;

  absl::Status Do(const Request& request, Descriptor /*file*/, Answer& answer) override {
    if (request.verb == Request::kLoad) return Load(request.calls > 0);
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Plan> plan, PlanOf(request.text));
    if (request.verb == Request::kVerify) {
      HONE_ASSIGN_OR_RETURN(answer.first, verifier_->Check(*plan));
    } else if (request.verb == Request::kTime) {
      if (timed_ != plan) HONE_RETURN_IF_ERROR(stopwatch_->Use(*plan));
      timed_ = plan;
      HONE_ASSIGN_OR_RETURN(answer.first, stopwatch_->Time(request.calls));
      answer.second = stopwatch_->waited_us();
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Load(bool for_timing) {
    HONE_ASSIGN_OR_RETURN(verifier_, Verifier::Create(problem_, device_, std::random_device()()));
    if (for_timing) {
      HONE_ASSIGN_OR_RETURN(stopwatch_, Stopwatch::Create(problem_, device_));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Verifier> verifier_;
  std::unique_ptr<Stopwatch> stopwatch_;
  std::shared_ptr<Plan> timed_;
};

class Users final : public WithPlans {
 public:
  using WithPlans::WithPlans;

  absl::Status Do(const Request& request, Descriptor file, Answer& answer) override {
    const std::vector<std::string> lines = absl::StrSplit(request.text, '\n');
    if (request.verb == Request::kBuild) return PlanOf(lines[0]).status();
    if (!rig_) {
      HONE_ASSIGN_OR_RETURN(rig_, custom::Rig::Create(problem_, device_));
    }
    if (request.verb == Request::kLoad) return rig_->Load();
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Plan> plan, PlanOf(lines[0]));
    if (request.verb == Request::kTime) return Time(*plan, request.calls, answer);
    HONE_ASSIGN_OR_RETURN(answer.first, request.verb == Request::kServe
                                            ? Serve(*plan, lines, std::move(file))
                                        : request.verb == Request::kAdopt ? rig_->Adopt(*plan)
                                                                          : rig_->Verify(*plan));
    return absl::OkStatus();
  }

 private:
  // As Stopwatch does.
  absl::Status Time(Plan& plan, int64_t calls, Answer& answer) {
    HONE_RETURN_IF_ERROR(rig_->Restore());
    const double start = SteadySeconds();
    HONE_ASSIGN_OR_RETURN(answer.first, plan.Run(rig_->operands()));
    answer.second = (SteadySeconds() - start) * 1e6 - answer.first;
    if (calls == 1) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const double total, rig_->Time(plan, calls));
    answer.first = total / calls;
    return absl::OkStatus();
  }

  absl::StatusOr<double> Serve(Plan& plan, absl::Span<const std::string> lines, Descriptor file) {
    std::vector<size_t> given;
    for (const std::string& line : lines.subspan(1)) given.push_back(std::stoul(line));
    HONE_ASSIGN_OR_RETURN(const MemoryFile data,
                          MemoryFile::Map(std::move(file), PROT_READ | PROT_WRITE));
    return rig_->Serve(plan, given, data.bytes());
  }

  std::unique_ptr<custom::Rig> rig_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> Workload::Open(const std::string& text, Descriptor file,
                                                         Device& device) {
  const bool is_users = file.valid();
  if (is_users) HONE_RETURN_IF_ERROR(custom::KeepOnly(std::move(file)));
  HONE_ASSIGN_OR_RETURN(Problem problem, ParseStoredProblem(text));
  if (!problem.user()) return std::make_unique<BuiltIn>(std::move(problem), device);
  if (problem.families().empty()) return ResourceExhausted("the kernel's source did not reach it");
  // Compilers write there what the tuner will report anyway.
  dup2(Descriptor(open("/dev/null", O_WRONLY | O_CLOEXEC)).get(), STDERR_FILENO);
  return std::make_unique<Users>(std::move(problem), device);
}

}  // namespace hone::worker

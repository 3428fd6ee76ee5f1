#include "server/engine/cache/entry_view.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "server/engine/serving/config_checker.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

constexpr int kMaxPageSize = 1000;

// The query's shape as a problem of each operator that it could be meant for.
absl::StatusOr<std::vector<Problem>> ProblemsOfShape(const CacheQuery& query,
                                                     const db::Filter& filter) {
  std::vector<Problem> problems;
  absl::Status refusal;
  for (const Operator& op : AllOperators()) {
    if (!filter.op.empty() && filter.op != op.name) continue;
    if (filter.op.empty() && !FindAttribute(op, "shape")) continue;
    absl::StatusOr<Problem> problem =
        ProblemFromOptions({{"op", op.name},
                            {"shape", query.shape},
                            {"batch", query.batch == 1 ? "" : absl::StrCat(query.batch)}});
    refusal.Update(problem.status());
    if (problem.ok()) problems.push_back(*std::move(problem));
  }
  if (problems.empty()) return refusal;
  return problems;
}

absl::StatusOr<std::vector<db::Entry>> Candidates(const EngineContext& context,
                                                  const Problem& problem, db::Key key, bool nearest,
                                                  int count) {
  key.sizes = problem.key().sizes;
  if (nearest) return context.store->Nearest(key, count, problem.op().size_weights);
  std::vector<db::Entry> found;
  std::set<std::vector<int64_t>> all_sizes = {key.sizes};
  if (const auto& others = problem.op().other_sizes) {
    for (std::vector<int64_t>& sizes : others(problem)) all_sizes.insert(std::move(sizes));
  }
  for (const std::vector<int64_t>& sizes : all_sizes) {
    key.sizes = sizes;
    HONE_ASSIGN_OR_RETURN(std::optional<db::Entry> entry, context.store->Find(key));
    if (entry && (entry->pin || !entry->verdicts.empty())) found.push_back(*std::move(entry));
  }
  return found;
}

// There are few matches, so a page token is just a position among them.
absl::StatusOr<db::Page> PageByShape(const EngineContext& context, const CacheQuery& query,
                                     db::Filter filter, int count) {
  int skip = 0;
  if (!query.page_token.empty() &&
      (!absl::SimpleAtoi(query.page_token, &skip) || skip < 0 || skip > 100 * kMaxPageSize)) {
    return InvalidArgument("the page token is not one that a listing gave");
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<Problem> problems, ProblemsOfShape(query, filter));
  std::multimap<double, db::Entry> by_distance;
  for (const Problem& problem : problems) {
    filter.op = problem.op().name;
    HONE_ASSIGN_OR_RETURN(const std::vector<db::Key> kinds, context.store->Kinds(filter));
    for (const db::Key& kind : kinds) {
      HONE_ASSIGN_OR_RETURN(const auto entries,
                            Candidates(context, problem, kind, query.nearest, count));
      for (const db::Entry& entry : entries)
        by_distance.emplace(
            db::Distance(problem.key().sizes, entry.subject.key.sizes, problem.op().size_weights),
            entry);
    }
  }
  db::Page page;
  int position = 0;
  for (auto& [distance, entry] : by_distance) {
    if (position >= skip && position < skip + count) page.entries.push_back(std::move(entry));
    ++position;
  }
  if (!query.nearest && position > skip + count) page.next = absl::StrCat(skip + count);
  return page;
}

}  // namespace

db::IsCurrent CurrentFor(const EngineContext& context, const db::Entry& entry,
                         const std::optional<Problem>& asked) {
  const absl::StatusOr<Problem> problem =
      asked ? *asked : ParseStoredProblem(entry.subject.problem);
  const ManagedDevice* managed = context.devices.WithModel(entry.subject.key.model);
  if (problem.ok() && !problem->families().empty())
    return managed ? CurrentOn(managed->unprobed(), *problem) : CurrentAnywhere(*problem);
  const auto latest = std::ranges::max_element(entry.verdicts, {}, &db::Verdict::at);
  const std::string digest = latest == entry.verdicts.end() ? "" : latest->stamp.digest;
  return [=, is_known = problem.ok()](absl::string_view, const db::Stamp& stamp) {
    return is_known && (digest.empty() || stamp.digest == digest) &&
           (!managed || stamp.driver == managed->unprobed().driver);
  };
}

absl::StatusOr<CacheEntry> Describe(const EngineContext& context, const db::Entry& entry,
                                    const std::optional<Problem>& asked) {
  const ManagedDevice* managed = context.devices.WithModel(entry.subject.key.model);
  CacheEntry view = {.id = entry.id,
                     .device = managed ? managed->unprobed().id : "",
                     .device_name = entry.subject.device_name,
                     .device_model = entry.subject.key.model,
                     .problem = entry.subject.problem,
                     .pinned = entry.pin.has_value(),
                     .tuned_at = entry.pin ? entry.pin->at : absl::UnixEpoch(),
                     .name = entry.subject.name};
  const db::IsCurrent is_current = CurrentFor(context, entry, asked);
  if (const db::Verdict* winner = entry.Winner(is_current)) {
    view.config = winner->config;
    view.kernel_us = winner->kernel_us;
    view.default_config = winner->default_config;
    view.default_us = winner->default_us;
    view.driver = winner->stamp.driver;
    view.stale = !is_current(winner->config, winner->stamp);
    view.tuned_at = winner->at;
    view.noisy = winner->noisy;
  }
  if (!entry.pin || entry.pin->config == view.config) return view;
  view.config = entry.pin->config;
  view.kernel_us = 0;
  HONE_ASSIGN_OR_RETURN(const std::vector<db::Trial> trials,
                        context.store->Trials(entry.subject.key));
  for (const db::Trial& trial : trials) {
    if (trial.config == view.config && trial.kernel_us > 0) view.kernel_us = trial.kernel_us;
  }
  return view;
}

TunedState TunedStateOf(const EngineContext& context, ConfigChecker& checker,
                        const Problem& problem, const db::Entry& entry) {
  const ManagedDevice* managed = context.devices.WithModel(entry.subject.key.model);
  const auto usable = [&](const std::string& text) -> absl::Status {
    if (!managed || problem.families().empty()) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const Config config, ResolveConfig(text, problem, managed->info()));
    return checker.Standing(problem, *managed, config).value_or(absl::OkStatus());
  };
  const db::IsCurrent is_current = CurrentFor(
      context, entry, problem.families().empty() ? std::nullopt : std::optional(problem));
  const db::Verdict* winner = entry.Winner(is_current);
  absl::Status fault;
  if (entry.pin && (fault = usable(entry.pin->config)).ok()) {
    return {entry.pin->config, winner && winner->config == entry.pin->config ? winner : nullptr};
  }
  if (winner && !is_current(winner->config, winner->stamp)) {
    return {.why_not = "stale: the driver or the kernel has changed since it was tuned"};
  }
  if (winner && (fault = usable(winner->config)).ok()) return {winner->config, winner};
  return {.why_not = std::string(fault.message())};
}

absl::StatusOr<db::Filter> StoreFilter(const EngineContext& context, const CacheFilter& filter) {
  db::Filter result = {.op = absl::AsciiStrToLower(filter.op),
                       .dtype = absl::AsciiStrToLower(filter.dtype)};
  if (!result.op.empty()) HONE_RETURN_IF_ERROR(FindOperator(result.op).status());
  if (!result.dtype.empty()) {
    HONE_ASSIGN_OR_RETURN(const DType dtype, ParseDType(result.dtype, DType::kF64));
    result.dtype = std::string(NameOf(dtype));
  }
  if (IsAuto(filter.device)) return result;

  const absl::StatusOr<ManagedDevice*> local = context.devices.Find(filter.device);
  if (local.ok()) {
    result.models = (*local)->models;
    return result;
  }
  HONE_ASSIGN_OR_RETURN(result.models, context.store->Models());
  for (const auto& managed : context.devices.all()) result.models.push_back(managed->model);
  std::erase_if(result.models, [&](const std::string& model) {
    return !absl::StrContains(absl::AsciiStrToLower(model), absl::AsciiStrToLower(filter.device));
  });
  if (!result.models.empty()) return result;
  return NotFound(local.status().message(), "; and no hardware in the cache has that in its name");
}

absl::Status ForEachEntry(const EngineContext& context, const db::Filter& filter,
                          absl::FunctionRef<absl::Status(const db::Entry&)> visit) {
  db::Page page;
  do {
    HONE_ASSIGN_OR_RETURN(page, context.store->List(filter, kMaxPageSize, page.next));
    for (const db::Entry& entry : page.entries) HONE_RETURN_IF_ERROR(visit(entry));
  } while (!page.next.empty());
  return absl::OkStatus();
}

absl::StatusOr<CachePage> Cache::List(const CacheQuery& query) {
  if (query.nearest && query.shape.empty()) {
    return InvalidArgument("--nearest needs a --shape to be near to");
  }
  HONE_ASSIGN_OR_RETURN(const db::Filter filter, StoreFilter(context_, query.filter));
  const int count = std::clamp(query.page_size, 1, kMaxPageSize);
  HONE_ASSIGN_OR_RETURN(const db::Page page,
                        query.shape.empty() ? context_.store->List(filter, count, query.page_token)
                                            : PageByShape(context_, query, filter, count));
  CachePage result = {.next_page_token = page.next};
  for (const db::Entry& entry : page.entries) {
    HONE_ASSIGN_OR_RETURN(result.entries.emplace_back(), Describe(context_, entry));
  }
  return result;
}

}  // namespace hone

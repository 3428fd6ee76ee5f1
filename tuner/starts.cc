#include "tuner/starts.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

constexpr int kNearbyShapes = 5;
constexpr size_t kSimilarDevices = 3;

// Other hardware models of the same back end, those that share most words with `model` first.
std::vector<std::string> SimilarModels(const std::string& model, std::vector<std::string> models) {
  const std::string backend = model.substr(0, model.find('|') + 1);
  std::erase_if(models, [&](auto& other) { return other == model || !other.starts_with(backend); });
  const auto words_of = [](const std::string& text) -> std::set<std::string> {
    return absl::StrSplit(text, absl::ByAnyChar("| "));
  };
  const std::set<std::string> words = words_of(model);
  std::ranges::stable_sort(models, std::greater<>(), [&](const std::string& other) {
    return std::ranges::count_if(words_of(other), [&](auto& word) { return words.contains(word); });
  });
  models.resize(std::min(models.size(), kSimilarDevices));
  return models;
}

// Nearby shapes on this model, the key's own among them, and then the nearest on each similar
// model.
absl::StatusOr<std::vector<std::vector<db::Entry>>> Relatives(db::Key key, const db::Store& store) {
  std::vector<std::vector<db::Entry>> groups;
  HONE_ASSIGN_OR_RETURN(groups.emplace_back(), store.Nearest(key, kNearbyShapes));
  HONE_ASSIGN_OR_RETURN(std::vector<std::string> models, store.Models());
  for (std::string& model : SimilarModels(key.model, std::move(models))) {
    key.model = std::move(model);
    HONE_ASSIGN_OR_RETURN(groups.emplace_back(), store.Nearest(key, 1));
  }
  return groups;
}

// Times under different stamps may not be comparable, so each config keeps only its latest.
std::vector<Search::Timing> TimingsOf(std::vector<db::Trial> trials) {
  std::ranges::reverse(trials);
  std::vector<Search::Timing> timings;
  std::set<std::string> seen;
  for (const db::Trial& trial : trials) {
    if (trial.purpose != db::Purpose::kSearch || trial.noisy || trial.Lapsed()) continue;
    auto config = Config::Parse(trial.config);
    if (!config.ok() || !seen.insert(trial.config).second) continue;
    timings.push_back({*std::move(config)});
    if (trial.kernel_us > 0) timings.back().time = trial.kernel_us;
  }
  return timings;
}

}  // namespace

absl::StatusOr<HeadStart> FindHeadStart(const Problem& problem, const DeviceInfo& device,
                                        const std::vector<const Family*>& families,
                                        const db::Store& store) {
  HeadStart start;
  std::vector<std::vector<Config>> lists;
  const db::IsCurrent is_current = CurrentOn(device, problem);
  const db::Key key = SubjectOf(problem, device).key;
  HONE_ASSIGN_OR_RETURN(const auto groups, Relatives(key, store));
  for (const std::vector<db::Entry>& group : groups) {
    std::vector<Config>& winners = lists.emplace_back();
    for (const db::Entry& entry : group) {
      HONE_ASSIGN_OR_RETURN(std::vector<db::Trial> trials, store.Trials(entry.subject.key));
      if (entry.subject.key == key)  // the current ones are the search's own results
        std::erase_if(trials, [&](auto& trial) { return is_current(trial.config, trial.stamp); });
      if (auto timings = TimingsOf(std::move(trials)); !timings.empty())
        start.sources.push_back(std::move(timings));

      const db::Verdict* verdict = entry.Winner(is_current);
      const auto config = Config::Parse(verdict ? verdict->config : entry.pin->config);
      if (!config.ok()) continue;
      const auto family = std::ranges::find(families, config->family(), &Family::name);
      if (family == families.end()) continue;
      winners.push_back((*family)->SpaceFor(problem, device).Nearest(*config));
    }
  }
  for (const Family* family : families) lists.push_back(Guesses(*family, problem, device));

  // A short budget should see the best of every list before the second best of any.
  for (size_t rank = 0; !lists.empty(); ++rank) {
    std::erase_if(lists, [&](const auto& list) { return list.size() <= rank; });
    for (const std::vector<Config>& list : lists) start.configs.push_back(list[rank]);
  }
  return start;
}

}  // namespace hone

#include "tuner/search/search.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace hone {
namespace {

// Families take turns, so a small space is not drowned by a large one.
class RandomSearch : public Search {
 public:
  RandomSearch(std::vector<Area> areas, uint64_t seed) : Search(std::move(areas), seed) {}

 private:
  std::optional<Choice> Choose() override {
    for (size_t tried = 0; tried < areas().size(); ++tried) {
      const size_t area = turn_++ % areas().size();
      if (std::optional<Point> point = Draw(area)) return Choice{area, *std::move(point)};
    }
    return std::nullopt;
  }

  size_t turn_ = 0;
};

// Walks each area in order, so that it needs no list.
class ExhaustiveSearch : public Search {
 public:
  ExhaustiveSearch(std::vector<Area> areas, uint64_t seed) : Search(std::move(areas), seed) {}

 private:
  std::optional<Choice> Choose() override {
    for (; area_ < areas().size(); ++area_) {
      for (Step(); point_; Step()) {
        if (!Taken(area_, *point_)) return Choice{area_, *point_};
      }
    }
    return std::nullopt;
  }

  void Step() {
    const auto& [space, listed] = areas()[area_];
    if (listed.empty()) return space.Advance(point_);
    const auto next = point_ ? std::ranges::upper_bound(listed, *point_) : listed.begin();
    point_ = next == listed.end() ? std::nullopt : std::optional(*next);
  }

  size_t area_ = 0;
  std::optional<Point> point_;  // nothing between areas
};

}  // namespace

Search::Search(std::vector<Area> areas, uint64_t seed)
    : areas_(std::move(areas)), records_(areas_.size()), random_(seed) {}

void Search::LearnFrom(absl::Span<const Timing> timings) {
  ResultsByArea& source = sources_.emplace_back(areas_.size());
  for (const auto& [config, time] : timings) {
    const std::optional<Choice> choice = Locate(config);
    if (!choice || !Valid(choice->area, choice->point)) continue;
    source[choice->area].push_back({choice->point, time});
  }
}

void Search::StartFrom(std::vector<Config> configs) {
  std::ranges::move(configs, std::back_inserter(starts_));
}

std::optional<Config> Search::Propose() {
  std::optional<Choice> choice;
  for (; !choice && !starts_.empty(); starts_.pop_front()) {
    choice = Locate(starts_.front());
    if (choice && Taken(choice->area, choice->point)) choice.reset();
  }
  if (!choice) choice = Choose();
  if (!choice) return std::nullopt;
  Take(*choice);
  return areas_[choice->area].space.At(choice->point);
}

void Search::Claim(const Config& config) {
  if (const std::optional<Choice> choice = Locate(config)) Take(*choice);
}

void Search::Observe(const Config& config, std::optional<double> time) {
  const std::optional<Choice> choice = Locate(config);
  if (!choice) return;
  Visit& visit = Take(*choice);
  visit.pending = false;
  visit.time = time;
}

bool Search::Taken(size_t area, const Point& point) const {
  return records_[area].positions.contains(point);
}

bool Search::Valid(size_t area, const Point& point) const {
  const auto& [space, listed] = areas_[area];
  return listed.empty() ? space.Allows(space.At(point)) : std::ranges::binary_search(listed, point);
}

std::optional<Search::Choice> Search::Locate(const Config& config) const {
  const auto area = std::ranges::find(areas_, config.family(),
                                      [](const Area& each) { return each.space.family(); });
  if (area == areas_.end()) return std::nullopt;
  Choice choice{.area = static_cast<size_t>(area - areas_.begin())};
  for (const auto& [name, values] : area->space.axes()) {
    const Value* value = config.Find(name);
    const auto found = value ? std::ranges::find(values, *value) : values.end();
    if (found == values.end()) return std::nullopt;
    choice.point.push_back(static_cast<int>(found - values.begin()));
  }
  return choice;
}

std::optional<Point> Search::Draw(size_t area) {
  Record& record = records_[area];
  while (true) {
    for (size_t tried = 0; tried < record.deck.size(); ++tried) {
      const Point& card = record.deck[record.next_card++ % record.deck.size()];
      if (!Taken(area, card)) return card;
    }
    if (record.deck_is_whole) return std::nullopt;
    Deal(area);
  }
}

Search::Visit& Search::Take(const Choice& choice) {
  Record& record = records_[choice.area];
  const auto [position, is_new] = record.positions.emplace(choice.point, record.visits.size());
  if (is_new) record.visits.push_back({{choice.point}});
  return record.visits[position->second];
}

void Search::Deal(size_t area) {
  Record& record = records_[area];
  record.deck = areas_[area].listed;
  record.deck_is_whole = !record.deck.empty();
  if (record.deck_is_whole) {
    std::ranges::shuffle(record.deck, random_);
    return;
  }
  // More than are taken, so that some are new.
  const size_t wanted = 1000 + 2 * record.visits.size();
  for (const Config& config : areas_[area].space.Sample(wanted, random_)) {
    record.deck.push_back(Locate(config)->point);
  }
  record.deck_is_whole = record.deck.size() < wanted;
}

absl::StatusOr<std::unique_ptr<Search>> MakeSearch(absl::string_view name, std::vector<Area> areas,
                                                   uint64_t seed) {
  if (name == "model") return MakeModelSearch(std::move(areas), seed);
  if (name == "random") return std::make_unique<RandomSearch>(std::move(areas), seed);
  if (name == "exhaustive") return std::make_unique<ExhaustiveSearch>(std::move(areas), seed);
  return InvalidArgument("search '", name, "' is unknown; use one of model, random, exhaustive");
}

}  // namespace hone

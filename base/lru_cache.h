// A bounded cache of values that are slow to make.

#ifndef HONE_BASE_LRU_CACHE_H_
#define HONE_BASE_LRU_CACHE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace hone {

// The least recently used value goes first, and stays valid for those who hold it. Safe from any
// thread.
template <typename T>
class LruCache {
 public:
  using Make = absl::FunctionRef<absl::StatusOr<std::shared_ptr<T>>()>;

  explicit LruCache(int64_t capacity) : capacity_(capacity) {}

  // Makes the value if it is absent. Only callers with the same key wait for that. An error is not
  // kept, so the next caller tries again.
  absl::StatusOr<std::shared_ptr<T>> Get(const std::string& key, Make make) {
    const std::shared_ptr<Slot> slot = SlotFor(key);
    const std::lock_guard lock(slot->mutex);
    if (slot->value) return slot->value;
    absl::StatusOr<std::shared_ptr<T>> made = make();
    if (made.ok()) {
      slot->value = *made;
    } else {
      Forget(key);
    }
    return made;
  }

  void Put(const std::string& key, T value) {
    const std::shared_ptr<Slot> slot = SlotFor(key);
    const std::lock_guard lock(slot->mutex);
    slot->value = std::make_shared<T>(std::move(value));
  }

  // Null if it is absent.
  std::shared_ptr<T> Find(const std::string& key) {
    std::unique_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    const std::shared_ptr<Slot> slot = found->second->second;
    lock.unlock();
    const std::lock_guard slot_lock(slot->mutex);
    return slot->value;
  }

  void Forget(const std::string& key) {
    Order dropped;
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) Drop(found->second, dropped);
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::shared_ptr<T> value;
  };
  using Order = std::list<std::pair<std::string, std::shared_ptr<Slot>>>;

  std::shared_ptr<Slot> SlotFor(const std::string& key) {
    Order dropped;
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      order_.splice(order_.begin(), order_, found->second);
      return order_.front().second;
    }
    std::shared_ptr<Slot> slot = order_.emplace_front(key, std::make_shared<Slot>()).second;
    index_[order_.front().first] = order_.begin();
    if (std::ssize(order_) > capacity_) Drop(std::prev(order_.end()), dropped);
    return slot;
  }

  // Destroying a value may be slow too, so the caller does it after unlocking.
  void Drop(typename Order::iterator item, Order& dropped) {
    index_.erase(item->first);
    dropped.splice(dropped.end(), order_, item);
  }

  const int64_t capacity_;
  std::mutex mutex_;
  Order order_;  // latest first
  std::unordered_map<std::string_view, typename Order::iterator> index_;
};

}  // namespace hone

#endif  // HONE_BASE_LRU_CACHE_H_

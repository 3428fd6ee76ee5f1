// Resident tensors and shared regions, the names that clients know them by, and who owns them.

#ifndef HONE_SERVER_ENGINE_MEMORY_MEMORY_H_
#define HONE_SERVER_ENGINE_MEMORY_MEMORY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/engine/memory/device_memory.h"
#include "server/engine/memory/region.h"
#include "server/engine/memory/resident_tensor.h"

namespace hone {

struct EngineContext;

// Names are 128 random bits, and an unknown one is NOT_FOUND. What a name stood for stays valid for
// those who hold it after the name has gone. Safe from any thread.
class Memory {
 public:
  // Owns what is kept in it. It must not outlive the engine.
  class Session {
   public:
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session();

    const std::string& id() const { return id_; }

   private:
    friend class Memory;
    Session(Memory& memory, std::string id) : memory_(memory), id_(std::move(id)) {}

    Memory& memory_;
    const std::string id_;
  };

  using Thing = std::variant<std::shared_ptr<const ResidentTensor>, std::shared_ptr<const Region>>;

  explicit Memory(const EngineContext& context);

  // Both take a device's id.
  DeviceMemory& Of(const std::string& device) { return devices_.at(device); }
  MemoryUsage Usage(const std::string& device) const { return devices_.at(device).usage(); }

  // To be written. `device` is an id, "gpu" or "auto". Every limit is checked first.
  absl::StatusOr<std::shared_ptr<ResidentTensor>> NewTensor(absl::string_view device, DType dtype,
                                                            Shape shape);

  absl::StatusOr<std::unique_ptr<Session>> OpenSession();
  absl::Status CheckSession(const std::string& session) const;

  // Both return the new name.
  absl::StatusOr<std::string> Keep(const std::string& session, Thing thing);
  absl::StatusOr<std::string> CreateRegion(const std::string& session, int64_t bytes);

  absl::StatusOr<std::shared_ptr<const ResidentTensor>> FindTensor(const std::string& handle) const;
  absl::StatusOr<std::shared_ptr<const Region>> FindRegion(const std::string& id) const;

  // A tensor or a region.
  absl::Status Release(const std::string& name);

 private:
  struct Named {
    std::string session;
    Thing thing;
  };

  template <typename T>
  absl::StatusOr<std::shared_ptr<const T>> Find(absl::string_view kind,
                                                const std::string& name) const;

  const EngineContext& context_;
  std::map<std::string, DeviceMemory> devices_;

  mutable std::mutex mutex_;
  std::unordered_map<std::string, std::unordered_set<std::string>> sessions_;
  std::unordered_map<std::string, Named> named_;
  int64_t regions_ = 0;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_MEMORY_MEMORY_H_

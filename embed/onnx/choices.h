// Which patterns a session takes, and with what configs.

#ifndef HONE_EMBED_ONNX_CHOICES_H_
#define HONE_EMBED_ONNX_CHOICES_H_

#include <map>
#include <memory>
#include <string>

#include "embed/onnx/planner.h"

namespace hone::onnx {

// The provider's options. docs/onnx.md describes them.
struct Settings {
  std::string runtime;  // "ONNX Runtime" and its version
  std::string cache;
  int threads = 0;
  std::string trial, trace;
};

struct Choices {
  // Reads the cache, or else the trial's file, and keeps neither open.
  static absl::StatusOr<Choices> Read(const Settings& settings);

  std::shared_ptr<Device> device;
  // By pattern. Null for one that was timed and is left to ONNX Runtime.
  std::map<std::string, std::shared_ptr<const Planner>> planners;
  bool takes_all = false;
  std::string cache_fault;  // why the cache could not be read, if it exists
};

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_CHOICES_H_

// The daemon's calls on encoded messages, with no daemon.

#ifndef HONE_EMBED_PYTHON_REQUESTS_H_
#define HONE_EMBED_PYTHON_REQUESTS_H_

#include <functional>
#include <string>
#include <vector>

#include "server/engine/engine.h"

namespace hone::python {

struct Exchange {
  std::vector<std::string> requests;  // one, unless the call takes a stream
  std::function<void(const std::string&)> reply;
  Cancelled cancelled;
};

// `name` is that of any call of hone.v1.Hone that neither sends nor holds tensors.
absl::Status Answer(Engine& engine, absl::string_view name, const Exchange& exchange);

}  // namespace hone::python

#endif  // HONE_EMBED_PYTHON_REQUESTS_H_

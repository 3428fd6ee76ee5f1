// What an imported file must satisfy beyond its format.

#ifndef HONE_SERVER_ENGINE_CACHE_IMPORT_CHECKS_H_
#define HONE_SERVER_ENGINE_CACHE_IMPORT_CHECKS_H_

#include "db/exchange.h"

namespace hone {

// A key must be that of its problem, and a config must be well formed. A config's meaning is
// checked when it is about to serve: another build may know its family.
db::ImportChecks ImportChecksOfThisBuild();

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_CACHE_IMPORT_CHECKS_H_

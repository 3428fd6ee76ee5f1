#include "db/piece_times.h"

#include "db/database.h"
#include "db/entry_tables.h"

namespace hone::db {

absl::Status RecordPieceTimes(Store& store, absl::Span<const PieceTime> times) {
  return store.database().Write([&](Connection& c) -> absl::Status {
    for (const PieceTime& t : times) {
      HONE_ASSIGN_OR_RETURN(const int64_t entry, FindOrAddRow(c, t.subject));
      HONE_RETURN_IF_ERROR(c.Run(
          "REPLACE INTO piece_times VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
          {entry, t.subject.problem, t.stamp.driver, t.stamp.digest, t.config, t.runtime, t.pattern,
           t.run, t.nodes, t.count, t.own_us, t.rival_us, t.before_us, t.after_us}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<PieceTime>> ListPieceTimes(const Store& store) {
  return store.database().Read([](Connection& c) {
    return c.All(
        "SELECT model, kinds.kind, sizes, device_name, t.problem, driver, digest, config, runtime, "
        "pattern, run, nodes, count, own_us, rival_us, before_us, after_us FROM piece_times AS t "
        "JOIN entries ON entries.row = t.entry JOIN kinds ON kinds.row = entries.kind "
        "ORDER BY t.rowid DESC",
        {}, [](Row& r) {
          return PieceTime{
              .subject = {{r.Text(), r.Text(), DecodeSizes(r.Text())}, r.Text(), r.Text()},
              .stamp = {r.Text(), r.Text()},
              .config = r.Text(),
              .runtime = r.Text(),
              .pattern = r.Text(),
              .run = r.Text(),
              .nodes = r.Text(),
              .count = r.Int(),
              .own_us = r.Real(),
              .rival_us = r.Real(),
              .before_us = r.Real(),
              .after_us = r.Real()};
        });
  });
}

}  // namespace hone::db

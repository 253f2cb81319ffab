// The scheduler's records, to and from their tables.
#pragma once

#include "server/core/scheduler.h"
#include "server/store/database.h"

namespace geosweep {

StoredState load_scheduler_state(Database& database);

// `scheduler` is the one that had these effects.
void save_effects(Database& database, const Scheduler& scheduler, const Effects& effects);

}  // namespace geosweep

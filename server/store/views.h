// The public face of results.db. docs/database.md describes each view.
#pragma once

namespace SQLite {
class Database;
}

namespace geosweep {

// Creates each view that is absent or whose text has changed, and writes nothing otherwise. Views
// of a user's own are left alone. Call it inside a transaction.
void install_views(SQLite::Database& database);

}  // namespace geosweep

#pragma once

#include <SQLiteCpp/Database.h>

#include <chrono>
#include <filesystem>
#include <functional>

namespace geosweep {

// A connection that cannot write and, the database being in WAL mode, never holds up the writer.
// It is cheap enough to open for each request, and belongs to one thread.
class ReadConnection {
 public:
  // `give_up` is asked about 50 times a second while a statement runs. Once it says true, the
  // statement fails with SQLITE_INTERRUPT.
  explicit ReadConnection(const std::filesystem::path& path, std::function<bool()> give_up = {});
  ReadConnection(const ReadConnection&) = delete;
  ReadConnection& operator=(const ReadConnection&) = delete;

  SQLite::Database& database() { return database_; }

 private:
  static int on_progress(void* self);

  std::function<bool()> give_up_;
  std::chrono::steady_clock::time_point ask_again_;
  SQLite::Database database_;
};

}  // namespace geosweep

#pragma once

#include <cstdint>
#include <filesystem>

namespace geosweep::agent {

// A checkpoint that a trainer has handed over. It is moved out of the trainer's way at once, and
// deleted with this object.
class CheckpointFile {
 public:
  // Moves it into `folder`, or to a hidden name beside it when that is on another file system.
  // Throws, and touches nothing, unless `source` is a regular file.
  CheckpointFile(const std::filesystem::path& source, const std::filesystem::path& folder);
  ~CheckpointFile();
  CheckpointFile(const CheckpointFile&) = delete;
  CheckpointFile& operator=(const CheckpointFile&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Whether a process has it open for writing. False where the file system cannot tell.
  bool being_written() const;

  // Makes it appear at `target` too, whole and synced, without a copy where that is possible.
  void publish(const std::filesystem::path& target) const;

 private:
  std::filesystem::path path_;
};

}  // namespace geosweep::agent

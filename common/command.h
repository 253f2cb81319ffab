// A custom trainer, as an operator names it with --trainer NAME=COMMAND.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace geosweep {

struct TrainerCommand {
  std::string name;
  std::vector<std::string> words;
};

// Splits COMMAND as a shell would, quotes and backslashes included, but expands nothing. Throws
// bad_input.
TrainerCommand parse_trainer_command(std::string_view option);

// 12 hex digits that change when the words do, or the content of a file that one of them names.
std::string fingerprint(const TrainerCommand& command);

}  // namespace geosweep

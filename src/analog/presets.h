// The devices that have a name.
#pragma once

#include <optional>
#include <string_view>

#include "analog/settings.h"

namespace weft {

Names preset_names();

// Case, dashes and underscores do not count, so aihwkit's "EcRamMO" is "ecram-mo".
std::optional<AnalogSettings> preset_named(std::string_view name);

// The name in lower case, without dashes and underscores.
std::string plain_spelling(std::string_view name);

}  // namespace weft

// The named kinds of analog device.
#pragma once

#include "analog/settings.h"

namespace weft {

Names preset_names();

// Case, dashes and underscores do not count, so aihwkit's "EcRamMO" is "ecram-mo".
std::optional<AnalogSettings> preset_named(std::string_view name);

// The form in which presets and other choices are compared: lower case, without dashes and underscores.
std::string plain_spelling(std::string_view name);

}  // namespace weft

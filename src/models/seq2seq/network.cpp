// The hyperparameters of an encoder-decoder, as a model file records them.
#include "models/seq2seq/network.h"

#include "base/strings.h"

namespace weft {
namespace {

template <class AnyShape, class Visit>
void for_each_member(AnyShape& shape, const Visit& visit) {
  visit("sources", shape.sources);
  visit("size", shape.size);
  visit("layers", shape.layers);
  if (shape.is_transformer()) {
    visit("architecture", shape.architecture);
    visit("hidden", shape.hidden);
    return;
  }
  visit("encoder", shape.encoder);
  visit("combiner", shape.combiner);
  visit("attention", shape.attention);
  visit("window", shape.window);
  visit("feed", shape.feed);
  visit("tie", shape.tie);
  visit("output-layer", shape.output);
}

template <class T>
std::optional<T> member_from(const std::string& text) {
  if constexpr (std::is_enum_v<T>) {
    return choice_named<T>(text);
  } else if constexpr (std::is_same_v<T, bool>) {
    return text == "true" || text == "false" ? std::optional(text == "true") : std::nullopt;
  } else {
    return parse_number<T>(text);
  }
}

}  // namespace

void NetworkShape::check() const {
  const auto require = [](const char* name, int value, int least, int most) {
    if (value < least || value > most)
      throw UsageError("a network cannot have {} {}; choose from {} to {}", name, value, least, most);
  };
  require("sources", sources, 0, most_sources);
  require("size", size, 1, largest_size);
  require("layers", layers, 1, most_layers);
  require("window", window, 1, widest_window);
  if (is_transformer()) {
    require("hidden", hidden, 1, 4 * largest_size);
    const auto require_multiple = [](const char* name, int value, int unit) {
      if (value % unit != 0)
        throw UsageError("a Transformer's {} is a multiple of {}, which {} is not; choose {}",
                         option_name(name), unit, value, round_up(value, unit));
    };
    require_multiple("size", size, head_size);
    require_multiple("hidden", hidden, 8);
  }
  if (sources > 0 && encoder == EncoderKind::bi && size % 2 != 0)
    throw UsageError("{} gives each direction half of the size, which is {}; choose an even size",
                     option_name("encoder", "bi"), size);
  if (sources > 1 && combiner == CombinerKind::copy)
    throw UsageError("{} takes one source, not {}; choose basic or child-sum",
                     option_name("combiner", "copy"), sources);
}

Metadata NetworkShape::options() const {
  Metadata all;
  for_each_member(*this, [&]<class T>(const char* name, T value) {
    if constexpr (std::is_enum_v<T>) {
      all[name] = name_of(value);
    } else {
      all[name] = fmt::format("{}", value);
    }
  });
  return all;
}

NetworkShape network_shape_of(const ModelFile& file) {
  NetworkShape shape;
  if (file.options.contains("architecture")) shape.architecture = NetworkKind::transformer;
  for_each_member(shape, [&]<class T>(const char* name, T& member) {
    const auto found = file.options.find(name);
    const std::optional<T> value = found == file.options.end() ? std::nullopt : member_from<T>(found->second);
    if (!value) throw file.damaged(fmt::format("it has no sound option {}", name));
    member = *value;
  });
  if (file.options.contains("architecture") && !shape.is_transformer())
    throw file.damaged("it has no sound option architecture");
  try {
    shape.check();
  } catch (const UsageError&) {
    throw file.damaged("its options describe no network");
  }
  return shape;
}

std::string side_name(int side, int sources) {
  return side < sources ? fmt::format("source{}", side + 1) : "target";
}

}  // namespace weft

// The architecture and weights of a continuous-space language model.
#include "models/cslm/model.h"

#include "analog/crossbar.h"
#include "analog/placement.h"
#include "backend/sparse_input_weight.h"

namespace weft {
namespace {

// For inference after a ReLU.
class SparseInputProjection final : public Projection {
 public:
  SparseInputProjection(Parameter weight, std::unique_ptr<SparseInputWeight> packed)
      : Projection(weight), packed_(std::move(packed)) {}

  bool is_plain_matmul(const ParameterValues&) const override { return false; }

  void forward(const ParameterValues&, ConstAnyMatrix x, AnyMatrix z, Precision, StepView) override {
    packed_->multiply(x.fp32(), z.fp32());
  }

 private:
  std::unique_ptr<SparseInputWeight> packed_;
};

Index parse_integer(const std::string& text, Index min, Index max) {
  const Index value = parse_number<Index>(text).value_or(min - 1);
  if (value < min || value > max) throw UsageError("expected a whole number from {} to {}", min, max);
  return value;
}

template <class Choice>
Choice parse_choice(const std::string& text) {
  if (const std::optional<Choice> value = choice_named<Choice>(text)) return *value;
  throw UsageError("expected one of {}", join_list(names_of(Choice()), ", "));
}

const std::string side = "target";

const ModelFile& require_cslm(const ModelFile& file) {
  if (file.kind() == CslmModel::kind) return file;
  throw Error("{}: this model is of the kind {}; give one from weft-cslm", file.name(), quote(file.kind()));
}

void note_analog_share(const CslmModel& model, const AnalogSettings& settings) {
  if (settings.is_float()) return note("0% of the weights are analog: the preset float is the control");
  const Names names = analog_weights(model.architecture, settings);
  Index analog = 0, tiles = 0;
  for (const std::string& name : names) {
    const Parameter place = model.layout.find(name)->place;
    analog += place.size();
    tiles += std::ssize(cut_into_tiles(place.rows, place.columns, settings.mapping));
  }
  Index all = analog;
  const Layout digital = model.layout.trained();
  for (const Layout::Entry& entry : digital.entries()) all += entry.place.size();
  note("{:.1f}% of the weights are analog, {} on {} tile{}: {}",
       100 * static_cast<double>(analog) / static_cast<double>(all), show_count(analog), show_count(tiles),
       tiles == 1 ? "" : "s", summarize(settings));
}

}  // namespace

void Architecture::set(const std::string& option, const std::string& text) {
  if (option == "order") order = static_cast<int>(parse_integer(text, 2, max_order));
  if (option == "size") size = parse_integer(text, 1, max_size);
  if (option == "tie") tie = text == "true";
  if (option == "output-layer") output = parse_choice<OutputKind>(text);
  if (option == "shortlist") shortlist = parse_integer(text, 1, WordTable::most_words);
  if (option == "hidden") {
    hidden.clear();
    if (text == "none") return;
    for (const std::string& item : split_list(text)) hidden.push_back(parse_integer(item, 1, max_size));
  }
  if (option == "activation") {
    activations.clear();
    for (const std::string& item : split_list(text)) activations.push_back(parse_choice<Activation>(item));
  }
}

Metadata Architecture::options() const {
  Names sizes, functions;
  for (const Index each : hidden) sizes.push_back(std::to_string(each));
  for (const Activation each : activations) functions.push_back(name_of(each));
  Metadata all = {{"order", std::to_string(order)},
                  {"size", std::to_string(size)},
                  {"hidden", hidden.empty() ? "none" : join_list(sizes)},
                  {"activation", join_list(functions)},
                  {"tie", tie ? "true" : "false"},
                  {"output-layer", name_of(output)}};
  if (shortlist > 0) all["shortlist"] = std::to_string(shortlist);
  return all;
}

Architecture architecture_of(const ModelFile& file) {
  Architecture architecture;
  architecture.shortlist = file.options.contains("shortlist") ? 1 : 0;  // so that it is among the options
  for (const auto& [name, default_value] : architecture.options()) {
    if (!file.options.contains(name)) throw file.damaged(fmt::format("it lacks the option {}", name));
    try {
      architecture.set(name, file.options.at(name));
    } catch (const UsageError&) {
      throw file.damaged(fmt::format("its option {} is {}", name, quote(file.options.at(name))));
    }
  }
  if (!architecture.has_enough_activations()) throw file.damaged("its layers and activations do not match");
  if (architecture.shortlist > 0 && architecture.output != OutputKind::full)
    throw file.damaged("its shortlist has no full softmax");
  return architecture;
}

CslmModel::CslmModel(Architecture shape, ModelVocabulary words)
    : architecture(std::move(shape)),
      vocab(std::move(words)),
      embedding(layout.add("vectors." + side, vocab.words.size(), architecture.size, Layout::Role::embedding,
                           architecture.tie ? Names{"vectors", "output"} : Names{"vectors"})),
      layers(declare_layers()),
      output(layout, architecture.output, columns(layers.size()),
             architecture.shortlist > 0 ? std::vector{0, shortlist_size() + 1} : vocab.class_starts,
             architecture.tie ? std::optional(embedding) : std::nullopt) {}

CslmModel::CslmModel(Architecture shape, ModelVocabulary words, double init_range, std::uint64_t key)
    : CslmModel(std::move(shape), std::move(words)) {
  weights = ParameterValues(layout, "the weights");
  init_uniform(layout, weights, init_range, key);
  std::vector<Index> counts(output.words());
  for (Id word = 0; word < vocab.start; ++word) counts[output_of(word)] += vocab.counts[word];
  output.init_biases(counts, weights);
}

CslmModel::CslmModel(const ModelFile& file)
    : CslmModel(architecture_of(require_cslm(file)), ModelVocabulary(require_cslm(file), side)) {
  if (output.kind != OutputKind::classes && output.classes() > 1)
    throw file.damaged("it has classes but no use for them");
  require_values(layout, file);
  analog = recorded_settings(file);
  if (analog) use_crossbars();
  weights = ParameterValues(layout, "the weights");
  load_values(layout, file, weights);
}

std::vector<Dense> CslmModel::declare_layers() {
  std::vector<Dense> declared;
  Index inputs = architecture.width() * architecture.size;
  for (size_t i = 0; i < architecture.hidden.size(); ++i) {
    declared.emplace_back(layout, fmt::format("hidden.{}", i), "hidden", inputs, architecture.hidden[i],
                          architecture.activation(i));
    inputs = architecture.hidden[i];
  }
  if (architecture.tie)
    declared.emplace_back(layout, "down", "hidden", inputs, architecture.size, Activation::identity);
  return declared;
}

void CslmModel::use_crossbars() {
  const Names names = analog_weights(architecture, *analog);
  for (size_t i = 0; i < layers.size(); ++i)
    layers[i].set_projection(add_crossbar(layout, names[i], *analog));
  if (analog->serves_output_layer) output.projection = add_crossbar(layout, names.back(), *analog);
}

// A GPU multiplies faster than it gathers rows, and a table of very few words would keep none for long.
void CslmModel::pack(ComputeType type, Index max_premultiplied) {
  const Index width = architecture.width(), size = architecture.size, all_words = vocab.words.size() + 1;
  output.pack(weights, type);
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!layers[i].projection().is_exact()) continue;
    const Parameter weight = layers[i].weight();
    const bool follows_relu = i > 0 && architecture.activation(i - 1) == Activation::relu;
    const Index words = std::min(max_premultiplied / (width * layers[i].outputs()), all_words);
    if (i == 0 && device_is_host() && words >= std::min(4 * width, all_words)) {
      premultiplied_words = words;
      for (Index j = 0; j < width; ++j)
        of_positions.emplace_back(weights[weight].columns(j * size, size), type);
    } else if (auto sparse = follows_relu ? pack_for_sparse_inputs(weights[weight], type) : nullptr) {
      layers[i].set_projection(std::make_shared<SparseInputProjection>(weight, std::move(sparse)));
    } else {
      weights.pack(weight, type);
    }
  }
}

ModelFile CslmModel::describe() const {
  ModelFile file(kind);
  file.options = architecture.options();
  if (analog) record_settings(*analog, file.options);
  vocab.save(file, side);
  return file;
}

Names analog_weights(const Architecture& architecture, const AnalogSettings& settings) {
  Names names;
  for (size_t i = 0; i < architecture.hidden.size(); ++i) names.push_back(fmt::format("hidden.{}.weight", i));
  if (architecture.tie) names.emplace_back("down.weight");
  if (settings.serves_output_layer) {
    if (architecture.tie || architecture.output != OutputKind::full)
      throw UsageError("{} needs a network with {} and {}; leave it out", option_name("analog-output"),
                       option_name("no-tie"), option_name("output-layer", "full"));
    names.emplace_back("output.weight");
  }
  if (names.empty())
    throw UsageError("{} finds no hidden layer in this network; give it one, or add {}",
                     option_name("analog"), option_name("analog-output"));
  return names;
}

CslmModel on_devices(const CslmModel& model, const AnalogSettings& settings) {
  ModelFile file = model.describe();
  save_values(model.layout, model.weights, file);
  move_to_devices(file, settings, std::bind_front(analog_weights, model.architecture));
  CslmModel moved(file);
  note_analog_share(moved, settings);
  return moved;
}

}  // namespace weft

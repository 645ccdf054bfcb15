// A translation model or LSTM language model.
#include "nmt/model.h"

#include "train/start.h"

namespace weft {
namespace {

constexpr const char* absences_name = "absent-sources";

NetworkShape checked_shape_of(const ModelFile& file) {
  if (file.kind() == TranslationModel::kind) return network_shape_of(file);
  throw Error("{}: this model is of the kind {}; give one from weft-nmt", file.name(), quote(file.kind()));
}

std::vector<Language> languages_of(const ModelFile& file, int sources) {
  std::vector<Language> languages;
  for (int side = 0; side <= sources; ++side) languages.emplace_back(file, side_name(side, sources));
  return languages;
}

std::vector<Id> table_sizes(const std::vector<Language>& languages) {
  std::vector<Id> sizes(languages.size());
  for (size_t side = 0; side < sizes.size(); ++side) sizes[side] = languages[side].lexicon.words.size();
  return sizes;
}

}  // namespace

TranslationModel::TranslationModel(const NetworkShape& shape, std::vector<Language> sides)
    : languages(std::move(sides)),
      network(shape, table_sizes(languages), target().lexicon.class_starts),
      was_absent(shape.sources) {}

TranslationModel::TranslationModel(const ModelFile& file) : TranslationModel(file, checked_shape_of(file)) {}

TranslationModel::TranslationModel(const ModelFile& file, const NetworkShape& shape)
    : TranslationModel(shape, languages_of(file, shape.sources)) {
  if (shape.output != OutputKind::classes && network.output.classes() > 1)
    throw file.damaged("it has classes but no use for them");
  was_streamed = file.options.contains("stream") && file.options.at("stream") == "true";
  if (sources() > 0) {
    const std::span<const std::int32_t> stored = file.get<std::int32_t>(absences_name, {sources()});
    was_absent.assign(stored.begin(), stored.end());
  }
  require_values(network.layout, file);
  network.values = ParameterValues(network.layout, "the weights");
  load_values(network.layout, file, network.values);
}

void TranslationModel::start_from(const TranslationModel& parent) {
  const std::span<const Layout::Entry> ours = network.layout.entries(),
                                       theirs = parent.network.layout.entries();
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i].parts.front() != "source-vectors")
      copy(parent.network.values.vector(theirs[i].place), network.values.vector(ours[i].place));
  }
  for (int side = 0; side < sources(); ++side) {
    const std::vector<Real> rows =
        download(parent.network.values.vector(parent.network.encoders[side].table));
    copy_vectors({parent.languages[side].lexicon.words, network.shape.size, {rows.begin(), rows.end()}},
                 languages[side].lexicon, table_of(side));
  }
}

ModelFile TranslationModel::describe() const {
  ModelFile file(kind);
  file.options = network.shape.options();
  file.options["stream"] = was_streamed ? "true" : "false";
  for (int side = 0; side <= sources(); ++side) languages[side].save(file, side_name(side, sources()));
  if (sources() > 0) file.add(absences_name, {sources()}, was_absent);
  return file;
}

}  // namespace weft

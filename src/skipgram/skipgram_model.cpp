// The tables of a word-vector model on the device.
#include "skipgram/skipgram_model.h"

#include <algorithm>
#include <numeric>

#include "base/numbers.h"
#include "skipgram/huffman.h"
#include "skipgram/sampling.h"

namespace weft {
namespace {

// Each word's share of the centre words.
std::vector<double> centre_shares(std::span<const Index> counts, std::span<const double> keep) {
  std::vector<double> shares(counts.size());
  for (size_t word = end_id + 1; word < counts.size(); ++word)
    shares[word] = static_cast<double>(counts[word]) * keep[word];
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

Buffer<float> spacing_of(std::span<const double> uses_per_centre) {
  std::vector<float> spacing(uses_per_centre.size());
  std::transform(uses_per_centre.begin(), uses_per_centre.end(), spacing.begin(),
                 [](double uses) { return static_cast<float>(1 / std::max(uses, 1e-30)); });
  return {spacing, "the spacing of rows"};
}

}  // namespace

SkipgramModel::SkipgramModel(Corpus& corpus, const SkipgramSettings& settings) {
  task_.cbow = settings.cbow;
  task_.window = settings.window;
  task_.negative = settings.negative;
  move_text(corpus);
  make_tables(corpus.vocabulary.size(), settings);
  make_sampling(corpus, settings);
}

void SkipgramModel::move_text(Corpus& corpus) {
  text_ = Buffer<Id>(corpus.size(), "the text");
  Index at = 0;
  for (Index number = 0; number < corpus.blocks.blocks(); ++number) {
    std::vector<Id> block = corpus.blocks.take(number);
    upload(block, text_.span().part(at, std::ssize(block)));
    at += std::ssize(std::exchange(block, {}));
  }
  task_.text = text_.span();
}

void SkipgramModel::make_tables(Id words, const SkipgramSettings& settings) {
  const Index stride = round_up(settings.size, skipgram_row_multiple);
  const auto make = [&](Buffer<float>& values, Index rows, std::string_view kind) {
    values = Buffer<float>(rows * stride, fmt::format("{} {} vectors of size {}", show_count(rows), kind,
                                                      show_count(settings.size)));
    fill_zero(values.span());
    return Matrix(values.span(), rows, settings.size, stride);
  };
  task_.input = make(input_, words, "word");
  task_.output =
      make(output_, (settings.negative > 0 ? words : 0) + (settings.tree ? words - 1 : 0), "output");
  fill_uniform(task_.input, 1 / static_cast<float>(settings.size), random_bits(settings.seed, 0));
}

void SkipgramModel::make_sampling(const Corpus& corpus, const SkipgramSettings& settings) {
  const std::span<const Index> counts = corpus.vocabulary.counts();
  const std::vector<double> keep = keep_chances(counts, settings.sample);
  std::vector<std::uint32_t> thresholds(keep.size());
  std::transform(keep.begin(), keep.end(), thresholds.begin(), threshold_for);
  keep_ = Buffer<std::uint32_t>(thresholds, "subsampling");

  const std::vector<double> shares = centre_shares(corpus.counts, keep);
  std::vector<double> output_uses(task_.output.rows());
  if (settings.negative > 0) {
    const std::vector<double> noise = noise_chances(counts, settings.noise_power);
    noise_ = Buffer<AliasSlot>(make_alias_table(noise), "the noise distribution");
    for (size_t word = 0; word < counts.size(); ++word)
      output_uses[word] = shares[word] + settings.negative * noise[word];
  }
  if (settings.tree) {
    const HuffmanPaths tree = huffman_paths(counts, settings.negative > 0 ? corpus.vocabulary.size() : 0);
    path_starts_ = Buffer<Index>(tree.starts, "the tree");
    paths_ = Buffer<Target>(tree.steps, "the tree");
    for (size_t word = 0; word < counts.size(); ++word) {
      for (Index step = tree.starts[word]; step < tree.starts[word + 1]; ++step)
        output_uses[tree.steps[step].row()] += shares[word];
    }
  }
  input_spacing_ = spacing_of(shares);
  output_spacing_ = spacing_of(output_uses);

  task_.keep = keep_.span();
  task_.noise = noise_.span();
  task_.path_starts = path_starts_.span();
  task_.paths = paths_.span();
  task_.input_spacing = input_spacing_.span();
  task_.output_spacing = output_spacing_.span();
}

std::vector<float> SkipgramModel::take_input() {
  const Buffer<float> table = std::exchange(input_, {});
  return download(ConstMatrix(task_.input));
}

std::vector<float> SkipgramModel::take_noise_output() {
  const Buffer<float> table = std::exchange(output_, {});
  return download(ConstMatrix(task_.output.rows(0, task_.input.rows())));
}

}  // namespace weft

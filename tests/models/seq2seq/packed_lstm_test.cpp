// An LSTM of every shape scores alike with its weights packed.
#include "models/seq2seq/lstm/inference.h"
#include "support/matrices.h"
#include "support/small_translator.h"

namespace weft {
namespace {

using PackedLstm = OnDevice;

// ln P of every word, after two steps for each line.
std::vector<Real> distributions_of(const RecurrentWeights& network) {
  const SmallParallelBatch batch(network.shape.sources);
  LstmNetworkDecoder decoder(network);
  const std::vector<DecoderState> first = decoder.start(batch.source_lines, batch.lines, small_words);
  return download(decoder.distributions(decoder.advance(first, std::vector<Id>{1, 2, 3, 4, 5, 6})));
}

TEST_F(PackedLstm, ScoresAsThePlainOneButForRounding) {
  for (const NetworkShape& shape : small_shapes(6)) {
    const std::unique_ptr<RecurrentWeights> network = small_translator(shape);
    const std::vector<Real> plain = distributions_of(*network);
    for (const ComputeType type : {ComputeType::float32, ComputeType::bfloat16, ComputeType::int8}) {
      network->pack(type);
      const double error = relative_error(distributions_of(*network), plain);
      EXPECT_LT(error, type == ComputeType::float32 ? 1e-5 : 0.02) << shape.sources << " sources";
      EXPECT_TRUE(error > 0 || type == ComputeType::float32 || !device_is_host());
    }
  }
}

}  // namespace
}  // namespace weft

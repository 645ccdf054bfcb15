// A small job for every tool, and the texts and models that they read.
#pragma once

#include <array>

#include "backend/device.h"
#include "support/translation.h"

namespace weft {

// Each lacks only the name of its output. Those that keep a checkpoint come first.
constexpr size_t jobs_with_checkpoint = 4;
inline constexpr std::array every_job = {
    "weft-skipgram text --config quiet --min-count 1 --size 20 --epochs 2 --checkpoint-every 0 -o",
    "weft-cslm text --config quiet --min-count 1 --order 3 --size 12 --hidden 9 --max-steps 2 --checks 99 -o",
    "weft-nmt --source text --target text --config quiet --min-count 1 --size 8 --batch 8 --max-steps 2 "
    "--checks 99 -o",
    "weft-classify train labelled --config quiet --epochs 2 --word-ngrams 1 --char-ngrams none "
    "--checkpoint-every 0 -o",
    "weft-word2vec -train text -min-count 1 -size 20 -iter 1 -threads 1 -debug 0 -output",
    "weft-ngram zipf --config quiet --order 1 -o",
    "weft-classes text --config quiet -o",
    "weft-vocab text --config quiet --min-count 1 -o",
    "weft-tokenize text --config quiet -o",
    "weft-phrases text --config quiet -o",
    "weft-vectors nearest vectors a --config quiet -o",
    "weft-score -m lm train.en --config quiet -o",
    "weft-translate -m mt train.de --config quiet -o",
    "weft-lattice best -m lm lattice --config quiet -o",
    "weft-rerank sort list --quiet -o",
    "weft-eval train.en --ref train.en --config quiet -o",
    "weft-info text -o"};

// The file "text" has a thousand words, so that a model's vocabulary is a good part of it.
class WithJobs : public InFolder {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_DEVICE();
    write_parallel_text("train", 20, 1);
    write_file("quiet", "quiet = true\nthreads = 1\n");
    write_file("vectors", "a 1 2\nb 3 4\nc 5 7\n");
    write_file("lattice", "((('a', -1, 1), ('b', -2, 1),),)\n");
    write_file("list", "0 ||| a ||| F= 1\n0 ||| b ||| F= 2\n");
    std::string zipf;  // which gives Kneser-Ney its discounts
    for (int word = 1; word <= 200; ++word) {
      for (int i = 0; i < 200 / word; ++i) zipf += fmt::format("w{} ", word);
    }
    write_file("zipf", zipf);
    output_of(
        "set -e; seq -f word%g 1000 | paste -d ' ' - - - - - | sed p > text\n"
        "awk '{ print \"__label__\" NR % 3, $0 }' text > labelled\n"
        "weft-cslm train.en --config quiet --size 4 --hidden 4 --max-steps 1 -o lm\n"
        "weft-nmt --source train.de --target train.en --config quiet --size 4 --max-steps 1 -o mt");
  }
};

// Sanitizers and GPUs need terabytes of address space.
inline bool can_cap_memory() {
  return device_is_host() && run("ulimit -v 1000000; weft-vocab --version").status == 0;
}

}  // namespace weft

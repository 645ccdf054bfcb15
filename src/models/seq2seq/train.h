// Trains an encoder-decoder from parallel texts, and perhaps from pretrained vectors or a parent model.
#pragma once

#include <set>

#include "models/seq2seq/task.h"
#include "text/classes.h"
#include "text/corpus.h"

namespace weft {

// The files of one language. All but the text may be empty.
struct SideFiles {
  std::string text, validation, vocabulary, vectors, pieces;
};

enum class ValidationMetric { perplexity, bleu };
inline Names names_of(ValidationMetric) { return {"perplexity", "bleu"}; }

struct NmtSettings {
  std::vector<SideFiles> sides;          // the sources, and then the target
  std::vector<std::string> text_fields;  // see parallel_formats
  CorpusSource counting;                 // the limits of each vocabulary
  bool has_chosen_limits = false;
  int pieces = 0;              // how many to learn for each side; 0 for whole words
  bool shares_pieces = false;  // whether they are learnt once, for all sides
  Index max_length = 100;
  std::string parent_path;

  NetworkShape shape;
  std::set<std::string> chosen;  // the options that the user gave and a parent or vectors might settle
  std::set<std::string> given;   // all that the user gave, by their long names without dashes
  ClassChoice classes;
  double source_dropout = 0, embedding_dropout = 0, weight_dropout = 0;
  bool has_variational_dropout = false;
  Index stream_steps = 0;  // 0 unless the text is one stream
  std::optional<double> smoothing, forget_bias;
  int noise_words = 100;
  TrainingSettings training;
  Index batch_tokens = 0;  // if not 0, the target tokens of a batch, in place of training.batch
  ValidationMetric validation_metric = ValidationMetric::perplexity;
  CorpusBleu bleu;  // needed for that metric
};

// The device must be open; its name is for a note.
void train_translator(NmtSettings settings, TrainingFiles& files, const std::string& device);

// Its first stage reads the texts, makes each side's vocabulary, and selects the training lines.
struct PreparedTexts {
  std::vector<Language> languages;
  TrainingData texts;
  std::vector<bool> continues_parent;  // for each side, whether it has the parent's tokens and language
};

// A checkpoint that does not record its longest lines resumes only with the data that it began with, which
// `resumes_older_run` gives: pieces without NFC, only a parent's target and that unextended, and no limit on
// how many long lines are skipped.
PreparedTexts prepare_texts(const NmtSettings& settings, const Seq2SeqModel* parent, bool resumes_older_run,
                            Checkpoint& checkpoint);

}  // namespace weft

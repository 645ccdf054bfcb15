// The fuzz targets, and what they share.
#pragma once

#include <functional>
#include <string>

#include "io/model_file.h"
#include "io/output_file.h"

namespace weft {

void fuzz_text(const std::string& path);
void fuzz_records(const std::string& path);
void fuzz_vocabulary(const std::string& path);
void fuzz_classes(const std::string& path);
void fuzz_vectors(const std::string& path);
void fuzz_fasttext(const std::string& path);
void fuzz_classifier(const std::string& path);
void fuzz_arpa(const std::string& path);
void fuzz_nbest(const std::string& path);
void fuzz_lattice(const std::string& path);
void fuzz_weights(const std::string& path);
void fuzz_model(const std::string& path);

// The file takes the place of config.json, tokenizer.json or the weights in a Hugging Face folder.
void fuzz_pretrained(const std::string& path);

// The first line names the parser, and the rest is its file.
void fuzz_small_file(const std::string& path);

// The model in this file, whatever its checksum. Writing it gives it the right one.
ModelFile read_unchecked(const std::string& path);
std::string mutate_model(const std::string& path, std::uint32_t seed);

// Both return the path.
std::string save_as(const std::string& path, const std::function<void(OutputFile&)>& write);
std::string save_as(const std::string& path, std::string_view bytes);

std::string bytes_in(const std::string& path);

// One of `count` ways to use the file. It follows from the size, so that a fault repeats.
Index way_for(const std::string& path, Index count);

// For a use that may refuse a good file.
void allow_refusal(const std::function<void()>& action);

// For reading what weft itself wrote: a refusal is a fault, and so is the answer false.
void require_true(std::string_view claim, const std::function<bool()>& check);

}  // namespace weft

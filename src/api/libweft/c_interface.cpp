// The implementation of api/weft_c.h, on top of the C++ interface. No exception leaves it.
#include <algorithm>

#include "api/weft.h"
#include "api/weft_c.h"
#include "base/error.h"
#include "base/strings.h"

struct weft_model {
  weft::Model model;
};

struct weft_state {
  weft::State state;
};

struct weft_vectors {
  weft::Vectors vectors;
};

struct weft_list {
  std::vector<std::pair<std::string, double>> entries;
};

namespace weft {
namespace {

thread_local std::string last_error;

struct NoVector : Error {
  explicit NoVector(const char* word) : Error("{} has no vector", quote(word)) {}
};

weft_status fail(weft_status status, const char* message) noexcept try {
  last_error = message;
  return status;
} catch (const std::bad_alloc&) {
  last_error.clear();
  return WEFT_NO_MEMORY;
}

template <class Call>
weft_status status_of(const Call& call) try {
  call();
  return WEFT_OK;
} catch (const NoVector& failure) {
  return fail(WEFT_NOT_FOUND, failure.what());
} catch (const UsageError& failure) {
  return fail(WEFT_BAD_ARGUMENT, failure.what());
} catch (const std::bad_alloc&) {
  return fail(WEFT_NO_MEMORY, "out of memory");
} catch (const std::exception& failure) {
  return fail(WEFT_FAILED, failure.what());
}

// An array of no items may be NULL.
template <class T>
T* required(T* pointer, size_t count = 1) {
  if (pointer == nullptr && count > 0)
    throw UsageError("an argument is NULL; give a handle, string or array");
  return pointer;
}

Lines lines_from(const char* const* texts, size_t count) {
  Lines lines;
  for (size_t i = 0; i < count; ++i) lines.emplace_back(required(required(texts)[i]));
  return lines;
}

std::vector<Lines> sources_from(const Model& model, const char* const* texts, size_t count) {
  std::vector<Lines> sources(texts == nullptr && count > 0 ? 0 : model.sources());
  for (size_t i = 0; std::string & line : lines_from(texts, count * sources.size()))
    sources[i++ % sources.size()].push_back(std::move(line));
  return sources;
}

std::vector<State> states_from(weft_state* const* handles, size_t count) {
  std::vector<State> states;
  for (size_t i = 0; i < count; ++i) states.push_back(required(required(handles)[i])->state);
  return states;
}

// Gives the caller all of make(0) to make(count - 1), or none.
template <class Handle, class Make>
void hand_over(Handle** handles, size_t count, const Make& make) {
  required(handles, count);
  std::vector<std::unique_ptr<Handle>> made(count);
  for (size_t i = 0; i < count; ++i) made[i] = std::make_unique<Handle>(make(i));
  for (size_t i = 0; i < count; ++i) handles[i] = made[i].release();
}

template <class Word>
weft_list list_from(const std::vector<Word>& words) {
  weft_list list;
  for (const auto& [word, value] : words) list.entries.emplace_back(word, value);
  return list;
}

weft_list list_from(const Lines& lines) {
  weft_list list;
  for (const std::string& line : lines) list.entries.emplace_back(line, 0);
  return list;
}

}  // namespace
}  // namespace weft

using namespace weft;

const char* weft_last_error() { return last_error.c_str(); }

size_t weft_list_size(const weft_list* list) { return list == nullptr ? 0 : list->entries.size(); }

const char* weft_list_text(const weft_list* list, size_t index) {
  return index < weft_list_size(list) ? list->entries[index].first.c_str() : nullptr;
}

double weft_list_value(const weft_list* list, size_t index) {
  return index < weft_list_size(list) ? list->entries[index].second : NAN;
}

void weft_list_free(weft_list* list) { delete list; }

weft_status weft_model_open(const char* path, const char* backoff_path, weft_model** model) {
  const bool has_backoff = backoff_path != nullptr && *backoff_path != '\0';
  return weft_model_open_mixture(&path, nullptr, 1, &backoff_path, has_backoff ? 1 : 0, model);
}

weft_status weft_model_open_mixture(const char* const* paths, const double* weights, size_t count,
                                    const char* const* backoff_paths, size_t backoff_count,
                                    weft_model** model) {
  return weft_model_open_with_options(paths, weights, count, backoff_paths, backoff_count, WEFT_FLOAT32,
                                      nullptr, model);
}

weft_status weft_model_open_with_options(const char* const* paths, const double* weights, size_t count,
                                         const char* const* backoff_paths, size_t backoff_count,
                                         int precision, const char* prompt, weft_model** model) {
  return status_of([&] {
    hand_over(model, 1, [&](size_t) {
      const std::vector<double> mix(weights, weights + (weights == nullptr ? 0 : count));
      return weft_model{
          Model::mixture(lines_from(paths, count), mix, lines_from(backoff_paths, backoff_count),
                         static_cast<Model::Precision>(precision), prompt == nullptr ? "" : prompt)};
    });
  });
}

void weft_model_free(weft_model* model) { delete model; }

weft_status weft_model_warnings(const weft_model* model, weft_list** warnings) {
  return status_of(
      [&] { hand_over(warnings, 1, [&](size_t) { return list_from(required(model)->model.warnings()); }); });
}

size_t weft_model_sources(const weft_model* model) { return model == nullptr ? 0 : model->model.sources(); }

weft_status weft_model_score(const weft_model* model, const char* const* sentences,
                             const char* const* sources, size_t count, unsigned flags, double* totals) {
  return status_of([&] {
    const Model& own = required(model)->model;
    std::ranges::transform(own.score(lines_from(sentences, count), sources_from(own, sources, count), flags),
                           required(totals, count), &Score::total);
  });
}

weft_status weft_model_translate(const weft_model* model, const char* const* sources,
                                 const char* const* prefixes, size_t count, const char* const* options,
                                 weft_list** lists) {
  return status_of([&] {
    const Model& own = required(model)->model;
    TranslateOptions named;
    for (; options != nullptr && *options != nullptr; options += 2)
      named.emplace_back(options[0], required(options[1]));
    const auto found = own.translate(own.sources() == 0 ? std::vector<Lines>{lines_from(sources, count)}
                                                        : sources_from(own, required(sources, count), count),
                                     named, lines_from(prefixes, prefixes == nullptr ? 0 : count));
    hand_over(lists, count, [&](size_t i) { return list_from(found[i]); });
  });
}

weft_status weft_model_start(const weft_model* model, const char* const* sources, size_t count,
                             unsigned flags, weft_state** states) {
  return status_of([&] {
    const Model& own = required(model)->model;
    const std::vector<State> made = own.start_batch(count, sources_from(own, sources, count), flags);
    hand_over(states, count, [&](size_t i) { return weft_state{made[i]}; });
  });
}

weft_status weft_model_advance(const weft_model* model, weft_state* const* states, const char* const* words,
                               size_t count, double* log_probabilities, weft_state** next) {
  return status_of([&] {
    const Model& own = required(model)->model;
    required(log_probabilities, count);
    if (count == 1) {  // without the arrays of a batch
      Step step = own.advance(required(*required(states))->state, required(*required(words)));
      weft_state*& place = *required(next);
      place = new weft_state{std::move(step.state)};
      *log_probabilities = step.log_probability;
      return;
    }
    const std::vector<Step> steps = own.advance(states_from(states, count), lines_from(words, count));
    hand_over(next, count, [&](size_t i) { return weft_state{steps[i].state}; });
    std::ranges::transform(steps, log_probabilities, &Step::log_probability);
  });
}

weft_status weft_model_end(const weft_model* model, weft_state* const* states, size_t count,
                           double* log_probabilities) {
  return status_of([&] {
    std::ranges::copy(required(model)->model.end(states_from(states, count)),
                      required(log_probabilities, count));
  });
}

weft_status weft_model_next_words(const weft_model* model, weft_state* const* states, size_t count,
                                  size_t top, weft_list** lists) {
  return status_of([&] {
    const auto found = required(model)->model.next_words(states_from(states, count), top);
    hand_over(lists, count, [&](size_t i) { return list_from(found[i]); });
  });
}

weft_status weft_state_copy(const weft_state* state, weft_state** copy) {
  return status_of([&] { hand_over(copy, 1, [&](size_t) { return *required(state); }); });
}

int weft_state_equal(const weft_state* first, const weft_state* second) {
  return static_cast<int>(first == second || (first && second && first->state == second->state));
}

size_t weft_state_hash(const weft_state* state) { return state == nullptr ? 0 : state->state.hash(); }

void weft_state_free(weft_state* state) { delete state; }

weft_status weft_vectors_open(const char* path, const char* side, weft_vectors** vectors) {
  return status_of([&] {
    hand_over(vectors, 1, [&](size_t) { return weft_vectors{Vectors(required(path), side ? side : "")}; });
  });
}

void weft_vectors_free(weft_vectors* vectors) { delete vectors; }

weft_status weft_vectors_warnings(const weft_vectors* vectors, weft_list** warnings) {
  return status_of([&] {
    hand_over(warnings, 1, [&](size_t) { return list_from(required(vectors)->vectors.warnings()); });
  });
}

size_t weft_vectors_size(const weft_vectors* vectors) {
  return vectors == nullptr ? 0 : vectors->vectors.size();
}

weft_status weft_vectors_lookup(const weft_vectors* vectors, const char* word, float* values) {
  return status_of([&] {
    const std::vector<float> found = required(vectors)->vectors.lookup(required(word));
    if (found.empty()) throw NoVector(word);
    std::ranges::copy(found, required(values));
  });
}

weft_status weft_vectors_nearest(const weft_vectors* vectors, const char* word, size_t top,
                                 weft_list** words) {
  return status_of([&] {
    const Vectors& own = required(vectors)->vectors;
    if (own.lookup(required(word)).empty()) throw NoVector(word);
    hand_over(words, 1, [&](size_t) { return list_from(own.nearest(word, top)); });
  });
}

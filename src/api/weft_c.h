/* libweft for C, and for languages that call C: models, states and word vectors. libweft(3) is its manual.
   Build with C99 or later, and `pkg-config --cflags --libs weft`.

   Any number of threads may use one handle at once. Strings end in NUL. A call that fails returns its code,
   and leaves its results as they were. Each handle that a call gives is the caller's to free, in any order;
   freeing NULL does nothing. */
#pragma once

#include <stddef.h>

#define WEFT_PUBLIC __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum weft_status {
  WEFT_OK = 0,
  WEFT_FAILED = 1,       /* as on a missing or damaged file */
  WEFT_BAD_ARGUMENT = 2, /* such as NULL, or another model's state */
  WEFT_NO_MEMORY = 3,
  WEFT_NOT_FOUND = 4 /* the word has no vector */
} weft_status;

/* The flags of weft::Model, to be joined by |. */
enum { WEFT_NO_BOS = 1, WEFT_NO_EOS = 2, WEFT_UNK_PLAIN = 4, WEFT_UNNORMALIZED = 8, WEFT_PIECES = 16 };

/* The type in which networks multiply. Only the first is exact. */
enum { WEFT_FLOAT32 = 0, WEFT_BFLOAT16 = 1, WEFT_INT8 = 2 };

typedef struct weft_model weft_model;
typedef struct weft_state weft_state;
typedef struct weft_vectors weft_vectors;
typedef struct weft_list weft_list; /* strings, each with a number */

/* The cause and remedy of this thread's last failure. Valid until its next. */
WEFT_PUBLIC const char* weft_last_error(void);

/* Past the end, a text is NULL and a value NaN. A text lives as long as its list. */
WEFT_PUBLIC size_t weft_list_size(const weft_list* list);
WEFT_PUBLIC const char* weft_list_text(const weft_list* list, size_t index);
WEFT_PUBLIC double weft_list_value(const weft_list* list, size_t index);
WEFT_PUBLIC void weft_list_free(weft_list* list);

/* Only a shortlist model needs a back-off model; else give NULL. NULL weights are equal ones. Only a
   Hugging Face folder takes a prompt; else give NULL. */
WEFT_PUBLIC weft_status weft_model_open(const char* path, const char* backoff_path, weft_model** model);
WEFT_PUBLIC weft_status weft_model_open_mixture(const char* const* paths, const double* weights, size_t count,
                                                const char* const* backoff_paths, size_t backoff_count,
                                                weft_model** model);
WEFT_PUBLIC weft_status weft_model_open_with_options(const char* const* paths, const double* weights,
                                                     size_t count, const char* const* backoff_paths,
                                                     size_t backoff_count, int precision, const char* prompt,
                                                     weft_model** model);
WEFT_PUBLIC void weft_model_free(weft_model* model);
WEFT_PUBLIC weft_status weft_model_warnings(const weft_model* model, weft_list** warnings);
WEFT_PUBLIC size_t weft_model_sources(const weft_model* model);

/* The next five take `count` sentences or states, 1 or a batch, and give a result for each. Scores are
   natural logarithms. `sources` has weft_model_sources() lines for each sentence in turn, or is NULL for a
   language model. */
WEFT_PUBLIC weft_status weft_model_score(const weft_model* model, const char* const* sentences,
                                         const char* const* sources, size_t count, unsigned flags,
                                         double* totals);
WEFT_PUBLIC weft_status weft_model_start(const weft_model* model, const char* const* sources, size_t count,
                                         unsigned flags, weft_state** states);
WEFT_PUBLIC weft_status weft_model_advance(const weft_model* model, weft_state* const* states,
                                           const char* const* words, size_t count, double* log_probabilities,
                                           weft_state** next);
WEFT_PUBLIC weft_status weft_model_end(const weft_model* model, weft_state* const* states, size_t count,
                                       double* log_probabilities);
WEFT_PUBLIC weft_status weft_model_next_words(const weft_model* model, weft_state* const* states,
                                              size_t count, size_t top, weft_list** lists);

/* A list for each of `count` sentences, with its translation or n-best list and their scores. A language
   model takes one line for each in `sources`, and continues it. `prefixes` may be NULL. `options` is NULL, or
   names and values of weft-translate's in turn and then NULL, such as {"beam", "10", "no-unk", "true", NULL}.
 */
WEFT_PUBLIC weft_status weft_model_translate(const weft_model* model, const char* const* sources,
                                             const char* const* prefixes, size_t count,
                                             const char* const* options, weft_list** lists);

/* No call changes a state. Equal ones have the same future, and the same hash. */
WEFT_PUBLIC weft_status weft_state_copy(const weft_state* state, weft_state** copy);
WEFT_PUBLIC int weft_state_equal(const weft_state* first, const weft_state* second);
WEFT_PUBLIC size_t weft_state_hash(const weft_state* state);
WEFT_PUBLIC void weft_state_free(weft_state* state);

/* `side` picks a language of a translation model; else give NULL. */
WEFT_PUBLIC weft_status weft_vectors_open(const char* path, const char* side, weft_vectors** vectors);
WEFT_PUBLIC void weft_vectors_free(weft_vectors* vectors);
WEFT_PUBLIC weft_status weft_vectors_warnings(const weft_vectors* vectors, weft_list** warnings);
WEFT_PUBLIC size_t weft_vectors_size(const weft_vectors* vectors);

/* `values` takes weft_vectors_size() numbers. */
WEFT_PUBLIC weft_status weft_vectors_lookup(const weft_vectors* vectors, const char* word, float* values);

/* Up to `top` other words with their cosines, the nearest first. */
WEFT_PUBLIC weft_status weft_vectors_nearest(const weft_vectors* vectors, const char* word, size_t top,
                                             weft_list** words);

#ifdef __cplusplus
}
#endif

#undef WEFT_PUBLIC

// Noise-contrastive estimation.
#include "nn/nce.h"

#include <cmath>
#include <numeric>

#include "compute/nce.h"

namespace weft {

Nce::Nce(const OutputParameters& parameters, const OutputTraining& training)
    : FullSoftmax(parameters, 0), noise_(training.noise_words, "the noise words") {
  // A word that the text lacks is still drawn now and then, or nothing would hold its score down.
  std::vector<double> counts = training.counts;
  for (double& count : counts) count = std::max(count, 1.0);
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  std::vector<Real> log_expected(p_.words());
  for (Id word = 0; word < p_.words(); ++word)
    log_expected[word] = static_cast<Real>(std::log(training.noise_words * counts[word] / total));
  distribution_ = Buffer<AliasSlot>(make_alias_table(counts), "the noise distribution");
  log_expected_ = Buffer<Real>(log_expected, "the noise distribution");
}

void Nce::train(const ParameterValues& w, ConstMatrix h, Ids targets, StepView state,
                DeviceSpan<Outcome> outcomes, Matrix dh, ParameterValues& d, const GoOn& go_on) {
  const Index batch = h.rows(), size = h.columns(), draws = noise_.size();
  const Ids noise = noise_.span();
  const Matrix target_rows = of_targets_(batch, size), noise_rows = of_noise_(draws, size);
  draw_noise(distribution_.span(), state, noise_.span());
  gather_rows(w[p_.weight], targets, target_rows);
  gather_rows(w[p_.weight], noise, noise_rows);

  const Vector z_target = target_scores_.vector(batch);
  fill_zero(z_target);
  add_row_dots(h, target_rows, z_target);
  const Matrix z_noise = linear(h, noise_rows, noise_scores_(batch, draws), Precision::fast);
  nce_loss({z_target, z_noise, targets, noise, w.vector(p_.bias), log_expected_.span()}, outcomes);

  // From here on both z hold dz.
  const Matrix dnoise_rows = noise_gradients_(draws, size), dtarget_rows = target_rows;
  const Vector dnoise_bias = noise_sums_.vector(draws);
  scale_rows(target_rows, z_target, dh);
  product(z_noise, noise_rows, dh, Precision::fast, Write::add);
  side_by_side(go_on, [&] {
    scale_rows(h, z_target, dtarget_rows);
    product(transposed(z_noise), h, dnoise_rows, Precision::fast);
    sum_rows(z_noise, dnoise_bias);
    fill_zero(d.vector(p_.weight));
    fill_zero(d.vector(p_.bias));
    scatter_rows(dtarget_rows, targets, d[p_.weight]);
    scatter_rows(dnoise_rows, noise, d[p_.weight]);
    scatter_rows(as_column(z_target), targets, as_column(d.vector(p_.bias)));
    scatter_rows(as_column(dnoise_bias), noise, as_column(d.vector(p_.bias)));
  });
}

}  // namespace weft

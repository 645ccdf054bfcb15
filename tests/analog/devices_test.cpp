// Devices against the closed forms of their steps, and against the statistics of their spreads and noise.
#include "analog/devices.h"

#include "test_layer.h"

namespace weft {
namespace {

using AnalogDevices = OnDevice;

AnalogSettings pulsed(const std::string& preset, const std::string& changes = "") {
  return quiet(preset, TestLayer::single_pulses + (changes.empty() ? "" : "," + changes));
}

// Before clamping, n pulses give (b / g)(1 - (1 - g dw_min / |b|)^n), for the bound b and the gamma g.
TEST_F(AnalogDevices, FollowTheClosedFormOfARunOfPulses) {
  struct Case {
    const char *preset, *changes;
    Index pulses;
    float weight;
  };
  const std::vector<Case> cases = {{"ecram", "", 100, 0.198065},
                                   {"ecram", "", -100, -0.188308},
                                   {"ecram", "", 1000, 1.1724},
                                   {"ecram-mo", "", 100, 0.028075},
                                   {"ecram-mo", "", -100, -0.027868},
                                   {"ecram-mo", "", 1000, 0.268504},
                                   {"capacitor", "", 100, 0.493863},
                                   {"constant-step", "up_down=0.2", 100, 0.1},
                                   {"constant-step", "up_down=0.2", -100, -0.08},
                                   {"soft-bounds", "", 1000, 0.486832},
                                   {"soft-bounds", "reverse_up=true", 100, 0.108567}};
  for_each_kernel_set([&] {
    for (const Case& each : cases) {
      EXPECT_THAT(TestLayer(pulsed(each.preset, each.changes), 2, 3).pulse(each.pulses),
                  are_near(Numbers(6, each.weight)))
          << each.preset << " " << each.changes << " " << each.pulses;
    }
  });
}

// Halfway to its soft bound the step is half of dw_min. Only multiplicative noise shrinks with it.
TEST_F(AnalogDevices, HaveMultiplicativeOrAdditivePulseNoise) {
  for_each_kernel_set([] {
    for (const auto& [kind, deviation] : {std::pair("true", 0.00015), std::pair("false", 0.0003)}) {
      TestLayer layer(pulsed("soft-bounds", std::string("dw_min_std=0.3,mult_noise=") + kind), 70, 90, {0.3});
      Numbers steps = layer.pulse(1);
      for (float& each : steps) each -= 0.3F;
      EXPECT_TRUE(has_spread(steps, 0.0005, deviation)) << kind;
    }
  });
}

TEST_F(AnalogDevices, DrawTheNoiseOfEachPulseAfresh) {
  TestLayer layer(quiet("constant-step", "dw_min_std=0.3"), 70, 90);
  EXPECT_TRUE(
      has_spread(layer.step(Numbers(2 * 90, 1), Numbers(2 * 70, -1), 1), 0.062, 0.0003 * std::sqrt(62)));
}

TEST_F(AnalogDevices, ShowWriteNoiseThatNeitherGrowsNorChangesWithoutPulses) {
  TestLayer layer(pulsed("soft-bounds", "write_noise_std=5"), 50, 60);
  EXPECT_TRUE(has_spread(layer.tensor(), 0, 0.005));
  layer.pulse(50);
  const Numbers visible = layer.pulse(50);
  EXPECT_TRUE(has_spread(visible, 0.092182, 0.005));
  EXPECT_THAT(layer.tensor("analog.t.persistent"), are_near(Numbers(3000, 0.092182)));
  EXPECT_EQ(layer.step(Numbers(60, 0), Numbers(50, 1), 1), visible);
  EXPECT_EQ(
      TestLayer(pulsed("soft-bounds", "write_noise_std=5,apply_write_noise_on_set=false"), 1, 2).tensor(),
      Numbers(2));
}

TEST_F(AnalogDevices, AreDrawnWithTheirSpreads) {
  const TestLayer layer(settings_from("linear-step"), 100, 100);
  const Numbers devices = layer.tensor("analog.t.devices");
  const Numbers highest = every_nth(devices, 1, 6), steps = every_nth(devices, 2, 6),
                slopes = every_nth(devices, 4, 6);
  EXPECT_TRUE(has_spread(steps, 0.001, 0.0003));
  EXPECT_TRUE(has_spread(highest, 0.6, 0.18));
  std::vector<double> gammas;
  for (size_t i = 0; i < steps.size(); ++i) gammas.push_back(-slopes[i] * 0.6 / steps[i]);
  EXPECT_TRUE(has_mean(gammas, 0.0399));

  const TestLayer skewed(quiet("linear-step", "dw_min_dtod=0.5,dw_min_dtod_log_normal=true"), 100, 100);
  Numbers logs = every_nth(skewed.tensor("analog.t.devices"), 2, 6);
  for (float& each : logs) each = std::log(each / 0.001F);
  EXPECT_TRUE(has_spread(logs, 0, 0.5));
}

TEST(AnalogDraws, AreConsistentOnlyOnRequest) {
  const auto count_odd = [](const std::string& changes) {
    const DeviceSettings wide =
        settings_from("linear-step", "w_min_dtod=2,w_max_dtod=2,dw_min_dtod=2," + changes).device;
    int odd = 0;
    for (int key = 0; key < 500; ++key) {
      const Resistor device = draw_device(wide, random_bits(1, key)).resistor;
      EXPECT_LE(device.lowest, device.highest);
      odd += device.lowest > 0 || device.highest < 0 || device.up_step < 0 || device.up_slope > 0 ? 1 : 0;
    }
    return odd;
  };
  EXPECT_EQ(count_odd("enforce_consistency=true"), 0);
  EXPECT_GT(count_odd("enforce_consistency=false"), 200);
  EXPECT_GT(count_odd("allow_increasing=true"), 200);
}

TEST_F(AnalogDevices, ThatAreStuckStayWithinTheirRange) {
  TestLayer layer(pulsed("constant-step", "corrupt_devices_prob=0.25"), 50, 60, {0.5});
  const Numbers before = layer.tensor(), after = layer.pulse(3);
  std::vector<double> is_stuck;
  Numbers stuck_at;
  for (size_t i = 0; i < before.size(); ++i) {
    is_stuck.push_back(before[i] == after[i] ? 1 : 0);
    if (before[i] == after[i]) stuck_at.push_back(before[i]);
  }
  EXPECT_TRUE(has_mean(is_stuck, 0.25));
  EXPECT_TRUE(has_spread(stuck_at, 0, 0.1 / std::sqrt(3)));
}

TEST_F(AnalogDevices, ClampWhatIsSetAndLeakOnceInABatch) {
  TestLayer layer(quiet("constant-step", "lifetime=10"), 1, 2, {2, -0.5});
  EXPECT_THAT(layer.tensor(), are_near({0.6, -0.5}));
  EXPECT_THAT(layer.step(Numbers(6, 0), Numbers(3, 0), 1), are_near({0.54, -0.45}));
}

// Kurtosis and the tail would show a wrong series that the variance hides.
TEST(NormalDraws, HaveTheMomentsAndTailsOfANormal) {
  std::vector<double> squares, fourths, beyond, neighbours;
  for (int i = 0; i < 100'000; ++i) {
    const double draw = normal(7, i);
    squares.push_back(draw * draw);
    fourths.push_back(draw * draw * draw * draw);
    neighbours.push_back(draw * normal(7, i + 1));
    beyond.push_back(draw > 2.5 ? 1 : 0);
  }
  EXPECT_TRUE(has_mean(squares, 1));
  EXPECT_TRUE(has_mean(fourths, 3));
  EXPECT_TRUE(has_mean(neighbours, 0));
  EXPECT_TRUE(has_mean(beyond, 0.00621));
}

}  // namespace
}  // namespace weft

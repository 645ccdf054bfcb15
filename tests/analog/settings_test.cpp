// Presets, files of settings, and what is said about wrong ones.
#include "analog/settings.h"
#include "analog/presets.h"
#include "test_layer.h"

namespace weft {
namespace {

using AnalogFiles = InFolder;

std::string error_in(const std::string& text) {
  return error_of([&] { settings_from(write_file("f", text)); });
}

TEST_F(AnalogFiles, StartFromAPresetAndTakePythonsSpellings) {
  write_file("f",
             "# mine\r\npreset = EcRamMO\n\ndw_min = 1e-3  # finer\nmult_noise=False\nout_noise = 0.5\n"
             "backward.inp_res = 1 / 30\nforward.bound_management = BoundManagementType.NONE\nw_max = \"2\"");
  EXPECT_EQ(summarize(settings_from("f", "backward.out_noise=0.25")),
            "ecram-mo, updated by sgd, device.dw_min = 0.001, device.mult_noise = false, device.w_max = 2, "
            "forward.out_noise = 0.5, forward.bound_management = none, backward.inp_res = 1/30, "
            "backward.out_noise = 0.25");
}

TEST_F(AnalogFiles, AndModelsGiveBackWhatWasPutInThem) {
  for (const std::string& preset : preset_names()) {
    if (preset == "float") continue;
    AnalogSettings settings =
        settings_from(preset, "dw_min=1/3,transfer_forward.out_noise=0.7", UpdateRule::tiki_taka);
    const std::string text = settings_file(settings);
    EXPECT_EQ(settings_file(read_settings({write_file("f", text), {}, {}, false, {}}).value()), text);
    settings.seed = 77;
    ModelFile model("test");
    record_settings(settings, model.options);
    EXPECT_EQ(settings_file(recorded_settings(model).value()), text);
    EXPECT_EQ(recorded_settings(model)->seed, 77U);
    model.options["analog-set device.dw_min"] = "0";
    EXPECT_THAT(error_of([&] { recorded_settings(model); }),
                AllOf(HasSubstr("damaged"), HasSubstr("dw_min")));
  }
}

TEST_F(AnalogFiles, OfMeasuredDevicesHaveAihwkitsNumbers) {
  const auto numbers = [](const char* preset) {
    const AnalogSettings all = preset_named(preset).value();
    EXPECT_EQ(std::pair(all.forward.out_bound, all.backward.out_noise), std::pair(20.0, 0.1));
    const DeviceSettings& d = all.device;
    return fmt::format("{} {} {} {} {}; {} {} {} {} {}; {}", d.dw_min, d.w_min, d.w_max, d.gamma_up,
                       d.gamma_down, d.dw_min_dtod, d.up_down_dtod, d.w_max_dtod, d.gamma_up_dtod,
                       d.dw_min_std, d.lifetime);
  };
  EXPECT_EQ(numbers("capacitor"), "0.005 -1 1 0.05 0.05; 0.1 0.06 0.07 0.01 0.3; 1000000");
  EXPECT_EQ(numbers("ecram"), "0.002 -0.8276 1.1724 0.1153 0.5085; 0.1 0.01 0.05 0.05 0.3; 0");
  EXPECT_EQ(numbers("ecram-mo"), "0.00028214 -0.8286 1.1714 0.4152 0.7342; 0.1 0.01 0.05 0.05 2; 0");
  EXPECT_EQ(numbers("idealized"), "0.0002 -1 1 0 0; 0.3 0 0.3 0 0.3; 0");
  EXPECT_EQ(numbers("gokmen-vlasov"), "0.0016 -1 1 0 0; 0.3 0.01 0.3 0 0.3; 0");
}

TEST_F(AnalogFiles, WarnOfAChangeThatOthersLeaveIdle) {
  EXPECT_THAT(messages_of([] { settings_from("ecram", "lifetime_dtod=0.5"); }),
              HasSubstr("no effect while lifetime is 0"));
  EXPECT_THAT(messages_of([] { settings_from("capacitor", "lifetime_dtod=0.5"); }), IsEmpty());
}

TEST_F(AnalogFiles, ThatAreWrongGetTheLineAndTheNames) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"\ndrift = 1", "f:2: unknown parameter 'drift'"},
           {"w_min = 0.1", "f:1: w_min cannot be '0.1'; expected a number from"},
           {"dw_min = 0,002", "f:1: dw_min cannot be '0,002'"},
           {"desired_bl = 2.5", "expected a whole number from 1"},
           {"digital_bias = false", "digital_bias cannot be 'false'; expected true"},
           {"mult_noise = 0.true", "expected false or true"},
           {"dw_min 1", "f:1: 'dw_min 1' has no '='"},
           {"w_max = 1\nw_max = 2", "f:2: 'w_max' is already set on line 1"},
           {"w_max = 1\npreset = ecram", "f:2: the preset would undo"},
           {"preset = pcm", "f:1: there is no preset 'pcm'; choose from float, "},
           {"preset = capacitor\nreverse_up = true",
            "f:2: device.reverse_up = true conflicts with device.mult_noise = false"},
           {"backward.inp_bound = 2",
            "f:1: backward.inp_bound = 2 conflicts with backward.noise_management = abs_max"},
           {"fast_lr = 2",
            "f:1: device.fast_lr has no effect with the update rule sgd; train with analog_update=tiki-taka"},
           {"preset = float\ndw_min = 1", "f:2: the preset float has no device"},
           {"# nothing", "f: there are no settings in it"}})
    EXPECT_THAT(error_in(text), HasSubstr(message));
  EXPECT_THAT(error_of([] { settings_from("ecrom"); }), HasSubstr("'ecrom' is neither a file nor a preset"));
}

}  // namespace
}  // namespace weft

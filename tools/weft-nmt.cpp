// weft-nmt: trains a translation model, or with no source a language model.
#include "common/trainer_tool.h"
#include "common/trainers.h"

int main(int argc, char** argv) {
  weft::TrainerTool tool("weft-nmt",
                         "Train a translation model on any number of sources, or on none a language model.",
                         "weft-nmt --source train.de --source train.fr --target train.en -o mt.weft");
  return tool.run(argc, argv, weft::declare_nmt_trainer(tool));
}

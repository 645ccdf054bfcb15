// The frame of a tool that can be launched as several ranks. Only such a tool links MPI.
#pragma once

#include "cli/tool.h"

namespace weft {

class TrainerTool : public Tool {
 public:
  // Joins the other ranks, or ends the process. Make it before whatever takes a default from the usable cores
  // or memory.
  TrainerTool(const std::string& name, std::string summary, std::string example,
              Syntax syntax = Syntax::weft);

 private:
  int finish(int status, std::string_view message) override;
};

}  // namespace weft

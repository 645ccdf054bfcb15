// What mpirun or srun has done to this process, as far as can be told without starting MPI.
#pragma once

namespace weft {

struct Launch {
  int rank = 0, count = 1;
};

// One rank if there is no launcher, or if WEFT_ALONE is set.
Launch find_launch();

// Unasked, Open MPI binds a rank to one core, or with more than two ranks to one socket. This gives it back
// the cores of the launcher. A binding that the user chose stays.
void undo_default_binding();

}  // namespace weft

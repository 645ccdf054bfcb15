// The CPU kernels, compiled once for each instruction set.

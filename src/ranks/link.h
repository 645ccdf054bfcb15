// All that weft asks of MPI: to carry bytes from one rank to another. The Makefile picks link/mpi.cpp or
// link/none.cpp, and only a program that calls open_link() depends on that choice.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace weft {

// Transfers that are under way. Those from one rank to another arrive in the order in which they began.
class Shipment {
 public:
  virtual ~Shipment() = default;

  // The bytes must stay as they are until wait() returns.
  virtual void send(int to, std::span<const std::byte> bytes) = 0;
  virtual void receive(int from, std::span<std::byte> bytes) = 0;
  virtual void wait() = 0;
};

// A short message that travels apart from the shipments, and that nobody need be waiting for.
struct Notice {
  int from;
  std::string text;
};

class Link {
 public:
  virtual ~Link() = default;

  virtual int rank() const = 0;
  virtual int count() const = 0;
  virtual std::unique_ptr<Shipment> ship() = 0;

  // Any thread may call these two.
  virtual void post(int to, std::string text) = 0;
  virtual std::optional<Notice> take_notice() = 0;

  virtual void close() = 0;
};

bool has_mpi();

// Starts MPI. Null in a build without it.
std::unique_ptr<Link> open_link();

}  // namespace weft

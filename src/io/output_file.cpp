// A file is written with O_TMPFILE and renamed over its target, so that not even SIGKILL leaves a part of it.
// Without O_TMPFILE (NFS) it has a hidden name, which a signal handler or else the next run removes.
#include "io/output_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <mutex>
#include <random>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "base/unicode.h"
#include "io/compression.h"
#include "io/input_file.h"
#include "io/interruption.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

std::mutex open_outputs_mutex;
std::vector<const OutputFile*> open_outputs;  // those with an old file under them

std::string path_of(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.number()); }

// Runs that the lock keeps apart get the same name, so that each removes what the last one left. A lock
// reaches only one running kernel and one NFS mount, and machines may share a host name.
std::string hidden_name(const Descriptor& folder, const std::string& name, bool is_locked) {
  std::array<char, 256> host{}, boot{};
  gethostname(host.data(), host.size() - 1);
  const Descriptor boot_file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  std::ignore = read(boot_file.number(), boot.data(), boot.size() - 1);
  struct stat mounted {};
  fstat(folder.number(), &mounted);
  const std::string owner = fmt::format("{}/{}/{}/{}/{}/{}", name, host.data(), boot.data(), mounted.st_dev,
                                        geteuid(), is_locked ? 0 : std::random_device()());
  return fmt::format(".weft-{:016x}", std::hash<std::string>()(owner));
}

Error cannot_write(const std::string& name, int number) {
  const auto explain = [&](std::string_view hint) {
    return Error("{}: cannot write: {}; {}", name, system_message(number), hint);
  };
  switch (number) {
    case EBUSY: return Error("{}: another run or option is writing this file; choose another name", name);
    case ENOENT: return explain("make its folder first");
    case EISDIR: return explain("name a file in it");
    case EXDEV: return Error("{}: a mounted file cannot be replaced; mount its folder instead", name);
    case EFBIG: return explain("raise ulimit -f or write elsewhere");
    case ENOSPC:
    case EDQUOT: return explain("free some space or write elsewhere");
    default: return explain("write elsewhere");
  }
}

// The absolute path that a chain of symbolic links ends in, which need not exist. Empty if the chain leads
// through /proc, as /dev/stdout does: that stands for a file that is open already, and must not be replaced.
std::string follow_links(fs::path path) {
  for (; fs::is_symlink(path); path = path.parent_path() / fs::read_symlink(path)) {
    if (fs::canonical(fs::absolute(path).parent_path()).string().starts_with("/proc/")) return "";
  }
  return fs::absolute(path);
}

// Reopening /dev/stdout would give the file behind it a second offset, and writes would overlap.
Descriptor open_stream(const std::string& path, std::optional<FileIdentity> file) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (struct stat held{}; fstat(stream, &held) == 0 && file == FileIdentity{held.st_dev, held.st_ino})
      return Descriptor(dup(stream));
  }
  return Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
}

// Finds before the work what rename() would refuse after it: a file that is a mount point, as in containers,
// and another user's file in a sticky folder such as /tmp. Returns an error number, or 0.
int rename_error(const fs::path& target) {
  struct statx file {};
  struct stat folder {};
  if (statx(AT_FDCWD, target.c_str(), 0, STATX_UID, &file) != 0 ||
      stat(target.parent_path().c_str(), &folder) != 0)
    return 0;
  if ((file.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) return EXDEV;
  const uid_t user = geteuid();
  const bool is_owner = user == 0 || user == file.stx_uid || user == folder.st_uid;
  return (folder.st_mode & S_ISVTX) != 0 && !is_owner ? EPERM : 0;
}

double free_bytes(int file) {
  struct statvfs disk {};
  return fstatvfs(file, &disk) == 0 ? static_cast<double>(disk.f_bavail) * disk.f_frsize : 0;
}

}  // namespace

OutputFile::OutputFile(const std::string& path)
    : name_(path == "-" ? "stdout" : path), compressor_(Compressor::for_name(path)) {
  if (path.empty()) throw UsageError("the name of an output is empty; give a file, or - for stdout");
  struct stat old {};
  const bool is_stdout = path == "-";
  const bool exists = (is_stdout ? fstat(STDOUT_FILENO, &old) : stat(path.c_str(), &old)) == 0;
  check(exists || errno == ENOENT);
  if (exists && S_ISREG(old.st_mode)) overwrites_ = FileIdentity{old.st_dev, old.st_ino};
  try {
    if (!is_stdout && (!exists || overwrites_)) target_ = follow_links(path);
  } catch (const fs::filesystem_error& failure) {
    throw cannot_write(name_, failure.code().value());
  }

  // Streams can share a file, but what goes to a file that is then replaced would be lost.
  const auto conflicts = [&](const OutputFile* other) {
    return other->overwrites_ == overwrites_ && other->is_file() != is_file();
  };
  if (const std::lock_guard lock(open_outputs_mutex); std::ranges::any_of(open_outputs, conflicts))
    throw cannot_write(name_, EBUSY);
  if (is_file()) {
    check(!exists || access(path.c_str(), W_OK) == 0);
    open_temporary();
  } else {
    file_ = is_stdout ? Descriptor(dup(STDOUT_FILENO)) : open_stream(path, overwrites_);
    check(file_.is_open());
    if ((fcntl(file_.number(), F_GETFL) & O_ACCMODE) == O_RDONLY) throw cannot_write(name_, EBADF);
  }
  const std::lock_guard lock(open_outputs_mutex);
  if (overwrites_) open_outputs.push_back(this);
}

OutputFile::~OutputFile() {
  if (has_temporary_name_) unlink(temporary_.c_str());
  unregister_unfinished_file(temporary_.c_str());
  const std::lock_guard lock(open_outputs_mutex);
  std::erase(open_outputs, this);
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) throw cannot_write(name_, errno);
}

void OutputFile::open_temporary() {
  const fs::path folder = fs::path(target_).parent_path(), name = fs::path(target_).filename();
  folder_ = Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (const int number = rename_error(target_)) throw cannot_write(name_, number);

  // Other writers are excluded by a lock on one byte of the folder, chosen by the name: it needs no lock file
  // and dies with the process. A folder takes only shared locks, so take one and test for other holders.
  struct flock lock {};
  lock.l_type = F_RDLCK;
  lock.l_start = static_cast<off_t>(std::hash<std::string>()(name) >> 2);
  lock.l_len = 1;
  const bool is_locked = fcntl(folder_.number(), F_OFD_SETLK, &lock) == 0;  // some file systems cannot
  lock.l_type = F_WRLCK;
  if (is_locked && fcntl(folder_.number(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK)
    throw cannot_write(name_, EBUSY);
  temporary_ = folder / hidden_name(folder_, name, is_locked);
  unlink(temporary_.c_str());

  file_ = Descriptor(open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  if (file_.is_open() && access(path_of(file_).c_str(), F_OK) == 0) return;
  file_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  check(file_.is_open());
  has_temporary_name_ = true;
  register_unfinished_file(temporary_.c_str());
}

void OutputFile::reserve(Index bytes) {
  if (!is_file()) return;
  // A compressed file may need far less, so it is never refused, and takes only what the disk can spare.
  if (compressor_) {
    if (static_cast<double>(bytes) < free_bytes(file_.number()) / 2)
      fallocate(file_.number(), FALLOC_FL_KEEP_SIZE, 0, bytes);
    return;
  }
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) > limit.rlim_cur)
    throw cannot_write(name_, EFBIG);
  if (fallocate(file_.number(), FALLOC_FL_KEEP_SIZE, 0, bytes) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT) {
    throw Error("{}: the disk has no room for {}; free some space or write elsewhere", name_,
                show_bytes(static_cast<double>(bytes)));
  }
}

void OutputFile::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() < buffer_size) {
    buffer_ += bytes;
  } else {
    flush();
    send(bytes, false);
  }
}

void OutputFile::flush() {
  send(buffer_, false);
  buffer_.clear();
}

void OutputFile::send(std::string_view bytes, bool last) {
  std::string changed;
  if (compressor_) bytes = changed = compressor_->compress(bytes, last);
  if (!is_file() && !bytes.empty() && isatty(file_.number()) != 0)
    bytes = changed = escape_for_terminal(bytes);
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(file_.number(), bytes.data(), bytes.size()));
    if (count < 0) throw cannot_write(name_, errno);
    bytes.remove_prefix(count);
  }
}

void OutputFile::commit() {
  send(std::exchange(buffer_, {}), true);
  compressor_ = Compressor::for_name(name_);  // later writes start a new frame
  if (!is_file() || std::exchange(is_committed_, true)) return;
  const int file = file_.number();
  if (struct stat old{}; stat(target_.c_str(), &old) == 0) fchmod(file, old.st_mode & 0777);
  std::ignore = ftruncate(file, lseek(file, 0, SEEK_CUR));  // frees the unused part of reserve()
  check(fsync(file) == 0 || errno == EINVAL);
  if (!has_temporary_name_)
    check(linkat(AT_FDCWD, path_of(file_).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0);
  has_temporary_name_ = true;
  check(rename(temporary_.c_str(), target_.c_str()) == 0);
  has_temporary_name_ = false;
  fsync(folder_.number());
}

void check_output_name(std::string_view path, std::string_view endings) {
  constexpr std::string_view formats =
      ".weft .safetensors .arpa .klm .npy .npz .ft .ftz .kv .pt .pth .onnx .gguf .h5 .hdf5 .pkl .pickle "
      ".csv .tsv .json .jsonl .ndjson .xml .html .yaml .yml .parquet .arrow .feather .sqlite .xls .xlsx .ods "
      ".svg .png .jpg .jpeg .pdf .docx .zip .7z .rar .tar .tgz .lz4 .lz .lzma .lzo .br .z "
      ".mat .fst .gz .xz .zst .bz2 .gzip .zstd .bzip2";
  const std::string ending = format_ending(path);
  const auto is_among = [&](std::string_view list) {
    return fmt::format("{} ", list).find(ending + ' ') != std::string::npos;
  };
  // These mislead only as the name of a model: a network is no text, and KenLM's binaries are no ARPA files.
  const std::string_view of_models = endings.starts_with(".weft")   ? ".txt"
                                     : endings.starts_with(".arpa") ? ".bin .binary .trie .probing"
                                                                    : "";
  if (ending.empty() || !(is_among(formats) || is_among(of_models))) return;
  const bool is_text = endings.empty() || endings.starts_with(".tsv");
  if (is_text && is_among(".br .kv .pt")) return;  // also language codes, as in corpus.pt
  // The writers choose by the exact ending.
  if (is_among(endings) && without_compression(path).ends_with(ending)) return;
  throw UsageError(
      "{}: this output would not be the {} file that its name promises; end the name in {}", path, ending,
      endings.empty() ? ".txt, and add .gz, .xz, .zst or .bz2 to compress it"
                      : fmt::format("{}, or in what names no format", endings.substr(0, endings.find(' '))));
}

bool is_open_output(FileIdentity file) {
  const std::lock_guard lock(open_outputs_mutex);
  return std::any_of(open_outputs.begin(), open_outputs.end(),
                     [&](const OutputFile* out) { return out->overwrites(file); });
}

bool goes_to_terminal(const OutputFile& out) {
  return !out.is_file() && out.name() == "stdout" && isatty(STDOUT_FILENO) != 0;
}

}  // namespace weft

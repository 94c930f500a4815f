// Ranks that are the processes of an MPI job.
#include <algorithm>
#include <cstring>

#include "device/ranks/link.h"
#include "device/ranks/mpi_call.h"

namespace anywarp {
namespace {

int ask_communicator(const MpiHandles& handles, const char* symbol) {
  int answer = 0;
  MpiCall<MpiHandle, int*>(handles, symbol)(handles.communicator, &answer);
  return answer;
}

// Only the non-blocking calls can be given up on.
class MpiPeers final : public Peers {
 public:
  MpiPeers(const MpiHandles& handles, std::shared_ptr<Failure> failure, int first)
      : Peers(ask_communicator(handles, "MPI_Comm_rank"), ask_communicator(handles, "MPI_Comm_size"),
              failure ? std::move(failure) : std::make_shared<Failure>(), first),
        handles_(handles) {}

  // A collective cannot be cancelled, so one that is under way keeps its buffers.
  ~MpiPeers() override {
    if (under_way_) std::ignore = buffers_.release();
  }
  MpiPeers(const MpiPeers&) = delete;
  MpiPeers& operator=(const MpiPeers&) = delete;

  void sum(std::span<float> values) override {
    run(std::as_bytes(values), values.data(), values.size_bytes(), [&](void* from, void* to) {
      all_reduce_(from, to, mpi_count(values), handles_.float_type, handles_.sum, handles_.communicator, &request_);
    });
  }

  void gather(std::span<const float> own, float* all) override {
    run(std::as_bytes(own), all, rank() == 0 ? own.size_bytes() * size() : 0, [&](void* from, void* to) {
      gather_(from, mpi_count(own), handles_.float_type, to, mpi_count(own), handles_.float_type, 0,
              handles_.communicator, &request_);
    });
  }

  // Most messages fit in the first piece, which ends with the length.
  void broadcast(std::vector<int32_t>& words) override {
    constexpr size_t kFirstWords = 255;
    std::vector<int32_t> first(kFirstWords + 1, static_cast<int32_t>(words.size()));
    std::copy_n(words.begin(), std::min(words.size(), kFirstWords), first.begin());
    broadcast_piece(first);
    words.resize(first.back());
    std::copy_n(first.begin(), std::min(words.size(), kFirstWords), words.begin());
    if (words.size() > kFirstWords) broadcast_piece(std::span(words).subspan(kFirstWords));
  }

  // MPI_Finalize frees the new communicator. Splitting cannot be given up on, so the ranks meet just before it.
  std::unique_ptr<Peers> split(int group_size) override {
    exchange(0);
    MpiHandles group = handles_;
    group.communicator = 0;
    MpiCall<MpiHandle, int, int, MpiHandle*>(handles_, "MPI_Comm_split")(handles_.communicator, rank() / group_size,
                                                                         rank(), &group.communicator);
    return std::make_unique<MpiPeers>(group, shared_failure(), rank() - rank() % group_size);
  }

  std::unique_ptr<Link> ring(int stride) override {
    if (rank() % stride != 0) return nullptr;
    return mpi_link(handles_, *this, (rank() + size() - stride) % size(), (rank() + stride) % size());
  }

 private:
  struct Buffers {
    std::vector<std::byte> sent;
    std::vector<std::byte> received;
  };

  void all_gather(std::span<const std::byte> own, std::byte* all) override {
    run(own, all, own.size() * size(), [&](void* from, void* to) {
      all_gather_(from, mpi_count(own), handles_.byte_type, to, mpi_count(own), handles_.byte_type,
                  handles_.communicator, &request_);
    });
  }

  void broadcast_piece(std::span<int32_t> words) {
    const std::span<const std::byte> bytes = std::as_bytes(words);
    run(bytes, words.data(), rank() == 0 ? 0 : bytes.size(), [&](void* from, void* to) {
      broadcast_(rank() == 0 ? from : to, mpi_count(bytes), handles_.byte_type, 0, handles_.communicator, &request_);
    });
  }

  void run(std::span<const std::byte> own, void* out, size_t out_bytes,
           const std::function<void(void*, void*)>& start) {
    check();
    buffers_->sent.assign(own.begin(), own.end());
    if (buffers_->received.size() < out_bytes) buffers_->received.resize(out_bytes);
    under_way_ = true;
    try {
      start(buffers_->sent.data(), buffers_->received.data());
      await([this] { return test_(&request_); }, [] { return "the others"; });
    } catch (...) {
      fail(Error::current());
      throw;
    }
    under_way_ = false;
    if (out_bytes > 0) std::memcpy(out, buffers_->received.data(), out_bytes);
  }

  const MpiHandles handles_;
  const MpiCall<void*, void*, int, MpiHandle, MpiHandle, MpiHandle, MpiHandle*> all_reduce_{handles_, "MPI_Iallreduce"};
  const MpiCall<void*, int, MpiHandle, void*, int, MpiHandle, int, MpiHandle, MpiHandle*> gather_{handles_,
                                                                                                  "MPI_Igather"};
  const MpiCall<void*, int, MpiHandle, void*, int, MpiHandle, MpiHandle, MpiHandle*> all_gather_{handles_,
                                                                                                 "MPI_Iallgather"};
  const MpiCall<void*, int, MpiHandle, int, MpiHandle, MpiHandle*> broadcast_{handles_, "MPI_Ibcast"};
  const MpiQuestion<MpiHandle*> test_{handles_, "MPI_Test"};
  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
  MpiHandle request_ = 0;
  bool under_way_ = false;
};

}  // namespace

std::unique_ptr<Peers> mpi_peers(const MpiHandles& handles) { return std::make_unique<MpiPeers>(handles, nullptr, 0); }

}  // namespace anywarp

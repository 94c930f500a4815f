// A link between the processes of an MPI job. MPI moves a large message only while both sides make calls, so a thread
// does that while the rank computes.
#include <algorithm>
#include <deque>
#include <thread>
#include <utility>

#include "device/ranks/link.h"
#include "device/ranks/mpi_call.h"

namespace anywarp {
namespace {

class MpiLink final : public Link {
 public:
  MpiLink(MpiHandles handles, Peers& peers, int previous, int next)
      : Link(peers, previous), handles_(std::move(handles)), next_(next), courier_([this] { run_courier(); }) {}

  // A transfer that is under way keeps its buffers, since the library may still use them.
  ~MpiLink() override {
    stopping_ = true;
    courier_.join();
    for (std::unique_ptr<Transfer>& transfer : sending_) std::ignore = transfer.release();
    std::ignore = receiving_.release();
  }
  MpiLink(const MpiLink&) = delete;
  MpiLink& operator=(const MpiLink&) = delete;

  void send(Parcel parcel) override {
    const std::lock_guard lock(mutex_);
    const Header header{std::ssize(parcel.words), std::ssize(parcel.payload)};
    post(header, std::move(parcel));
  }

  void vouch(bool alive) override { vouches_ = alive; }

  void close() override {
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
      post({0, 0}, {});
    }
    peers().await(
        [this] {
          const std::lock_guard lock(mutex_);
          progress();
          return sending_.empty();
        },
        [this] { return format("rank {}", next_); });
  }

 private:
  static constexpr int kTag = 0;  // one tag keeps all messages in order
  static constexpr int64_t kPulse = -1;

  // A parcel is three messages: this, its words and its payload. Those of no bytes are left out.
  struct Header {
    int64_t words;  // or kPulse
    int64_t bytes;
  };

  struct Transfer {
    Header header{};
    Parcel parcel;
    std::vector<std::byte> buffer;  // holds a payload that is received
    bool has_header = false;
    std::vector<MpiHandle> requests;
  };

  std::optional<Parcel> take() override {
    const std::lock_guard lock(mutex_);
    progress();
    if (arrived_.empty()) return std::nullopt;
    const std::unique_ptr<Transfer> transfer = std::move(arrived_.front());
    arrived_.pop_front();
    spare_.push_back(std::exchange(lent_, std::move(transfer->buffer)));
    return std::move(transfer->parcel);
  }

  void pause(double waited) override {
    if (!transferring_) std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 256, 1e-3)));
  }

  bool heard() override { return heard_.exchange(false); }

  void post(Header header, Parcel parcel) {
    Transfer& transfer = *sending_.emplace_back(std::make_unique<Transfer>(Transfer{header, std::move(parcel)}));
    for (const std::span<const std::byte> part :
         {std::as_bytes(std::span(&transfer.header, 1).subspan(0)), std::as_bytes(std::span(transfer.parcel.words)),
          transfer.parcel.payload}) {
      if (part.empty()) continue;
      send_(part.data(), mpi_count(part), handles_.byte_type, next_, kTag, handles_.communicator,
            &transfer.requests.emplace_back());
    }
  }

  void expect(std::span<std::byte> part) {
    if (part.empty()) return;
    receive_(part.data(), mpi_count(part), handles_.byte_type, previous(), kTag, handles_.communicator,
             &receiving_->requests.emplace_back());
  }

  void expect_contents() {
    Transfer& transfer = *receiving_;
    transfer.has_header = true;
    if (transfer.header.words == kPulse) return;
    if (!spare_.empty()) {
      transfer.buffer = std::move(spare_.back());
      spare_.pop_back();
    }
    transfer.buffer.resize(std::max<size_t>(transfer.buffer.size(), transfer.header.bytes));
    const std::span<std::byte> payload = std::span(transfer.buffer).first(transfer.header.bytes);
    transfer.parcel = {std::vector<int32_t>(transfer.header.words), payload};
    expect(std::as_writable_bytes(std::span(transfer.parcel.words)));
    expect(payload);
  }

  bool is_done(Transfer& transfer) const {
    while (!transfer.requests.empty() && test_(&transfer.requests.back())) transfer.requests.pop_back();
    return transfer.requests.empty();
  }

  // A receive is posted only for a message that has come, so none is left over at the end.
  void progress() {
    while (!sending_.empty() && is_done(*sending_.front())) sending_.pop_front();
    while (receiving_ ? is_done(*receiving_) : probe_(previous(), kTag, handles_.communicator)) {
      heard_ = true;
      if (!receiving_) {
        receiving_ = std::make_unique<Transfer>();
        expect(std::as_writable_bytes(std::span(&receiving_->header, 1)));
      } else if (!receiving_->has_header) {
        expect_contents();
      } else if (receiving_->header.words == kPulse) {
        receiving_.reset();
      } else {
        arrived_.push_back(std::move(receiving_));
      }
    }
    transferring_ = receiving_ || !sending_.empty();
  }

  void run_courier() {
    try {
      for (Stopwatch since_pulse; !stopping_ && !peers().failure();) {
        {
          const std::lock_guard lock(mutex_);
          if (vouches_ && !closed_ && since_pulse.seconds() >= peers().heartbeat_seconds()) {
            post({kPulse, 0}, {});
            since_pulse = {};
          }
          progress();
        }
        std::this_thread::sleep_for(std::chrono::microseconds(transferring_ ? 10 : 1000));
      }
    } catch (...) {
      peers().fail(Error::current());
    }
  }

  const MpiHandles handles_;
  const int next_;
  const MpiCall<const void*, int, MpiHandle, int, int, MpiHandle, MpiHandle*> send_{handles_, "MPI_Isend"};
  const MpiCall<void*, int, MpiHandle, int, int, MpiHandle, MpiHandle*> receive_{handles_, "MPI_Irecv"};
  const MpiQuestion<int, int, MpiHandle> probe_{handles_, "MPI_Iprobe"};
  const MpiQuestion<MpiHandle*> test_{handles_, "MPI_Test"};

  std::mutex mutex_;  // for the next six
  std::deque<std::unique_ptr<Transfer>> sending_;
  std::unique_ptr<Transfer> receiving_;
  std::deque<std::unique_ptr<Transfer>> arrived_;
  std::vector<std::byte> lent_;  // holds the payload that was taken last
  std::vector<std::vector<std::byte>> spare_;
  bool closed_ = false;

  std::atomic<bool> transferring_ = false;
  std::atomic<bool> vouches_ = true;
  std::atomic<bool> heard_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread courier_;
};

}  // namespace

std::unique_ptr<Link> mpi_link(const MpiHandles& handles, Peers& peers, int previous, int next) {
  return std::make_unique<MpiLink>(handles, peers, previous, next);
}

}  // namespace anywarp

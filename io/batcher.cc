#include "io/batcher.h"

#include <algorithm>
#include <utility>

namespace exparse {

Batcher::Batcher(const Selection& selection, const EpochOptions& options, const Position& start)
    : first_(selection.first),
      stride_(selection.stride),
      end_(selection.end),
      batch_size_(options.batch_size),
      batch_bytes_(options.batch_bytes),
      drop_remainder_(options.drop_remainder),
      capacity_(options.shuffle_buffer),
      random_(RandomSequence(options.seed).Branch(options.epoch).Branch(options.shard_index)),
      already_delivered_(start.delivered),
      input_(selection, CursorsOf(selection, start), start.preceding),
      checksum_(start.checksum),
      refilled_at_(start.refilled_at),
      emptied_at_(start.emptied_at),
      seen_(start.preceding),
      taken_(seen_ > first_ ? (seen_ - first_) / stride_ : 0),
      emitted_(taken_ - std::min<uint64_t>(taken_ - std::min(taken_, refilled_at_), capacity_)),
      buffer_(taken_ - emitted_),
      first_group_((taken_ - refilled_at_) / kGroupSize) {
  done_ = mismatch_ = taken_ < refilled_at_ || (taken_ - refilled_at_) % kGroupSize != 0 ||
                      taken_ > already_delivered_ || CursorsOf(selection, start).empty();
}

void Batcher::FailInput(bool flush) {
  input_ended_ = true;
  // Until a resumed epoch has caught up with its position, the buffer is not as it was then.
  const bool catching_up = emitted_ < already_delivered_ || taken_ < emptied_at_;
  done_ = abandoned_ = catching_up || !flush;
  if (capacity_ > 0) emptied_at_ = taken_;
}

bool Batcher::IsFull() const {
  return batch_->records.size() >= batch_size_ || batch_->records.bytes() >= batch_bytes_;
}

std::unique_ptr<FileBatch> Batcher::Next() {
  while (!done_ && !IsFull()) {
    input_ended_ |= seen_ >= end_ || input_.ended();
    if (input_ended_ || (taken_ == emptied_at_ && drained_ < buffer_.size())) {
      Drain();
    } else if (input_.HasRecord()) {
      TakeRecord();
    } else {
      return nullptr;
    }
  }
  if (mismatch_ || abandoned_ || batch_->records.size() == 0 || (drop_remainder_ && !IsFull()))
    return nullptr;
  return Seal();
}

void Batcher::TakeRecord() {
  const auto [block, index, position] = input_.Take();
  if (seen_++ != first_ + taken_ * stride_) return;
  if (checksum_ && std::exchange(checksum_, std::nullopt) != block->ChecksumOf(index))
    return Mismatch();
  if (taken_ == emptied_at_) Refill();
  const uint64_t number = taken_++ - refilled_at_;
  Entry entry{block->records[index], {}, position, number / kGroupSize};
  if (number % kGroupSize == 0)
    groups_.push_back({input_.CursorsBeforeLast(), seen_ - 1, block->ChecksumOf(index)});
  ++groups_.back().in_buffer;
  // A few scattered records must not keep their whole blocks.
  if (capacity_ > 0 || stride_ > 1) {
    entry.copy = copier_.Copy(entry.bytes);
    entry.bytes = {entry.copy.memory.get(), entry.bytes.size()};
  }
  if (number < capacity_) return buffer_.push_back(std::move(entry));
  if (capacity_ > 0) std::swap(entry, buffer_[random_.Below(capacity_, refilled_at_ + number)]);
  Emit(std::move(entry), block);
}

void Batcher::Refill() {
  refilled_at_ = std::exchange(emptied_at_, 0);
  buffer_.clear();
  groups_.clear();
  drained_ = first_group_ = 0;
}

void Batcher::Drain() {
  if (drained_ == buffer_.size()) {
    done_ = true;
    mismatch_ = emitted_ < already_delivered_;
    return;
  }
  const size_t chosen = drained_ + random_.Below(buffer_.size() - drained_, taken_ + drained_);
  std::swap(buffer_[drained_], buffer_[chosen]);
  Emit(std::move(buffer_[drained_++]));
}

void Batcher::Emit(Entry entry, const std::shared_ptr<const RecordBlock>& block) {
  const bool was_read = entry.bytes.data() != nullptr;
  if (was_read) --groups_[entry.group - first_group_].in_buffer;
  if (emitted_++ < already_delivered_) return;
  if (!was_read) return Mismatch();
  batch_->records.Add(entry.bytes, {entry.bytes.data(), entry.bytes.size() + kSlack});
  batch_->positions.push_back(entry.position);
  if (entry.copy.memory != nullptr) {
    batch_->copies.push_back(std::move(entry.copy));
  } else if (batch_->blocks.empty() || batch_->blocks.back() != block) {
    batch_->blocks.push_back(block);
  }
}

std::unique_ptr<FileBatch> Batcher::Seal() {
  for (; groups_.size() > 1 && groups_.front().in_buffer == 0; ++first_group_) groups_.pop_front();
  batch_->after = {.delivered = emitted_,
                   .cursors = groups_.front().cursors,
                   .preceding = groups_.front().preceding,
                   .checksum = groups_.front().checksum,
                   .refilled_at = refilled_at_,
                   .emptied_at = emptied_at_};
  copier_.Collect();
  auto next = std::make_unique<FileBatch>();
  next->copies.reserve(batch_->copies.size());
  next->positions.reserve(batch_->positions.size());
  return std::exchange(batch_, std::move(next));
}

}  // namespace exparse

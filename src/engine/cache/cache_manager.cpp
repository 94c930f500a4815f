#include "engine/cache/cache_manager.h"

namespace anywarp {
namespace {

// Chat templates often rewrite a prompt's last few tokens, which open the answer, in the next turn. This is the last
// page boundary before those tokens, so the next turn can reuse the cache up to here.
int turning_point(int prompt_tokens) {
  constexpr int kOpeningTokens = 8;
  return std::max(prompt_tokens - kOpeningTokens, 0) / kPageTokens * kPageTokens;
}

std::string page_key(const CacheHolding& holding, std::span<const int32_t> tokens, size_t page) {
  std::string key(Prefix::key_of(tokens.subspan(page * kPageTokens, kPageTokens)));
  if (const auto mark = holding.marks.find(static_cast<int>(page)); mark != holding.marks.end()) key += mark->second;
  return key;
}

}  // namespace

CacheManager::CacheManager(const Limits& limits)
    : groups_(limits.groups.begin(), limits.groups.end()),
      states_(limits.sequences, limits.snapshots),
      has_states_(limits.snapshots > 0) {}

void CacheManager::start(CacheHolding& holding, int slot) {
  holding.tables.resize(groups_.size());
  holding.state = states_.adopt(slot, nullptr);
}

int CacheManager::match(CacheHolding& holding, int slot, const std::string& salt, std::span<const int32_t> tokens,
                        int prompt_tokens) {
  std::vector<Prefix::Ptr>& prefixes = holding.prefixes;
  prefixes = {root_->extend(salt)};
  for (size_t page = 0; page < tokens.size() / kPageTokens; ++page) {
    Prefix::Ptr longer = prefixes.back()->find(page_key(holding, tokens, page));
    if (!longer) break;
    prefixes.push_back(std::move(longer));
  }
  holding.fork = holding.published_pages() * kPageTokens;
  holding.turn = turning_point(prompt_tokens);

  std::vector<bool> usable(prefixes.size(), true);
  for (const PageGroup& group : groups_) group.match(prefixes, usable);
  if (has_states_) states_.match(prefixes, usable);
  while (!usable[prefixes.size() - 1]) prefixes.pop_back();

  holding.tables.resize(groups_.size());
  for (size_t group = 0; group < groups_.size(); ++group) groups_[group].adopt(holding.tables[group], prefixes);
  holding.state = states_.adopt(slot, prefixes.back().get());
  return holding.published_pages() * kPageTokens;
}

bool CacheManager::reserve(CacheHolding& holding, int length) {
  const auto missing = [&](size_t group) { return groups_[group].missing(holding.tables[group], length); };
  for (size_t group = 0; group < groups_.size(); ++group) {
    if (missing(group) > groups_[group].available()) return false;
  }
  for (size_t group = 0; group < groups_.size(); ++group) groups_[group].grow(holding.tables[group], missing(group));
  return true;
}

int CacheManager::fit(CacheHolding& holding, int first, int count, bool is_cut, int spare) {
  int end = first + count;
  for (size_t group = 0; group < groups_.size(); ++group) {
    const int64_t pages = std::ssize(holding.tables[group].pages) + std::max(groups_[group].available() - spare, 0);
    if (pages * kPageTokens < end) {
      end = static_cast<int>(pages * kPageTokens);
      is_cut = true;
    }
  }
  // A recurrent state can be saved only at the end of a step, so end the step where a snapshot is wanted.
  if (has_states_ && holding.shares()) {
    for (const int stop : {holding.fork, holding.turn, is_cut ? end / kPageTokens * kPageTokens : end}) {
      if (stop > first) end = std::min(end, stop);
    }
  }
  for (size_t group = 0; group < groups_.size(); ++group) {
    PageGroup::Table& table = holding.tables[group];
    groups_[group].grow(table, static_cast<int>(ceil_div(end, kPageTokens) - std::ssize(table.pages)));
  }
  return end - first;
}

void CacheManager::assign(CacheHolding& holding, ops::BatchItem& item) {
  const int end = item.cached + static_cast<int>(item.tokens.size());
  for (const PageGroup::Table& table : holding.tables)
    item.pages.insert(item.pages.end(), table.pages.begin(), table.pages.begin() + ceil_div(end, kPageTokens));
  item.state = states_.advance(holding.state, holding.shares() && (end - item.drafts) % kPageTokens == 0);
  for (int draft = 0; draft < item.drafts && has_states_; ++draft)
    item.draft_states.push_back(states_.take_for_draft());
}

void CacheManager::commit(CacheHolding& holding, const ops::BatchItem& item, std::span<const int32_t> tokens) {
  const auto computed = static_cast<int>(tokens.size());
  const int first_end = item.cached + static_cast<int>(item.tokens.size()) - item.drafts;  // without the drafts
  if (holding.shares()) {
    for (int page = holding.published_pages(); page < computed / kPageTokens; ++page) {
      holding.prefixes.push_back(holding.prefixes.back()->extend(page_key(holding, tokens, page)));
      for (size_t group = 0; group < groups_.size(); ++group)
        groups_[group].publish(holding.tables[group], page, holding.prefixes.back());
    }
    for (int end = static_cast<int>(round_up(first_end, kPageTokens)); end <= computed; end += kPageTokens)
      states_.publish(holding.state, item.state_at(end - first_end), holding.prefixes[end / kPageTokens],
                      end == holding.fork || end == holding.turn);
  }
  if (!item.draft_states.empty()) states_.move_to(holding.state, item.state_at(computed - first_end).to);
  for (size_t index = 0; index < groups_.size(); ++index) {
    PageGroup& group = groups_[index];
    PageGroup::Table& table = holding.tables[index];
    const auto is_read_at = [&](int position) {
      return table.dropped >= group.first_needed(position) && table.dropped < position / kPageTokens;
    };
    while (table.dropped < group.first_needed(computed))
      group.drop_first(table, is_read_at(holding.fork) || is_read_at(holding.turn));
  }
}

void CacheManager::end_step(const ops::BatchItem& item) {
  for (int token = 0; token <= std::ssize(item.draft_states); ++token) states_.end_step(item.state_at(token));
}

void CacheManager::release(CacheHolding& holding) {
  for (size_t group = 0; group < groups_.size(); ++group) groups_[group].release(holding.tables[group]);
  states_.release(holding.state);
  holding = {};
}

int CacheManager::held_pages() const {
  int held = 0;
  for (const PageGroup& group : groups_) held += group.held();
  return held;
}

double CacheManager::usage() const { return std::ranges::max_element(groups_, {}, &PageGroup::usage)->usage(); }

}  // namespace anywarp

// A list that one thread adds to while others walk it. Items never move.
#pragma once

#include <atomic>
#include <utility>

#include "base/non_copyable.hpp"

namespace stepwatch::detail {

template <class Item>
class PublishedList : NonCopyable {
 public:
  ~PublishedList() {
    for (Link* link = newest_.load(); link != nullptr;) delete std::exchange(link, link->older);
  }

  template <class... Arguments>
  Item& emplace(Arguments&&... arguments) {
    auto* link = new Link{Item(std::forward<Arguments>(arguments)...), newest_.load()};
    newest_.store(link, std::memory_order_release);
    return link->item;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (Link* link = newest_.load(); link != nullptr; link = link->older) visit(link->item);
  }

 private:
  struct Link {
    Item item;
    Link* older;
  };

  std::atomic<Link*> newest_{nullptr};
};

}  // namespace stepwatch::detail

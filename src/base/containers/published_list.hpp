// A list that one thread adds to while others walk it. Items never move.
#pragma once

#include <atomic>
#include <utility>

namespace stepwatch::detail {

template <class Item>
class PublishedList {
 public:
  PublishedList() = default;
  PublishedList(const PublishedList&) = delete;
  PublishedList& operator=(const PublishedList&) = delete;
  PublishedList(PublishedList&&) = delete;
  PublishedList& operator=(PublishedList&&) = delete;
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

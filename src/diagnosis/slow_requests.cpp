// Random arrivals and prompts of many lengths give every server a tail. So each cause has a limit,
// which a healthy server stays under. docs/reference/inference.md lists them.
#include "diagnosis/slow_requests.hpp"

#include <algorithm>
#include <functional>
#include <stepwatch/detail/buckets.hpp>

#include "base/sums.hpp"
#include "base/units.hpp"
#include "data/finding_catalogue.hpp"
#include "data/requests/request_totals.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kFewestRequests = 5;
constexpr double kNoteBelowLimit = 2;
constexpr double kRareAboveLimit = 2;  // from there on, one request is enough for a warning
constexpr double kLongerThanUsual = 2;
constexpr double kLeastDelaySeconds = 0.05;
constexpr double kLeastPauseSeconds = 0.1;

double median_of(const DurationStats& stats) {
  return stats.count > 0 ? static_cast<double>(stats.percentile_ns(50)) : 0;
}

std::uint64_t count_from(const DurationStats& stats, double seconds) {
  const unsigned least = bucket_of(to_ns(Seconds(seconds)));
  std::uint64_t count = 0;
  for (const Bucket& bucket : stats.buckets) count += bucket.index >= least ? bucket.count : 0;
  return count;
}

// One of the slowest requests by one latency, held against what is usual.
class SlowCase {
 public:
  SlowCase(const RequestStats& stats, const RankedLatency& ranked, const ExplainedRequest& request)
      : stats_(&stats),
        ranked_(&ranked),
        request_(&request),
        cause_(request.main_cause()),
        seconds_(to_seconds(request.total_ns()).count()),
        cause_seconds_(to_seconds(request.ns[cause_]).count()),
        usual_seconds_((stats.*ranked.field().member).percentile(50).value_or(Seconds{}).count()),
        type_(type_of_cause()) {}

  // Null if there is nothing to say of it.
  [[nodiscard]] const FindingType* type() const { return type_; }
  [[nodiscard]] bool has_long_prompt() const {
    return is_longer(request_->prompt_tokens.value_or(0), totals().prompt_tokens);
  }
  // A first prefill that is slow says nothing of later ones, unless its prompt is long.
  void excuse_if_warmup() {
    const bool is_excused = request_->is_warmup && cause_ != RequestCause::queue &&
                            cause_ != RequestCause::garbage_collection;
    if (is_excused && type_ != nullptr) type_ = &kFindings.first_requests;
  }
  [[nodiscard]] bool is_warmup() const { return request_->is_warmup; }
  [[nodiscard]] double over_limit() const { return cause_seconds_ / limit(); }
  [[nodiscard]] bool is_worth_telling() const {
    return type_ != nullptr && over_limit() * kNoteBelowLimit >= 1;
  }
  [[nodiscard]] Severity severity() const {
    const DurationStats& times = tail().by_cause[cause_];
    const bool is_common = 100 * count_from(times, limit()) >= times.count;
    return over_limit() >= (is_common ? 1 : kRareAboveLimit) ? type_->severity : Severity::info;
  }

  [[nodiscard]] Finding finding() const {
    const double least_s = std::min(limit(), cause_seconds_ / 2);
    const std::uint64_t affected = count_from(tail().by_cause[cause_], least_s);
    Finding finding = make_finding(*type_, opening() + " " + cause_sentence());
    if (affected > 1 && type_ != &kFindings.first_requests && cause_ != RequestCause::decode) {
      finding.message += " That took at least " + format_time(Seconds(least_s)) + " for " +
                         format_count(affected) + " of " + counted(tail().count(), "request") + ".";
      finding.evidence["affected_requests"] = static_cast<double>(affected);
    }
    finding.severity = severity();
    finding.ratio = ratio(seconds_, usual_seconds_);
    finding.evidence.insert({{std::string(ranked_->field().key) + "_s", seconds_},
                             {"usual_s", usual_seconds_},
                             {"cause_s", cause_seconds_},
                             {"share_of_latency", cause_seconds_ / seconds_},
                             {"requests", static_cast<double>(tail().count())}});
    return finding;
  }

 private:
  [[nodiscard]] const RequestTotals& totals() const { return *stats_->totals; }
  [[nodiscard]] const RequestTail& tail() const { return totals().*ranked_->tail; }
  [[nodiscard]] bool is_by(RequestFigure figure) const { return ranked_->figure == figure; }
  static bool is_longer(std::uint64_t tokens, const DurationStats& all) {
    return tokens > 0 && static_cast<double>(tokens) >= kLongerThanUsual * median_of(all);
  }

  [[nodiscard]] const FindingType* type_of_cause() const {
    const bool streams = totals().first_token.count() > 0;
    // What comes before the first token is told by the time to that.
    const bool is_told_elsewhere = streams && is_by(RequestFigure::latency);
    const bool may_be_prefill = !is_by(RequestFigure::chunk_gap) && !is_told_elsewhere;
    switch (cause_) {
      case RequestCause::queue:
        return is_told_elsewhere ? nullptr : &kFindings.queued_requests;
      case RequestCause::prefill:
        if (is_told_elsewhere) return nullptr;
        return has_long_prompt() || !request_->prompt_tokens ? &kFindings.long_prompt
                                                             : &kFindings.unexplained_requests;
      case RequestCause::other_prefills:
        return &kFindings.other_prefills;
      case RequestCause::decode:
        if (!is_by(RequestFigure::latency)) return nullptr;
        return is_longer(request_->output_tokens, totals().output_tokens) && decode_ratio() < 2
                   ? &kFindings.long_output
                   : &kFindings.slow_decode;
      case RequestCause::garbage_collection:
        return &kFindings.requests_in_gc;
      case RequestCause::compilation:
        return &kFindings.requests_in_compilation;
      case RequestCause::pause:
        return &kFindings.paused_requests;
      case RequestCause::other:
        break;
    }
    return may_be_prefill && has_long_prompt() ? &kFindings.long_prompt
                                               : &kFindings.unexplained_requests;
  }

  // Its time for a token of decoding, over the mean of all.
  [[nodiscard]] double decode_ratio() const {
    const auto each = ratio(cause_seconds_, static_cast<double>(request_->output_tokens));
    const auto usual = ratio(to_seconds(tail().by_cause[RequestCause::decode].total_ns).count(),
                             static_cast<double>(totals().output_tokens.total_ns));
    return ratio(each, usual).value_or(1);
  }

  // The mean time for which a request is served.
  [[nodiscard]] double service_seconds() const {
    const RequestTail& ended = totals().latency.count() > 0 ? totals().latency : tail();
    double seconds = 0;
    for (const DurationStats& times : ended.by_cause.values)
      seconds += to_seconds(times.total_ns).count();
    seconds -= to_seconds(ended.by_cause[RequestCause::queue].total_ns).count();
    return seconds / static_cast<double>(std::max<std::uint64_t>(ended.count(), 1));
  }

  // The cause's time from which it is a fault.
  [[nodiscard]] double limit() const {
    const auto usual_times = [this](double times, double least_s = kLeastDelaySeconds) {
      return std::max(times * usual_seconds_, least_s);
    };
    switch (cause_) {
      case RequestCause::queue: {
        // By chance alone a request may wait for a few others to finish.
        constexpr double kMostAhead = 6;
        const auto running = static_cast<double>(std::max<std::uint64_t>(request_->running, 1));
        return std::max(std::max(kMostAhead / running, 0.75) * service_seconds(),
                        kLeastDelaySeconds);
      }
      case RequestCause::other_prefills:
        if (is_by(RequestFigure::latency)) return std::max(2 * service_seconds(), usual_times(2));
        return usual_times(is_by(RequestFigure::chunk_gap) ? 20 : 10);
      case RequestCause::decode:
        if (type_ == &kFindings.long_output) return usual_times(3 * kNoteBelowLimit, 0);
        return std::max(usual_times(5), 5 * cause_seconds_ / decode_ratio());
      case RequestCause::garbage_collection:
      case RequestCause::compilation:
      case RequestCause::pause:
        return usual_times(5, kLeastPauseSeconds);
      case RequestCause::prefill: {
        // A long queue raises the median, and would hide it.
        const double usual_prefill_s = median_of(tail().by_cause[cause_]) / 1e9;
        if (type_ != &kFindings.long_prompt || usual_prefill_s == 0) break;
        return std::min(usual_times(10), std::max(30 * usual_prefill_s, kLeastDelaySeconds));
      }
      case RequestCause::other:
        break;
    }
    return usual_times(10,
                       type_ == &kFindings.long_prompt ? kLeastDelaySeconds : kLeastPauseSeconds);
  }

  [[nodiscard]] std::string opening() const {
    const double times = ratio(seconds_, usual_seconds_).value_or(0);
    const std::string usual = "the median of " + format_time(Seconds(usual_seconds_));
    return std::string("A request's ") + ranked_->field().label + " was " +
           format_time(Seconds(seconds_)) + ", " +
           (times > 1.1 ? format_factor(times) + " " : "against ") + usual + ".";
  }

  static std::string against_usual(std::uint64_t tokens, const DurationStats& all) {
    return counted(tokens, "token") + ", against a median of " +
           format_count(static_cast<std::uint64_t>(median_of(all)));
  }

  [[nodiscard]] std::string prompt_sentence() const {
    if (!request_->prompt_tokens) return "";
    return " Its prompt had " + against_usual(*request_->prompt_tokens, totals().prompt_tokens) +
           ".";
  }

  [[nodiscard]] std::string cause_sentence() const {
    const std::string share = whole_percent(cause_seconds_ / seconds_) + " of that time";
    if (type_ == &kFindings.first_requests) return "It came while the engine was warming up.";
    switch (cause_) {
      case RequestCause::queue:
        return "It was queued for " + share + ", with " + counted(request_->running, "request") +
               " being served at once.";
      case RequestCause::prefill:
        return "The prefill of its own prompt took " + share + "." + prompt_sentence();
      case RequestCause::other_prefills:
        return "It was held up by other requests' prefills for " + share + ".";
      case RequestCause::decode:
        if (type_ == &kFindings.long_output) {
          return "That is expected: its output had " +
                 against_usual(request_->output_tokens, totals().output_tokens) + ".";
        }
        return "Decoding took " + share + ", and each token " + format_factor(decode_ratio()) +
               " as long as usual.";
      case RequestCause::garbage_collection:
        return "The process was paused by garbage collection for " + share + ".";
      case RequestCause::compilation:
        return "The engine was paused by compilation for " + share + ".";
      case RequestCause::pause:
        return "The whole engine was paused for " + share +
               ": a step took far longer than its tokens explain.";
      case RequestCause::other:
        break;
    }
    if (type_ == &kFindings.long_prompt) return prompt_sentence().substr(1);
    return "What was recorded does not explain " + share + ".";
  }

  const RequestStats* stats_;
  const RankedLatency* ranked_;
  const ExplainedRequest* request_;
  RequestCause cause_;
  double seconds_;
  double cause_seconds_;
  double usual_seconds_;
  const FindingType* type_;
};

}  // namespace

std::vector<Finding> diagnose_requests(const RequestStats& requests) {
  if (!requests.totals) return {};
  std::vector<SlowCase> cases;
  for (const RankedLatency& ranked : kRankedLatencies) {
    const RequestTail& tail = (*requests.totals).*ranked.tail;
    if (tail.count() < kFewestRequests) continue;
    for (const ExplainedRequest& request : tail.slowest)
      cases.emplace_back(requests, ranked, request);
  }
  const bool began_with_long_prompt = std::ranges::any_of(cases, [](const SlowCase& one) {
    return one.is_warmup() && one.has_long_prompt() && one.is_worth_telling();
  });
  if (!began_with_long_prompt) std::ranges::for_each(cases, &SlowCase::excuse_if_warmup);
  std::erase_if(cases, std::not_fn(&SlowCase::is_worth_telling));
  std::ranges::stable_sort(cases, std::greater(), [](const SlowCase& one) {
    return std::pair(one.severity(), one.over_limit());
  });
  std::vector<Finding> found;
  for (const SlowCase& one : cases) {
    if (std::ranges::count(found, one.type()->cause, &Finding::cause) == 0)
      found.push_back(one.finding());
  }
  return found;
}

std::vector<Finding> diagnose_time_outside_latencies(const Snapshot& snapshot) {
  constexpr double kLargeCancelledShare = 0.1;
  std::vector<Finding> found;
  const RequestStats& requests = snapshot.requests;
  const std::uint64_t cancelled = requests.cancelled.count();
  const std::uint64_t all = cancelled + requests.latency.count();
  if (all < kFewestRequests) return found;
  const double share = static_cast<double>(cancelled) / static_cast<double>(all);
  if (cancelled >= kFewestRequests && share >= kLargeCancelledShare) {
    const Seconds median = requests.cancelled.percentile(50).value_or(Seconds{});
    found.push_back(make_finding(kFindings.cancelled_requests,
                                 format_count(cancelled) + " of " + counted(all, "request") +
                                     " were cancelled, after a median of " + format_time(median) +
                                     "."));
    found.back().evidence = {{"cancelled_share", share}};
  }
  // Automatic recording's name for a handler's time before the model.
  const auto before = snapshot.steps.gaps_outside.find("before forward");
  if (before == snapshot.steps.gaps_outside.end() || !snapshot.is_automatic) return found;
  const Seconds each = before->second / static_cast<double>(all);
  const Seconds served = requests.latency.total() / static_cast<double>(all);
  if (each > std::max(served, Seconds(kLeastDelaySeconds))) {
    found.push_back(
        make_finding(kFindings.wait_before_generation,
                     "On average a request spent " + format_time(each) +
                         " in its handler before generation began, and generation took " +
                         format_time(served) + ". The latencies cover only the generation."));
    found.back().evidence = {{"before_s", each.count()}};
  }
  return found;
}

bool has_enough_requests(const RequestStats& requests) {
  return requests.totals && requests.totals->latency.count() >= kFewestRequests;
}

bool is_slow_tail(const Finding& finding) {
  return is_kind_of(kFindings.long_output, finding) &&
         finding.cause != kFindings.long_output.cause &&
         finding.cause != kFindings.first_requests.cause;
}

}  // namespace stepwatch::detail

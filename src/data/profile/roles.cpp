// The roles that operations' usual names stand for.
#include <algorithm>
#include <array>
#include <stepwatch/profile.hpp>

#include "base/text.hpp"

namespace stepwatch {
namespace {

bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }

// "lm" and "head" for "LMHead", "lm_head" or "model.lm-head.0". Numbers only separate words.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const char letter = name[at];
    if (!is_upper(letter) && !is_lower(letter)) continue;
    const char before = at > 0 ? name[at - 1] : ' ';
    const bool word_follows = at + 1 < name.size() && is_lower(name[at + 1]);
    const bool continues =
        is_lower(letter) ? is_lower(before) || is_upper(before) : is_upper(before) && !word_follows;
    if (!continues) words.emplace_back();
    words.back() += detail::lower_case(letter);
  }
  return words;
}

struct RoleEndings {
  Role role;
  std::string_view endings;  // whole words, run together, each between spaces
};

// The end of a name says what it is: "lm_head.norm" is a norm, and "attn_qkv_bias" nothing.
constexpr std::array<RoleEndings, 3> kRoleEndings{{
    {Role::head,
     " lmhead outputhead languagemodelhead logitshead unembed unembedding embedout resultoutput"
     " vocabproj vocabprojection logitsproj logitsprojection lmheadproj lmheadmatmul lmheadgemm "},
    {Role::norm, " norm layernorm rmsnorm batchnorm groupnorm normalization ln lnf "},
    {Role::matmul,
     " proj projection linear dense matmul mulmat mulmatid gemm gemv sgemm matvec mm bmm addmm fc"
     " qkv querykeyvalue gateup wqkv wq wk wv wo cattn mlpgate mlpup mlpdown ffngate ffnup ffndown"
     " ffnw attnq attnk attnv attnout attnoutput attentionout attentionoutput attnscore attnscores"
     " attentionscore attentionscores flashattn flashattention sdpa "},
}};

}  // namespace

Role detail::role_by_name(std::string_view name) {
  std::vector<std::string> words = words_of(name);
  constexpr std::array<std::string_view, 4> kFillers{"forward", "fwd", "kernel", "op"};
  while (words.size() > 1 && std::ranges::count(kFillers, words.back()) != 0) words.pop_back();
  // Alone they are the output head. After other words they may be one of attention's.
  if (words.size() == 1 && (words[0] == "head" || words[0] == "logits")) return Role::head;
  for (const RoleEndings& known : kRoleEndings) {
    std::string ending = " ";
    for (std::size_t left = words.size(); left > 0; --left) {
      ending.insert(0, words[left - 1]);
      if (known.endings.find(" " + ending) != std::string_view::npos) return known.role;
    }
  }
  const auto says_product = [](const std::string& word) {
    return word == "matmul" || word == "gemm" || word == "gemv";
  };
  return std::ranges::any_of(words, says_product) ? Role::matmul : Role::other;
}

std::string_view to_string(Role role) noexcept {
  constexpr std::array<std::string_view, 4> kNames{"other", "head", "norm", "matmul"};
  return kNames[static_cast<std::size_t>(role)];
}

}  // namespace stepwatch

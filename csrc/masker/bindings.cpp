// The Python module: checks shapes once, then works with the GIL released.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

#include "batch_builder.h"
#include "blocks.h"
#include "crossing.h"
#include "masker.h"
#include "padded_batch.h"
#include "word_cache.h"

namespace py = pybind11;
using namespace py::literals;

namespace spanbert {
namespace {

// Anything else is converted to a contiguous, aligned array on the way in.
template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast |
                                 py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

// Hands a vector to NumPy without a copy. Each item is one or more numbers.
template <typename Number, typename Item>
py::array_t<Number> to_numpy(std::vector<Item>&& items) {
  auto owned = std::make_unique<std::vector<Item>>(std::move(items));
  py::capsule owner(owned.get(), [](void* data) { delete static_cast<std::vector<Item>*>(data); });
  const std::vector<Item>* held = owned.release();
  const auto size = static_cast<py::ssize_t>(held->size() * sizeof(Item) / sizeof(Number));
  return py::array_t<Number>(size, reinterpret_cast<const Number*>(held->data()), owner);
}

template <typename T>
std::vector<T> to_vector(const Array<T>& values) {
  return {values.data(), values.data() + values.size()};
}

std::vector<int64_t> triples(const Array<int64_t>& values, const std::string& name) {
  if (values.size() > 0 && (values.ndim() != 2 || values.shape(1) != 3)) {
    throw std::invalid_argument(name + " must be [count, 3]");
  }
  return to_vector(values);
}

py::tuple mask_ids(const Masker& masker, const Array<int64_t>& ids, const Array<uint64_t>& samples,
                   uint64_t epoch, const std::optional<Array<uint8_t>>& word_starts,
                   const std::optional<Array<int64_t>>& phrases) {
  if (ids.ndim() != 2 || ids.shape(1) > kLongestSequence) {
    throw std::invalid_argument("token_ids must be [batch, length], with at most " +
                                std::to_string(kLongestSequence) + " ids in a sequence");
  }
  const py::ssize_t batch_size = ids.shape(0), length = ids.shape(1);
  if (samples.ndim() != 1 || samples.shape(0) != batch_size) {
    throw std::invalid_argument("sample_ids must have one entry for each of the " +
                                std::to_string(batch_size) + " sequences");
  }
  if (word_starts && (word_starts->ndim() != 2 || word_starts->shape(0) != batch_size ||
                      word_starts->shape(1) != length)) {
    throw std::invalid_argument("word_starts must have the shape of token_ids");
  }
  const PaddedBatch batch{ids.data(),
                          batch_size,
                          static_cast<int>(length),
                          samples.data(),
                          word_starts ? word_starts->data() : nullptr,
                          phrases ? triples(*phrases, "phrases") : std::vector<int64_t>()};
  py::array_t<int64_t> corrupted({batch_size, length});
  int64_t* const output = corrupted.mutable_data();
  std::vector<SequenceSpan> spans;
  {
    py::gil_scoped_release unlocked;
    spans = mask_padded(masker, batch, epoch, output);
  }
  const auto count = static_cast<py::ssize_t>(spans.size());
  return py::make_tuple(corrupted,
                        to_numpy<int64_t>(std::move(spans)).reshape({count, py::ssize_t{3}}));
}

void check_word_starts(const Array<uint8_t>& word_starts, int64_t tokens) {
  if (tokens < 0 || word_starts.size() * 8 < tokens) {
    throw std::invalid_argument("there are fewer word-start bits than tokens");
  }
}

py::array_t<int64_t> block_offsets(const Array<uint8_t>& word_starts, int64_t tokens,
                                   const Array<int64_t>& document_offsets, int capacity) {
  check_word_starts(word_starts, tokens);
  std::vector<int64_t> offsets;
  {
    py::gil_scoped_release unlocked;
    offsets = cut_blocks(word_starts.data(), tokens, document_offsets.data(),
                         document_offsets.size() - 1, capacity);
  }
  return to_numpy<int64_t>(std::move(offsets));
}

py::array_t<int64_t> prune(const Array<int64_t>& starts, const Array<int64_t>& ends,
                           const Array<float>& scores, int64_t most) {
  if (ends.size() != starts.size() || scores.size() != starts.size()) {
    throw std::invalid_argument("there must be as many ends and scores as starts");
  }
  std::vector<int64_t> kept;
  {
    py::gil_scoped_release unlocked;
    kept = keep_uncrossed(starts.data(), ends.data(), scores.data(), starts.size(), most);
  }
  return to_numpy<int64_t>(std::move(kept));
}

// Tokens, word-start bits, block offsets, phrases and document offsets.
using StoreArrays =
    std::tuple<py::array, Array<uint8_t>, Array<int64_t>, Array<int64_t>, Array<int64_t>>;

StoreView view_of(const StoreArrays& arrays) {
  const auto& [tokens, word_starts, offsets, phrases, documents] = arrays;
  check_word_starts(word_starts, tokens.size());
  if (offsets.size() < 1) throw std::invalid_argument("the block index is empty");
  StoreView view{nullptr,          nullptr,
                 tokens.size(),    word_starts.data(),
                 offsets.data(),   offsets.size() - 1,
                 phrases.data(),   phrases.size() / 2,
                 documents.data(), documents.size()};
  if (reinterpret_cast<uintptr_t>(tokens.data()) % std::max<py::ssize_t>(1, tokens.itemsize()) !=
      0) {
    throw std::invalid_argument("a store's tokens must be aligned");
  }
  if (py::isinstance<Array<uint16_t>>(tokens)) {
    view.narrow_tokens = static_cast<const uint16_t*>(tokens.data());
  } else if (py::isinstance<Array<uint32_t>>(tokens)) {
    view.wide_tokens = static_cast<const uint32_t*>(tokens.data());
  } else {
    throw std::invalid_argument("a store's tokens must be contiguous uint16 or uint32");
  }
  return view;
}

// Keeps alive the arrays that the builder points into.
struct OwningBuilder {
  std::vector<StoreArrays> stores;
  BatchBuilder builder;
};

// Each source is its runs of blocks (store, first block, end) and its weight.
OwningBuilder make_builder(const Masker& masker, std::vector<StoreArrays> stores,
                           const std::vector<std::pair<Array<int64_t>, double>>& source_arrays,
                           int32_t cls_id, int32_t sep_id, int sequence_length, bool has_pair,
                           bool selects_boundaries, bool is_masked,
                           std::optional<QuestionLayout> questions) {
  std::vector<StoreView> views;
  for (const StoreArrays& arrays : stores) views.push_back(view_of(arrays));
  std::vector<Source> sources;
  for (const auto& [array, weight] : source_arrays) {
    const std::vector<int64_t> runs = triples(array, "runs");
    sources.push_back({{}, weight});
    for (size_t i = 0; i < runs.size(); i += 3)
      sources.back().runs.push_back({runs[i], runs[i + 1], runs[i + 2]});
  }
  return {std::move(stores), BatchBuilder(masker, std::move(views), std::move(sources),
                                          {cls_id, sep_id, sequence_length, has_pair,
                                           selects_boundaries, is_masked, std::move(questions)})};
}

py::dict build(const OwningBuilder& self, uint64_t first_sample, int batch_size,
               std::array<int, 4> multiples) {
  PackedBatch batch;
  {
    py::gil_scoped_release unlocked;
    batch = self.builder.build(first_sample, batch_size,
                               {multiples[0], multiples[1], multiples[2], multiples[3]});
  }
  py::dict arrays;
  const auto give = [&arrays](const char* name, std::vector<int32_t>& values) {
    arrays[name] = to_numpy<int32_t>(std::move(values));
  };
  give("token_ids", batch.token_ids);
  give("positions", batch.positions);
  give("sequence_offsets", batch.sequence_offsets);
  give("queries", batch.queries);
  give("query_offsets", batch.query_offsets);
  give("labels", batch.labels);
  give("target_queries", batch.target_queries);
  give("target_spans", batch.target_spans);
  give("target_positions", batch.target_positions);
  give("left_queries", batch.left_queries);
  give("right_queries", batch.right_queries);
  give("span_offsets", batch.span_offsets);
  arrays["stretches"] = to_numpy<int64_t>(std::move(batch.stretches));
  if (!batch.token_types.empty()) give("token_types", batch.token_types);
  if (!batch.next_labels.empty()) give("next_labels", batch.next_labels);
  if (!batch.answers.empty()) give("answers", batch.answers);
  return arrays;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("STARTS_WORD") = kStartsWord;
  module.attr("SPECIAL") = kSpecial;
  module.attr("ENDS_WORD") = kEndsWord;
  module.attr("ONLY_SPACE") = kOnlySpace;
  module.attr("INSIDE_CHARACTER") = kInsideCharacter;
  module.def(
      "word_starts",
      [](const Array<uint8_t>& classes) {
        std::vector<uint8_t> starts = to_vector(classes);
        WordFinder finder;
        for (uint8_t& flag : starts) flag = finder.starts_word(flag);
        return to_numpy<bool>(std::move(starts));
      },
      "classes"_a);
  module.def("best_vector_path", [] { return choose_path("auto").name; });
  module.def(
      "shuffled",
      [](int64_t size, uint64_t seed, uint64_t first, uint32_t count) {
        const SampleOrder order({{{{0, 0, std::max<int64_t>(size, 0)}}, 1}}, seed);
        std::vector<int64_t> numbers(count);
        for (uint32_t i = 0; i < count; ++i) numbers[i] = order.locate(first + i).block;
        return numbers;
      },
      "size"_a, "seed"_a, "first"_a, "count"_a);
  module.def("block_offsets", &block_offsets, "word_starts"_a, "tokens"_a, "document_offsets"_a,
             "capacity"_a);
  module.def("keep_uncrossed", &prune, "starts"_a, "ends"_a, "scores"_a, "most"_a);

  py::class_<Masker>(module, "Masker")
      .def(py::init([](const Array<uint8_t>& classes, const Array<double>& counts, int32_t mask_id,
                       uint64_t seed, const std::string& vector_path, const std::string& masking,
                       double mask_rate, double geometric_p, int longest_span, double mask_share,
                       double random_share) {
             return Masker(
                 to_vector(classes), to_vector(counts), mask_id,
                 {masking, mask_rate, geometric_p, longest_span, mask_share, random_share}, seed,
                 choose_path(vector_path));
           }),
           "classes"_a, "counts"_a, "mask_id"_a, "seed"_a, "vector_path"_a, "masking"_a,
           "mask_rate"_a, "geometric_p"_a, "longest_span"_a, "mask_share"_a, "random_share"_a)
      .def(
          "budget",
          [](const Masker& self, int tokens) {
            return self.scheme().budget(std::clamp(tokens, 0, kLongestSequence));
          },
          "tokens"_a)
      .def("mask_padded", &mask_ids, "token_ids"_a, "sample_ids"_a, "epoch"_a,
           "word_starts"_a = py::none(), "phrases"_a = py::none());

  // These keep the GIL: they are quick, and change the cache.
  py::class_<WordCache>(module, "WordCache")
      .def(py::init())
      .def("split", &WordCache::split, "texts"_a)
      .def("new_words", &WordCache::new_words)
      .def("clear", &WordCache::clear)
      .def(
          "join",
          [](WordCache& self, const Array<uint32_t>& ids, const Array<int64_t>& offsets) {
            PackedIds joined = self.join({to_vector(ids), to_vector(offsets)});
            return py::make_tuple(to_numpy<uint32_t>(std::move(joined.ids)),
                                  to_numpy<int64_t>(std::move(joined.offsets)));
          },
          "ids"_a, "offsets"_a);

  py::class_<QuestionLayout>(module, "QuestionLayout")
      .def(py::init([](const Array<uint8_t>& kinds, const Array<uint8_t>& rarities, int32_t mask_id,
                       int longest, std::vector<int32_t> before, std::vector<int32_t> between,
                       std::vector<int32_t> after, std::optional<int> second_type_from,
                       double share) {
             return QuestionLayout{
                 QuestionMaker({to_vector(kinds), to_vector(rarities), mask_id, longest}),
                 std::move(before),
                 std::move(between),
                 std::move(after),
                 second_type_from,
                 share};
           }),
           "kinds"_a, "rarities"_a, "mask_id"_a, "longest"_a, "before"_a, "between"_a, "after"_a,
           "second_type_from"_a, "share"_a = 1.0);

  py::class_<OwningBuilder>(module, "BatchBuilder")
      .def(py::init(&make_builder), "masker"_a, "stores"_a, "sources"_a, "cls_id"_a, "sep_id"_a,
           "sequence_length"_a, "has_pair"_a = false, "selects_boundaries"_a = true,
           "is_masked"_a = true, "questions"_a = py::none())
      .def("build", &build, "first_sample"_a, "batch_size"_a, "multiples"_a);
}

}  // namespace spanbert

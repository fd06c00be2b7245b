// Turn the calls of a strip of samples into the terms of kinship's products.
//
// On the card a sample's calls are a row of Calls, which are terms for Signs and InOrder as they
// stand. kernels/samples.py defines z, w, a, d and the planes. Unless it says otherwise, a kernel
// wants a thread for each element that it writes, and n_calls counts the Calls of all samples.

// The calls of one sample at 32 markers. `low` is set if a call is missing or has no copy of A1.
struct alignas(8) Calls {
    unsigned homozygous, low;

    __device__ __forceinline__ unsigned heterozygous() const { return ~(homozygous | low); }
    __device__ __forceinline__ unsigned called() const { return homozygous | ~low; }

    // Return a call's value, given those (3,) of none, one and two copies. A missing call has 0.
    template <class Real>
    __device__ __forceinline__ Real value(int bit, const Real* values) const {
        const bool is_homozygous = homozygous >> bit & 1, is_low = low >> bit & 1;
        return is_homozygous ? values[is_low ? 0 : 2] : is_low ? 0 : values[1];
    }
};

// Fill the first n_words of calls (n_samples, line_words) from .bed rows (32 * n_words,
// n_samples / 4).
__global__ void __launch_bounds__(THREADS) transpose_calls(
    const unsigned char* __restrict__ bed, int n_samples, int n_words, int line_words,
    unsigned* __restrict__ calls) {
    const size_t sample = thread_number() % n_samples, word = thread_number() / n_samples;
    if (word >= n_words) return;
    unsigned low = 0, high = 0;
    for (int bit = 0; bit < 32; ++bit) {
        const unsigned code = bed[((32 * word + bit) * n_samples + sample) / 4] >> sample % 4 * 2;
        low |= (code & 1) << bit;
        high |= (code >> 1 & 1) << bit;
    }
    ((Calls*)calls)[sample * line_words + word] = {~(low ^ high), low};
}

// Write one plane of the calls, as terms for CommonBits.
__global__ void __launch_bounds__(THREADS) take_plane(
    const unsigned* __restrict__ calls, int n_calls, int plane, unsigned* __restrict__ bits) {
    if (thread_number() >= n_calls) return;
    const Calls word = ((const Calls*)calls)[thread_number()];
    bits[thread_number()] = plane == HOMOZYGOUS     ? word.homozygous
                            : plane == HETEROZYGOUS ? word.heterozygous()
                                                    : word.called();
}

// Write z[k] w[l] for the markers k < l of each Calls, as CLOSE_WORDS pairs of words for Signs.
//
// The product of two samples' terms is then a[k] d[l]. The pairs whose markers are s apart take the
// low 32 - s bits of a word, and those that are 32 - s apart take the rest.
__global__ void __launch_bounds__(THREADS) close_pairs(
    const unsigned* __restrict__ calls, int n_calls, unsigned* __restrict__ terms) {
    if (thread_number() / CLOSE_WORDS >= n_calls) return;
    const Calls word = ((const Calls*)calls)[thread_number() / CLOSE_WORDS];
    const int s = thread_number() % CLOSE_WORDS + 1;
    const unsigned w = word.heterozygous(), near = word.homozygous & w >> s;
    const unsigned far = s < 16 ? word.homozygous << (32 - s) & w : 0;
    ((Calls*)terms)[thread_number()] = {near | far,
                                        (word.low & near) | (word.low << (32 - s) & far)};
}

// Write each call's value as (slices, n_samples, slice_markers), at every `step`th place of `out`.
// `values` is (markers, 3).
template <class Real>
__global__ void __launch_bounds__(THREADS) decode_by_sample(
    const unsigned* __restrict__ calls, const Real* __restrict__ values, int n_samples, int n_words,
    int slice_markers, int step, Real* __restrict__ out) {
    const unsigned at = thread_number(), line = at / slice_markers;
    const unsigned marker = line / n_samples * slice_markers + at % slice_markers;
    if (marker >= 32 * n_words) return;
    const Calls word = ((const Calls*)calls)[line % n_samples * n_words + marker / 32];
    out[size_t(at) * step] = word.value(marker % 32, values + 3 * marker);
}

// Write each call's value as (markers, n_samples). Launch a thread for each Calls.
template <class Real>
__global__ void __launch_bounds__(THREADS) decode_by_marker(
    const unsigned* __restrict__ calls, const Real* __restrict__ values, int n_samples, int n_words,
    Real* __restrict__ out) {
    const size_t sample = thread_number() % n_samples, first = thread_number() / n_samples * 32;
    if (first >= 32 * n_words) return;
    const Calls word = ((const Calls*)calls)[sample * n_words + first / 32];
    for (int bit = 0; bit < 32; ++bit)
        out[(first + bit) * n_samples + sample] = word.value(bit, values + 3 * (first + bit));
}

// Add to T the pairs of markers k < l whose l is in one of these slices, and whose k is before that
// slice. `earlier` is the sum of a over the markers before them all, and `a` and `d` are
// (n_slices, n_sums).
template <class Part, class Total>
__global__ void __launch_bounds__(THREADS) add_across_slices(
    const Part* __restrict__ earlier, const Part* __restrict__ a, const Part* __restrict__ d,
    int n_slices, int n_sums, Total* __restrict__ totals) {
    const size_t at = thread_number();
    if (at >= n_sums) return;
    Total before = earlier[at], total = totals[at];
    for (size_t slice = 0; slice < n_slices; ++slice) {
        total += before * d[slice * n_sums + at];
        before += a[slice * n_sums + at];
    }
    totals[at] = total;
}

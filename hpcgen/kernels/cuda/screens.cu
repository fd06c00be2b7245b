// The screens of cpu/screens.py, with one table in each thread.
//
// A screen is a struct whose passes(table, cutoff, extra) returns whether the table's score may
// reach the cutoff. NaN always passes. program.py maps the enum Screen to these structs.

// The screen of a test that has no bound.
struct Everything {
    template <int N_CELLS>
    static __device__ __forceinline__ bool passes(const Table<N_CELLS>&, float, float) {
        return true;
    }
};

// Return (n! e^n / n^n)^2, to within 0.3%.
__device__ __forceinline__ float stirling(float n) {
    return fminf(6.2831853f * n + 1.09f, 100 * n + 1);
}

// Return twice what a cell adds to K2 beyond its entropy.
__device__ __forceinline__ float k2_penalty(float n0, float n1) {
    const float n = n0 + n1;
    return logf((n + 1) * (n + 1) * stirling(n) / (stirling(n0) * stirling(n1)));
}

// The numbers of controls and cases in a table.
struct Classes {
    float controls, cases;

    template <int N_CELLS>
    __device__ __forceinline__ explicit Classes(const Table<N_CELLS>& table) {
        int n0 = 0, n1 = 0;
        for (int cell = 0; cell < N_CELLS; ++cell) n0 += table.n[0][cell], n1 += table.n[1][cell];
        controls = n0, cases = n1;
    }

    __device__ __forceinline__ float n() const { return controls + cases; }

    // Return what a cell of controls and cases adds to the information of its table.
    __device__ __forceinline__ float information(float n0, float n1) const {
        const float per_control = fmaxf(n(), 1) / fmaxf(controls, 1);
        const float per_case = fmaxf(n(), 1) / fmaxf(cases, 1), share = 1 / fmaxf(n0 + n1, 1);
        return n0 * logf(fmaxf(n0, 1) * share * per_control) +
               n1 * logf(fmaxf(n1, 1) * share * per_case);
    }

    // Return N times the mutual information between cell and class.
    template <int N_CELLS>
    __device__ __forceinline__ float information(const Table<N_CELLS>& table) const {
        float total = 0;
        for (int cell = 0; cell < N_CELLS; ++cell)
            total += information(table.n[0][cell], table.n[1][cell]);
        return total;
    }

    // Return the information, less half of each cell's penalty if IS_K2. Few tables need this, so
    // it works on a copy in memory and leaves the registers to the others.
    template <bool IS_K2, int N_CELLS>
    __device__ __forceinline__ float score(Table<N_CELLS> copy) const {
        float total = 0;
#pragma unroll 1
        for (int cell = 0; cell < N_CELLS; ++cell) {
            const float n0 = copy.n[0][cell], n1 = copy.n[1][cell];
            total += information(n0, n1) - (IS_K2 ? k2_penalty(n0, n1) / 2 : 0);
        }
        return total;
    }

    // Return an upper bound on that score, at far less cost. cpu/screens.py derives it.
    template <bool IS_K2, int N_CELLS>
    __device__ __forceinline__ float rough_bound(const Table<N_CELLS>& table) const {
        const float whole = fmaxf(controls, 1) + fmaxf(cases, 1);
        const float p = fmaxf(cases, 1) / whole, q = fmaxf(controls, 1) / whole;
        const float per_p = 1 / p, per_q = 1 / q;
        const float second = per_p * per_q / 2, third = (per_q * per_q - per_p * per_p) / 6;
        const float low =
            (((logf(per_q) + 1e-6f) * per_p * per_p - second) * per_p + third) * per_p;
        const float high =
            (((logf(per_p) + 1e-6f) * per_q * per_q - second) * per_q - third) * per_q;
        const float fourth = low * q + high * p + 1e-5f * fmaxf(low, high), fifth = high - low;
        float information = 0, penalty = 0;
#pragma unroll UNROLLING<N_CELLS>
        for (int first = 0; first < N_CELLS; first += 3) {
            float product = 1;
#pragma unroll
            for (int cell = first; cell < first + 3; ++cell) {
                const float n0 = table.n[0][cell], n1 = table.n[1][cell], size = n0 + n1 + 1e-20f;
                const float excess = n1 * q - n0 * p, t = __fdividef(excess, size);
                information += excess * t * (second + t * (third + t * (fourth + t * fifth)));
                product *= __fdividef((size + 1) * (size + 1) * (6.2831853f * size + 1),
                                      (6.39f * n0 + 1) * (6.39f * n1 + 1));
            }
            if (IS_K2) penalty += __logf(fminf(product, 1e38f));
        }
        return 1.001f * information - penalty / 2;
    }
};

// Return a table summed over the variant whose states lie STRIDE cells apart.
template <int STRIDE, int N_CELLS>
__device__ __forceinline__ Table<N_CELLS / 3> without_variant(const Table<N_CELLS>& table) {
    Table<N_CELLS / 3> margin;
#pragma unroll
    for (int k = 0; k < N_CLASSES * N_CELLS / 3; ++k) {
        const int label = k / (N_CELLS / 3), cell = k % (N_CELLS / 3);
        const int* n = table.n[label] + cell / STRIDE * 3 * STRIDE + cell % STRIDE;
        margin.n[label][cell] = n[0] + n[STRIDE] + n[2 * STRIDE];
    }
    return margin;
}

// The screen of the mutual information, which is the score itself with a margin for float32.
struct Mi {
    template <int N_CELLS>
    static __device__ __forceinline__ bool passes(const Table<N_CELLS>& table, float cutoff,
                                                  float) {
        const Classes classes(table);
        const float least = (cutoff - SHARE_MARGIN) * classes.n();
        if (classes.rough_bound<false>(table) < least) return false;
        return !(classes.score<false>(table) < least);
    }
};

// The screen of the information gain, for pairs and triples.
struct Ig {
    template <int N_CELLS>
    static __device__ __forceinline__ bool passes(const Table<N_CELLS>& table, float cutoff,
                                                  float) {
        const Classes classes(table);
        const auto of = [&](const auto& cells) { return classes.information(cells); };
        const auto ab = without_variant<1>(table), ac = without_variant<3>(table);
        float gain = of(table) - of(ab) - of(ac);
        if constexpr (N_CELLS == 27) {
            const auto bc = without_variant<9>(table);
            gain += of(without_variant<1>(ab)) + of(without_variant<3>(ac));
            gain += of(without_variant<1>(bc)) - of(bc);
        }
        return !(gain < (cutoff - 7 * SHARE_MARGIN) * classes.n());
    }
};

// The screen of BitEpi's beta.
struct Beta {
    // Return N (1 - beta) / 2.
    template <int N_CELLS>
    static __device__ __forceinline__ float impurity(const Table<N_CELLS>& table) {
        float total = 0;
        for (int cell = 0; cell < N_CELLS; ++cell) {
            const float n0 = table.n[0][cell], n1 = table.n[1][cell];
            total += n0 * n1 / fmaxf(n0 + n1, 1);
        }
        return total;
    }

    template <int N_CELLS>
    static __device__ __forceinline__ bool passes(const Table<N_CELLS>& table, float cutoff,
                                                  float) {
        const float n = Classes(table).n();
        return !(n - 2 * impurity(table) < (cutoff - 3 * SHARE_MARGIN) * n);
    }
};

// The screen of BitEpi's alpha, which is what beta gains over the purest table of one variant less.
struct Alpha {
    template <int STRIDE = 1, int N_CELLS>
    static __device__ __forceinline__ float least_impurity(const Table<N_CELLS>& table) {
        const float impurity = Beta::impurity(without_variant<STRIDE>(table));
        if constexpr (3 * STRIDE == N_CELLS) return impurity;
        else return fminf(impurity, least_impurity<3 * STRIDE>(table));
    }

    template <int N_CELLS>
    static __device__ __forceinline__ bool passes(const Table<N_CELLS>& table, float cutoff,
                                                  float) {
        const float gain = 2 * (least_impurity(table) - Beta::impurity(table));
        return !(gain < (cutoff - 3 * SHARE_MARGIN) * Classes(table).n());
    }
};

// The screen of K2, which is N times the information less Stirling's terms for each cell.
struct K2 {
    template <int N_CELLS>
    static __device__ __forceinline__ bool passes(const Table<N_CELLS>& table, float cutoff,
                                                  float) {
        const Classes classes(table);
        if (!classes.n()) return true;
        const float margin = SHARE_MARGIN * classes.n() + FACTORIAL_MARGIN * (N_CELLS + 1);
        const float least = cutoff - k2_penalty(classes.controls, classes.cases) / 2 - margin;
        if (classes.rough_bound<true>(table) < least) return false;
        return !(classes.score<true>(table) < least);
    }
};

// The screen of BOOST. The Kirkwood superposition has the form of the model, so its deviance bounds
// that of the fit.
struct Boost {
    static __device__ __forceinline__ bool passes(const Table<9>& table, float cutoff, float) {
        float shares[2][3][N_CLASSES];  // of each class in each genotype of the two variants
        int n_present[2] = {};
#pragma unroll
        for (int k = 0; k < 6; ++k) {
            const int side = k / 3, g = k % 3, at = side ? g : 3 * g, step = side ? 3 : 1;
            const float n0 = table.n[0][at] + table.n[0][at + step] + table.n[0][at + 2 * step];
            const float n1 = table.n[1][at] + table.n[1][at + step] + table.n[1][at + 2 * step];
            shares[side][g][0] = n0 / fmaxf(n0 + n1, 1);
            shares[side][g][1] = n1 / fmaxf(n0 + n1, 1);
            n_present[side] += n0 + n1 > 0;
        }
        const Classes classes(table);
        const float n = fmaxf(classes.n(), 1);
        float expected = 0, half_deviance = 0;
#pragma unroll
        for (int k = 0; k < N_CLASSES * 9; ++k) {
            const int label = k / 9, cell = k % 9;
            const float seen = table.n[label][cell], both = table.n[0][cell] + table.n[1][cell];
            const float scale = n / fmaxf(label ? classes.cases : classes.controls, 1);
            const float mean =
                both * shares[0][cell / 3][label] * shares[1][cell % 3][label] * scale;
            expected += mean;
            half_deviance += seen * logf(fmaxf(seen, 1) / fmaxf(mean, 1e-20f));
        }
        // A variant with only one genotype has no score, and the host must count that failure.
        const int fewest = min(n_present[0], n_present[1]);
        if (fewest < 2) return true;
        const float x = fmaxf(half_deviance + n * (logf(expected / n) + 2 * SHARE_MARGIN), 0);
        // This is -ln P with four degrees of freedom, and a bound on it with one or two.
        const float bound = fewest == 3 ? x - logf(1 + x) : x + logf(1 + 3.1415927f * x) / 2 + 0.4f;
        return !(bound < 0.999f * cutoff * 2.3025851f - 1e-4f);
    }
};
